from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from harness.analysis.comparisons import Contrast, build_contrasts_frame
from harness.analysis.metrics import JackknifeScores
from harness.analysis.paired_differences import RunTable, compute_contrast_statistics

AGAINST_BASELINE = Contrast([1], [0], "baseline", False, 1, None, "family", 1, "baseline")
AGAINST_CONTROL = Contrast([1], [2], "permuted", True, 1, None, "controls", 1, "permuted")
JITTER = np.array([0.02, -0.01, 0.0, 0.01, -0.02, 0.0])


def build_cell_runs(cell_index, test_scores, dev_scores=0.0, choice=0, is_control=False):
    seeds = np.arange(len(test_scores))
    return pd.DataFrame(
        {
            "run_id": [f"{cell_index} {choice} {seed}" for seed in seeds],
            "cell": cell_index,
            "choice": choice,
            "seed": seeds,
            "draw": seeds // 2 if is_control else np.nan,
            "status": "done",
            "dev_score": dev_scores,
            "test_score": test_scores,
            "degenerate": False,
        }
    )


def run_comparisons(contrasts, *cells):
    runs = pd.concat(cells, ignore_index=True)
    score = runs.set_index("run_id")["test_score"]
    table, weighted_sums = (
        RunTable(runs),
        [contrast.build_terms(["task"] * 9) for contrast in contrasts],
    )
    statistics = compute_contrast_statistics(
        weighted_sums, table, lambda run: JackknifeScores(score[run], np.full(9, score[run]))
    )
    return build_contrasts_frame(contrasts, weighted_sums, statistics, table, 0.05)


@pytest.mark.parametrize(
    ("gain", "margin", "verdict"),
    [(1, None, "helps"), (-1, None, "hurts"), (0, None, "undecided"), (0, 0.2, "equivalent")],
)
def test_verdicts(gain, margin, verdict):
    contrast = replace(AGAINST_BASELINE, margin=margin)
    rows = run_comparisons(
        [contrast], build_cell_runs(0, np.zeros(6)), build_cell_runs(1, gain + JITTER)
    )
    assert rows["verdict"].item() == verdict


def test_verdict_requires_five_seeds():
    row = run_comparisons(
        [AGAINST_BASELINE], build_cell_runs(0, np.zeros(4)), build_cell_runs(1, 5 + JITTER[:4])
    ).iloc[0]
    assert row["p"] < 1e-4
    assert (row["verdict"], row["note"]) == ("undecided", "a verdict needs 5 seeds")


def test_runs_are_selected_by_dev_score_per_seed():
    wins_even_seeds = np.array([1, 0, 1, 0, 1, 0])
    row = run_comparisons(
        [replace(AGAINST_BASELINE, choices=2)],
        build_cell_runs(0, np.full(6, 9.0), dev_scores=1),
        build_cell_runs(0, np.full(6, 2.0), dev_scores=2, choice=1),
        build_cell_runs(
            0, np.full(6, 50.0), dev_scores=3, choice=2
        ),  # one rerun more than this arm has choices
        build_cell_runs(1, np.full(6, 3.0), dev_scores=wins_even_seeds),
        build_cell_runs(1, np.full(6, 7.0), dev_scores=0.5, choice=1),
    ).iloc[0]
    assert row["chosen"] == [0, 1, 0, 1, 0, 1]
    assert (row["score"], row["reference_score"], row["gain"]) == (5, 2, 3)


def test_incomplete_seed_is_excluded():
    second = build_cell_runs(1, 1 + JITTER, choice=1)
    second.loc[0, "status"] = "failed"
    baselines = [build_cell_runs(0, np.zeros(6), choice=choice) for choice in (0, 1)]
    rows = run_comparisons(
        [replace(AGAINST_BASELINE, choices=2)], *baselines, build_cell_runs(1, JITTER), second
    )
    assert rows["seeds"].item() == 5


def test_contrast_without_runs_is_kept():
    rows = run_comparisons(
        [AGAINST_BASELINE],
        build_cell_runs(0, JITTER),
        build_cell_runs(1, JITTER).assign(status="missing"),
    )
    assert rows[["seeds", "verdict"]].to_numpy().tolist() == [[0, "undecided"]]


def test_permutation_variance_applies_only_to_controls():
    draw_effects = np.array([1.0, 1, -1, -1, 0, 0]) + JITTER
    rows = run_comparisons(
        [AGAINST_BASELINE, AGAINST_CONTROL],
        build_cell_runs(0, draw_effects),
        build_cell_runs(1, np.full(6, 2.0)),
        build_cell_runs(2, draw_effects, is_control=True),
    )
    assert rows["se"][1] ** 2 - rows["se"][0] ** 2 > 1  # the variance of the three draws
    assert rows["verdict"].tolist() == ["helps", "undecided"]
    assert not rows["beats_baseline_and_controls"].any()


def test_beats_controls_requires_a_control():
    cells = (
        build_cell_runs(0, np.zeros(6)),
        build_cell_runs(1, 3 + JITTER),
        build_cell_runs(2, np.zeros(6), is_control=True),
    )
    assert not run_comparisons([AGAINST_BASELINE], *cells)["beats_baseline_and_controls"].any()
    assert run_comparisons([AGAINST_BASELINE, AGAINST_CONTROL], *cells)[
        "beats_baseline_and_controls"
    ].all()


def test_beats_controls_is_false_when_control_is_filtered():
    cells = (
        build_cell_runs(0, np.zeros(6)),
        build_cell_runs(1, 3 + JITTER),
        build_cell_runs(2, np.zeros(6)),
    )
    contrasts = [
        replace(contrast, controls_left_out=True)
        for contrast in (AGAINST_BASELINE, AGAINST_CONTROL)
    ]
    assert not run_comparisons(contrasts, *cells)["beats_baseline_and_controls"].any()


def test_beats_controls_ignores_other_methods():
    against_eda = Contrast([1], [3], "eda", False, 1, None, "rivals", 1, "eda")
    cells = (
        build_cell_runs(0, np.zeros(6)),
        build_cell_runs(1, 3 + JITTER),
        build_cell_runs(2, np.zeros(6)),
        build_cell_runs(3, np.full(6, 9.0)),
    )
    rows = run_comparisons([AGAINST_BASELINE, AGAINST_CONTROL, against_eda], *cells)
    assert rows["verdict"].tolist() == ["helps", "helps", "hurts"]
    assert rows["beats_baseline_and_controls"].all()


def test_controls_share_maximum_permutation_variance():
    surface = Contrast([1], [3], "surface", True, 1, None, "surface", 1, "surface")
    cells = (
        build_cell_runs(1, np.full(6, 2.0)),
        build_cell_runs(2, np.array([1.0, 1, -1, -1, 0, 0]) + JITTER, is_control=True),
        build_cell_runs(3, JITTER, is_control=True),
    )
    assert run_comparisons([surface], *cells)["verdict"].item() == "helps"
    assert (
        run_comparisons([AGAINST_CONTROL, surface], *cells)["verdict"].tolist() == ["undecided"] * 2
    )
