"""The test tokens that a lexicon can inform, and warnings for cells with too few of them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np

from harness.analysis.nulls import MIN_UNSEEN_COVERED_SHARE
from harness.data.cache import load_or_compute
from harness.gaze.requests import ViewRequest
from harness.gaze.views import TypeView, list_lowercase_forms
from harness.study.cells import Cell
from harness.study.inputs import Inputs
from harness.training.splits import draw_splits

SAMPLED_SEEDS = range(10)
"""Not the study's seeds, so that parts of a study, and their merge, have the same counts."""
MIN_TOKENS = 10
"""A cell with fewer gets a warning, as does one whose share fails the manipulation check."""


class UnseenCoverage:
    """Counts the test tokens that a cell's lexicon covers and that its training subset lacks.

    Counts are averaged over the subsets of `SAMPLED_SEEDS`.
    """

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._covered: dict[tuple[str, str, str], np.ndarray] = {}
        self._get_unseen_rates = cache(self._compute_unseen_rates)

    def summarize(self, cell: Cell) -> dict[str, float]:
        """Return that count and its fraction of the test tokens, or {} if `cell` has no lexicon."""
        request = cell.method.get_input_requests().get("gaze")
        if not isinstance(request, ViewRequest) or request.level != "type":
            return {}
        test = self._inputs.data.get_task(cell.task).test.text
        unseen_rates = self._get_unseen_rates(cell.task, cell.k)
        count = round(float(self._count_covered_tokens(request, cell.task) @ unseen_rates), 6)
        return {"unseen_covered_tokens": count, "unseen_covered_share": count / len(test.tokens)}

    def list_warnings(self, cells: Iterable[Cell]) -> list[str]:
        """Return a line for each task and K of `cells` where a lexicon informs too few tokens."""
        counts: dict[tuple[str, int | str], dict[str, None]] = defaultdict(dict)
        for cell in cells:
            if not cell.control and (summary := self.summarize(cell)):
                count, share = summary["unseen_covered_tokens"], summary["unseen_covered_share"]
                if count < MIN_TOKENS or share <= MIN_UNSEEN_COVERED_SHARE:
                    corpus = cell.axes.get("corpus", cell.method.name)
                    counts[cell.task, cell.k][f"{count:,.0f} ({share:.2%}) with {corpus}"] = None
        return [
            f"Warning: a lexicon is unlikely to give a detectable gain on {task} with k={k}. Test "
            f"tokens that it covers and training lacks: {'; '.join(entries)}. Use a smaller k or a "
            "larger corpus."
            for (task, k), entries in counts.items()
        ]

    def _count_covered_tokens(self, request: ViewRequest, task: str) -> np.ndarray:
        """Return each test type's token count, or 0 if the corpus lacks the type."""
        if (key := (request.corpus, request.readers, task)) not in self._covered:
            corpus = self._inputs.load_input(request, task).text
            test = self._inputs.data.get_task(task).test.text
            lexicon = TypeView(corpus, np.ones((len(corpus.forms), 1)))
            is_covered = load_or_compute(
                ["covered", corpus.checksum, test.checksum], lambda: lexicon.look_up(test)[:, 0] > 0
            )
            self._covered[key] = np.bincount(test.tokens[is_covered], minlength=len(test.forms))
        return self._covered[key]

    def _compute_unseen_rates(self, task_name: str, k: int | str) -> np.ndarray:
        """Return the fraction of the training subsets that lack each test type."""
        task = self._inputs.data.get_task(task_name)
        size = k if isinstance(k, int) else None
        # With `k: full`, seeds differ at most in the held-out development examples.
        seeds = SAMPLED_SEEDS if size else SAMPLED_SEEDS[:1]
        subsets = (draw_splits(task, size, 1, seed)[0].text for seed in seeds)
        vocabularies = (set(list_lowercase_forms(text)) for text in subsets)
        words = list_lowercase_forms(task.test.text)
        return np.mean([[word not in seen for word in words] for seen in vocabularies], axis=0)
