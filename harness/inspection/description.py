"""Summary statistics of a corpus or task as JSON data, for checking how it was parsed."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from harness.data.corpora.corpus import Corpus
from harness.data.directory import DataDirectory
from harness.data.tables.table import merge_notes
from harness.data.tasks.custom import is_custom_task
from harness.data.tasks.registry import TASKS
from harness.data.tasks.task import Task
from harness.errors import InputError
from harness.gaze.reading_times import ReadingTimes
from harness.gaze.requests import ViewRequest, ViewUnavailableError, list_view_requests
from harness.gaze.summary import compute_coverage, summarize_bin_occupancy
from harness.gaze.view_cache import ViewCache
from harness.gaze.views import TokenView, TypeView, View, normalize_rows
from harness.registries.measures import get_measure


def describe_corpus(data: DataDirectory, name: str, trim_start: bool = True) -> dict[str, Any]:
    """Return the `data show --json` object of corpus `name` (see docs/outputs.md).

    `name` may pool corpora with `+`, which retains only their common measures. `trim_start`
    excludes fixations before a trial's start. Raises `InputError` for a repeated or invalid corpus.
    """
    cache, names = ViewCache(data), name.split("+")
    if len(set(names)) < len(names):
        raise InputError(f"'{name}' pools a corpus with itself. Name each corpus once.")
    corpora = [data.get_corpus(member) for member in names]
    times = [cache.get_reading_times(member, trim_start) for member in names]
    sizes = list(map(get_corpus_sizes, corpora, times))
    views: dict[ViewRequest, View] = {}
    unavailable = []
    measures = [m for m in times[0].measures if all(m in part.measures for part in times)]
    requests = _list_shown_requests(name, trim_start, measures)
    for request in requests:
        try:
            views[request] = cache.get_view(request)
        except ViewUnavailableError as reason:
            unavailable.append(str(reason))
    languages = {corpus.language for corpus in corpora}
    # Every lexicon of a corpus has the same entries, so any one gives the coverage.
    lexicon = next((view for view in views.values() if isinstance(view, TypeView)), None)
    return {
        "name": name,
        "type": "corpus",
        "language": "+".join(sorted(filter(None, languages))) if all(languages) else None,
        "caveat": "; ".join(filter(None, (corpus.caveat for corpus in corpora))),
        **{key: sum(size[key] for size in sizes) for key in sizes[0]},
        "measures": {
            measure: _summarize_measure(pd.concat([part.rows[measure] for part in times]), measure)
            for measure in measures
        },
        "reader_groups": merge_notes([corpus.group_sizes for corpus in corpora]),
        "has_surprisal": all("surprisal" in corpus.words for corpus in corpora),
        "unused_columns": [column for corpus in corpora for column in corpus.unused_columns],
        "views": [_summarize_view(request, view) for request, view in views.items()],
        "unavailable": list(dict.fromkeys(unavailable)),
        **_compute_task_coverage(lexicon, data),
        "notes": merge_notes([_collect_notes(cache, member, requests) for member in names]),
        "credit": "; ".join(dict.fromkeys(corpus.credit for corpus in corpora)),
    }


def _list_shown_requests(name: str, trim_start: bool, measures: list[str]) -> list[ViewRequest]:
    """Return every view of Early, Late and total time, and the mean of the other `measures`."""
    requests = list_view_requests(name, trim_start)
    others = list_view_requests(name, trim_start, measures)
    means = (request for request in others if request.view == "mean")
    return list(dict.fromkeys([*requests, *means]))


def is_task(data: DataDirectory, name: str) -> bool:
    """Return whether `name` is a built-in task or a custom task in `data`."""
    return name in TASKS or is_custom_task(data.path / name)


def get_corpus_sizes(corpus: Corpus, times: ReadingTimes) -> dict[str, int]:
    """Return the sizes of `corpus`, with its sentence count and the row count of `times`."""
    return {
        **corpus.sizes,
        "sentences": int(corpus.words["sentence"].nunique()),
        "rows": len(times.rows),
    }


def get_task_sizes(task: Task) -> dict[str, int]:
    """Return the example count of each split of `task`."""
    splits = {"train": task.train, "dev": task.dev, "test": task.test}
    return {name: len(split) for name, split in splits.items() if split is not None}


def describe_task(name: str, task: Task) -> dict[str, Any]:
    """Return the `data show --json` object of `task` (see docs/outputs.md)."""
    return {
        "name": name,
        "type": "task",
        "language": task.language,
        "title": task.title,
        "kind": task.kind,
        "metric": task.metric,
        "sizes": get_task_sizes(task),
        "test_units": task.test.gold.unit_count,
        "labels": {} if task.kind == "regression" else _count_labels(task),
        "majority_score": task.majority_score,
        "caveat": task.caveat,
        "credit": task.credit,
    }


def _count_labels(task: Task) -> dict[str, int]:
    counts = np.bincount(task.train.labels, minlength=len(task.label_names))
    return dict(zip(task.label_names, counts.tolist(), strict=True))


def _summarize_measure(times: pd.Series, measure: str) -> dict[str, Any]:
    count, total, kind = int(times.count()), float(times.sum()), get_measure(measure).kind
    if kind != "custom":
        total = round(total, 3)
    return {
        "kind": kind,
        "count": count,
        "sum": int(total) if total.is_integer() else total,
        "mean": total / count if count else None,
        "null_share": float(times.isna().mean()),
    }


def _summarize_view(request: ViewRequest, view: View) -> dict[str, Any]:
    """Return the axes of `request` and the bin occupancy over the corpus's training tokens."""
    rows = (
        normalize_rows(view.counts) if isinstance(view, TokenView) else view.slots[view.text.tokens]
    )
    axes = {axis: getattr(request, axis) for axis in ("measure", "view", "level", "bins")}
    return axes | summarize_bin_occupancy(rows)


def _compute_task_coverage(lexicon: TypeView | None, data: DataDirectory) -> dict[str, Any]:
    """Return the coverage of each local task. Invalid tasks are listed and do not raise."""
    coverage, errors = {}, {}
    for name in dict.fromkeys([*TASKS, *sorted(path.name for path in data.path.glob("[!.]*/"))]):
        try:
            # Only local tasks: coverage does not justify a download.
            if lexicon and data.locate(name) and is_task(data, name):
                coverage[name] = compute_coverage(lexicon.look_up(data.get_task(name).test.text))
        except InputError as error:
            errors[name] = str(error)
    return {"coverage": coverage, "task_faults": errors}


def _collect_notes(cache: ViewCache, name: str, requests: list[ViewRequest]) -> dict[str, int]:
    notes = dict(cache.get_reading_times(name, requests[0].trim_start).notes)
    for request in {request.measure: request for request in requests}.values():
        with suppress(ViewUnavailableError):
            notes |= cache.get_notes(name, request)
    return notes
