"""The test tokens that a lexicon covers and training lacks, and the plan's warning."""

import numpy as np
import pytest

from harness.study.manifest_builder import build_manifest
from harness.training.splits import draw_splits
from tests.support.builders import build_plan

GRID = {"method": ["auxiliary", "lexicon"], "corpus": "noise", "signal": ["gaze", "permuted"]}


def test_summary_is_mean_over_training_subsets(tmp_path):
    plan = build_plan(tmp_path, GRID, seeds=[3, 5])
    task = plan.inputs.data.get_task("toy")
    lexicon = plan.inputs.objects[dict(plan.runs[-1].spec.inputs)["gaze"]]
    words = np.concatenate(task.test.text.to_sentences())
    subsets = [draw_splits(task, 32, "full", seed)[0].text for seed in range(10)]
    expected = np.mean(
        [(np.isin(words, lexicon.text.forms) & ~np.isin(words, s.forms)).sum() for s in subsets]
    )
    views = [cell.view or {} for cell in build_manifest(plan).cells]
    (summary,) = (view for view in views if "unseen_covered_tokens" in view)
    assert summary["unseen_covered_tokens"] == pytest.approx(expected)
    assert expected > 0
    assert summary["unseen_covered_share"] == pytest.approx(expected / len(words))
    assert plan.data_notes == []


def test_plan_warns_of_provo_lexicon_with_all_pos_labels(tmp_path, real_data):
    grid = GRID | {"task": "pos", "corpus": "provo", "k": [200, "full"], "view": ["mean", "union"]}
    plan = build_plan(tmp_path, grid, simulation=None, data=real_data.path)
    (warning,) = (note for note in plan.data_notes if note.startswith("Warning"))
    assert "on pos with k=full" in warning
    assert "lacks: 14 (0.06%) with provo." in warning
