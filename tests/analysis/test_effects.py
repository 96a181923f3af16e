"""Pooled effects, robustness and variance, on a grid whose true effects are known."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from harness.analysis.comparisons import Contrast
from harness.analysis.metadata import Metadata
from harness.analysis.metrics import JackknifeScores
from harness.analysis.results import CORE_AXES, analyze_runs

SEEDS, LAMBDAS = 8, [0.1, 1.0]
METADATA = Metadata("simulated", range(SEEDS), alpha=0.05, tuned_axes=["lambda"])


def compute_true_gain(cell, value):
    if cell["method"] == "none":
        return 0
    trends = -0.3 * np.log10(cell["k"] / 100) + (0.2 * np.log10(value) if value else 0)
    return (
        1
        + (cell["method"] == "lexicon")
        - 0.5 * (cell["view"] == "union")
        + 2 * (cell["task"] == "b")
        + trends
    )


def analyze_grid(failed=(), degenerate_choice=None, **metadata):
    rng, cells, contrasts = np.random.default_rng(0), [], []
    for task, k in product("ab", [100, 1000]):
        common_axes = {"task": task, "k": k, "examples": k, "encoder": "e", "baseline": len(cells)}
        cells.append(common_axes | {"method": "none", "tuned": None, "choices": [None] * 2})
        for method, measure, view in product(
            ["auxiliary", "lexicon"], ["early", "late"], ["mean", "variance", "union"]
        ):
            choices = LAMBDAS if method == "auxiliary" else [None]
            contrasts.append(
                Contrast(
                    [len(cells)],
                    [common_axes["baseline"]],
                    "baseline",
                    False,
                    len(choices),
                    0.2,
                    task,
                    24,
                    "",
                )
            )
            arm_axes = {
                "method": method,
                "measure": measure,
                "view": view,
                "corpus": "c",
                "signal": "gaze",
                "group": f"{method}, {view}",
            }
            cells.append(
                common_axes
                | arm_axes
                | {"tuned": "lambda" if choices == LAMBDAS else None, "choices": choices}
            )
    runs = pd.DataFrame(
        [
            (index, choice, seed, compute_true_gain(cell, value) + rng.normal(0, 0.1), choice)
            for seed in range(SEEDS)
            for index, cell in enumerate(cells)
            for choice, value in enumerate(cell["choices"])
        ],
        columns=["cell", "choice", "seed", "test_score", "dev_score"],
    )
    runs = runs.assign(
        run_id=runs.index,
        rerun=runs["choice"],
        draw=np.nan,
        degenerate=(runs["choice"] == degenerate_choice) & (runs["cell"] % 13 > 0),
        status=np.where(runs["cell"].isin(failed), "failed", "done"),
    )
    runs.loc[runs["degenerate"], ["dev_score", "test_score"]] = -30
    frame = pd.DataFrame(cells, dtype=object).assign(**{"lambda": None})
    return analyze_runs(
        replace(METADATA, **metadata),
        list(CORE_AXES),
        frame,
        runs,
        contrasts,
        lambda run: JackknifeScores(runs["test_score"][run], np.zeros(0)),
    )


@pytest.fixture(scope="module")
def results():
    return analyze_grid()


@pytest.mark.parametrize(
    ("name", "size", "verdict"),
    [
        ("local minus global", -0.5, "hurts"),
        ("type minus token", 1, "helps"),
        ("early minus late", 0, "equivalent"),
        ("per tenfold K", -0.3, "hurts"),
        ("per tenfold lambda", 0.2, "helps"),
    ],
)
def test_main_effects_recover_true_values(results, name, size, verdict):
    effect = results.effects.set_index("name").loc[name]
    assert (effect["gain"], effect["verdict"]) == (pytest.approx(size, abs=0.07), verdict)


def test_primary_effect_has_separate_family(results):
    before = results.effects.set_index("name")
    after = analyze_grid(primary_effects=["early minus late"]).effects.set_index("name")
    assert after["p"].equals(before["p"])
    primary, other = after.loc["early minus late"], after.loc["type minus token"]
    assert (primary["family"], primary["p_adjusted"]) == ("primary", primary["p"])
    assert (before.loc["type minus token", "family_size"], other["family_size"]) == (5, 4)


def test_view_robustness_statistics(results):
    view = results.effects.set_index("name").loc["auxiliary, union"]
    settings = results.comparisons[results.comparisons["group"] == "auxiliary, union"]
    assert view["gain"] == pytest.approx(settings["gain"].mean())
    assert view["se"] == pytest.approx(
        np.mean(settings["gains"].tolist(), axis=0).std(ddof=1) / SEEDS**0.5
    )
    assert 6 <= view["helps_in_at_least"] <= view["all_settings"] == 8
    assert view["chance_better"] == (np.array(settings["gains"].tolist()) > 0).mean()
    assert results.comparisons.loc[view["worst"], ["task", "k"]].tolist() == ["a", 1000]


def test_variance_decomposition_recovers_true_values(results):
    expected = {
        "seed": 0.02,
        "task": 1,
        "k": 0.0225,
        "method": 0.25,
        "measure": 0,
        "view": 0.5**2 * 2 / 9,
    }
    actual = results.variance.set_index("source")["variance"]
    assert actual[list(expected)].tolist() == pytest.approx(list(expected.values()), abs=0.03)
    assert results.variance["share"].sum() == pytest.approx(1)


def test_failed_cell_does_not_reduce_pooled_seeds():
    view = analyze_grid(failed=[1]).effects.set_index("name").loc["auxiliary, mean"]
    assert (view["settings"], view["all_settings"], view["seeds"]) == (7, 8, SEEDS)
    assert (view["verdict"], view["note"]) == ("undecided", "not tested")


def test_effect_with_missing_view_is_not_tested(results):
    variances = results.cells.index[results.cells["view"] == "variance"]
    effect = analyze_grid(failed=variances).effects.set_index("name").loc["local minus global"]
    assert (effect["verdict"], effect["note"]) == ("undecided", "not tested")


def test_failed_runs_do_not_reduce_family_size(results):
    lexicons = results.cells.index[results.cells["method"] == "lexicon"]
    sizes = [
        analysis.effects.set_index("name")["family_size"]["auxiliary, mean"]
        for analysis in (results, analyze_grid(failed=lexicons))
    ]
    assert sizes == [6, 6]


def test_filtered_study_has_no_pooled_tests():
    effects = analyze_grid(only={"corpus": ["c"]}).effects
    assert effects[["p_adjusted", "helps_in_at_least"]].isna().all(axis=None)


def analyze_null_effect(rng, *, has_draws=True):
    """Test local minus global under the null: the corpus is distributed like its permutations."""
    common_axes = {"task": "a", "k": 1, "examples": 1, "encoder": "e", "baseline": 0, "tuned": None}
    cells, contrasts, rows = [common_axes | {"method": "none"}], [], []
    draws = np.arange(10) // 2
    scores = [np.zeros(10)]
    for view in ("mean", "union"):
        arm = len(cells)
        draw_effects = {"gaze": rng.normal(), "permuted": rng.normal(size=5)[draws], "surface": 0}
        for signal, value in draw_effects.items():
            is_control = signal != "gaze"
            against, reference = (signal, len(cells)) if is_control else ("baseline", 0)
            contrasts.append(
                Contrast([arm], [reference], against, is_control, 1, None, against, 2, against)
            )
            cells.append(
                common_axes | {"method": "lexicon", "view": view, "signal": signal, "group": view}
            )
            scores.append(value + rng.normal(0, 0.3, 10))
    for index, (cell, cell_scores) in enumerate(zip(cells, scores, strict=True)):
        is_drawn = has_draws and cell.get("signal") in ("permuted", "surface")
        rows += [
            (index, seed, cell_scores[seed], draws[seed] if is_drawn else np.nan)
            for seed in range(10)
        ]
    runs = pd.DataFrame(rows, columns=["cell", "seed", "test_score", "draw"])
    runs = runs.assign(
        run_id=runs.index,
        choice=0,
        rerun=0,
        dev_score=0,
        degenerate=False,
        status="done",
    )
    frame = pd.DataFrame(cells, dtype=object).assign(
        choices=None, corpus="c", measure="early", **{"lambda": None}
    )
    metadata = replace(METADATA, primary_effects=["local minus global"])
    effects = analyze_runs(
        metadata,
        list(CORE_AXES),
        frame,
        runs,
        contrasts,
        lambda run: JackknifeScores(runs["test_score"][run], np.zeros(0)),
    ).effects
    return effects[effects["kind"] == "main effect"].set_index("against")


def test_control_effect_has_separate_family_and_permutation_variance():
    effects = analyze_null_effect(np.random.default_rng(0))
    assert effects["family"].tolist() == [
        "primary",
        "main effect, against permuted",
        "main effect, against surface",
    ]
    assert effects["family_size"].tolist() == [1, 1, 1]
    none, permuted, surface = effects["draw_variance"]
    assert none == 0 < permuted == surface


@pytest.mark.parametrize(("has_draws", "low", "high"), [(True, 0, 0.1), (False, 0.25, 1)])
def test_permutation_variance_prevents_false_positive_effect(has_draws, low, high):
    rng = np.random.default_rng(0)
    verdicts = [
        analyze_null_effect(rng, has_draws=has_draws)["verdict"]["permuted"] for _ in range(40)
    ]
    assert low <= np.isin(verdicts, ["helps", "hurts"]).mean() <= high


def test_degenerate_lambda_does_not_decide_trend():
    trend = "name == 'per tenfold lambda'"
    assert analyze_grid().effects.query(trend)["verdict"].item() == "helps"
    assert analyze_grid(degenerate_choice=1).effects.query(trend)["verdict"].item() == "undecided"
