"""False positives and power of the default test and its cross-checks, on simulated results.

    python -m benchmarks.error_rates [REPEATS]

All of it goes through the code that makes a report. The tests run a small version.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from harness.analysis.comparisons import Contrast, add_test_results
from harness.analysis.cross_checks import (
    CROSS_CHECKS,
    compute_bootstrap_shifts,
    compute_cross_checks,
)
from harness.analysis.metrics import METRICS, GoldLabels, JackknifeScores
from harness.analysis.paired_differences import RunTable, compute_contrast_statistics
from harness.analysis.significance import Differences, estimate_gain

ALPHA, CELL_COUNT, UNIT_COUNT = 0.05, 24, 150
NOISE = {
    "residual": (0, 0, 1),
    "seed": (0.2, 0, 1),
    "example": (0, 1, 1),
    "all three": (0.1, 1, 0.5),
}
"""SDs of an arm's skill by seed, by example, and by both."""
METRIC_CASES = {name: (name, 1) for name in METRICS} | {
    "token accuracy": ("accuracy", 8),
    "span_f1": ("span_f1", 8),
    "typed_span_f1": ("typed_span_f1", 8),
}
"""The metric and the items per test unit of each case."""


def compute_p_values(differences: Differences) -> dict[str, float]:
    estimate = estimate_gain(differences)
    return {
        "p": estimate.p,
        **compute_cross_checks(
            differences.gains, compute_bootstrap_shifts(differences, ""), estimate
        ),
    }


def compute_false_positive_rates(
    scored: str, seeds: int, sds: Sequence[float], repeats: int
) -> pd.Series:
    """Return each test's false positive rate between two arms of equal true score."""
    rng, (metric, items) = np.random.default_rng(0), METRIC_CASES[scored]
    units = np.arange(UNIT_COUNT * items) // items

    def run_trial() -> dict[str, float]:
        labels = (
            rng.normal(size=len(units))
            if metric == "spearman"
            else (rng.random(len(units)) < 0.4) * 1
        )
        gold = GoldLabels(labels, np.arange(len(units)) % items == 0, units)
        skill = (
            1 + 0.5 * rng.normal(size=UNIT_COUNT)[units] + sds[0] * rng.normal(size=(2, seeds, 1))
        )
        skill = (
            skill
            + sds[1] * rng.normal(size=(2, 1, UNIT_COUNT))[..., units]
            + sds[2] * rng.normal(size=(2, seeds, len(units)))
        )
        if metric == "spearman":
            predicted = labels + np.exp(-skill / 2) * rng.normal(size=len(units))
        else:
            predicted = np.where(skill > 0, labels, 1 - labels)
        return compute_p_values(
            Differences.from_scores(
                *([METRICS[metric].jackknife(gold, run) for run in arm] for arm in predicted)
            )
        )

    return (pd.DataFrame([run_trial() for _ in range(repeats)]) < ALPHA).mean()


def compute_mean_scores(values: np.ndarray) -> JackknifeScores:
    return JackknifeScores(values.mean(), (values.sum() - values) / (len(values) - 1))


def compute_power(seeds: int, sds: Sequence[float], repeats: int) -> pd.Series:
    """Return each test's power at the gain where a z-test with known variance has 80% power."""
    rng = np.random.default_rng(0)
    gain = 2.8016 * np.sqrt(
        sds[0] ** 2 / seeds + sds[1] ** 2 / UNIT_COUNT + sds[2] ** 2 / (seeds * UNIT_COUNT)
    )

    def run_trial() -> dict[str, float]:
        values = gain + sum(
            sd * rng.normal(size=shape)
            for sd, shape in zip(sds, [(seeds, 1), UNIT_COUNT, (seeds, UNIT_COUNT)], strict=True)
        )
        return compute_p_values(
            Differences.from_scores(
                list(map(compute_mean_scores, values)),
                [compute_mean_scores(np.zeros(UNIT_COUNT))] * seeds,
            )
        )

    return (pd.DataFrame([run_trial() for _ in range(repeats)]) < ALPHA).mean()


def simulate_verdicts(
    test: np.ndarray,
    contrasts: Sequence[Contrast],
    rng: np.random.Generator,
    *,
    dev: np.ndarray | None = None,
    drawn_from: int | None = None,
) -> pd.Series:
    """Return the verdicts for the true scores `test`, of shape [cells, choices, seeds].

    Cells from `drawn_from` are controls.
    """
    cell, choice, seed = np.indices(test.shape).reshape(3, -1)
    values = (
        test.reshape(-1, 1)
        + rng.normal(size=(len(test), 40))[cell]
        + rng.normal(size=(test.size, 40))
    )
    runs = pd.DataFrame(
        {"cell": cell, "choice": choice, "seed": seed, "test_score": values.mean(axis=1)}
    )
    runs = runs.assign(
        run_id=runs.index,
        status="done",
        degenerate=False,
        dev_score=0.0 if dev is None else dev.ravel(),
    )
    runs["draw"] = np.where(cell >= (drawn_from or len(test)), seed // 2, np.nan)
    # A contrast over several arms pools cells of one task, which share their baseline's runs.
    terms = [contrast.build_terms(["task"] * len(test)) for contrast in contrasts]
    statistics = compute_contrast_statistics(
        terms, RunTable(runs), lambda run: compute_mean_scores(values[run])
    )
    return add_test_results(pd.DataFrame(map(vars, contrasts)), statistics, ALPHA)["verdict"]


def build_contrasts(references: Sequence[int], choices: int = 1) -> list[Contrast]:
    return [
        Contrast([1 + n], [r], "", False, choices, None, "", CELL_COUNT, "")
        for n, r in enumerate(references)
    ]


def simulate_best_of_seven(seeds: int, rng: np.random.Generator) -> pd.Series:
    true = rng.normal(size=(1 + CELL_COUNT, 7, seeds))
    return simulate_verdicts(
        true,
        build_contrasts([0] * CELL_COUNT, choices=7),
        rng,
        dev=true + 0.5 * rng.normal(size=true.shape),
    )


def simulate_corpus_effect(
    seeds: int,
    rng: np.random.Generator,
    sds: Sequence[float] = (1,) * CELL_COUNT,
    *,
    draws: bool = True,
) -> pd.Series:
    corpus_effects = np.array(sds)[:, None] * rng.normal(size=(CELL_COUNT, 1 + seeds))
    true = np.concatenate(
        [
            np.zeros((1, seeds)),
            corpus_effects[:, [0] * seeds],
            corpus_effects[:, 1 + np.arange(seeds) // 2],
        ]
    )
    true = (true + np.sqrt(0.5) * rng.normal(size=true.shape))[:, None]
    return simulate_verdicts(
        true,
        build_contrasts(range(1 + CELL_COUNT, 1 + 2 * CELL_COUNT)),
        rng,
        drawn_from=1 + CELL_COUNT if draws else None,
    )


def simulate_filtered_cells(seeds: int, rng: np.random.Generator) -> pd.Series:
    """As if --only had been tried on every cell in turn, which the family's size allows for."""
    contrasts = [
        Contrast([1 + n], [0], "", False, 1, None, str(n), CELL_COUNT, "")
        for n in range(CELL_COUNT)
    ]
    return simulate_verdicts(rng.normal(size=(1 + CELL_COUNT, 1, seeds)), contrasts, rng)


def simulate_few_seeds(seeds: int, rng: np.random.Generator) -> pd.Series:
    """Use half of `seeds`, so that a verdict is withheld or is based on five seeds."""
    return simulate_verdicts(
        rng.normal(size=(1 + CELL_COUNT, 1, (seeds + 1) // 2)),
        build_contrasts([0] * CELL_COUNT),
        rng,
    )


def simulate_pooling(seeds: int, rng: np.random.Generator) -> pd.Series:
    contrast = Contrast(range(1, 1 + CELL_COUNT), [0] * CELL_COUNT, "", False, 1, None, "", 1, "")
    return simulate_verdicts(rng.normal(size=(1 + CELL_COUNT, 1, seeds)), [contrast], rng)


Scenario = Callable[[int, np.random.Generator], pd.Series]
SCENARIOS: dict[str, Scenario] = {
    "best of seven lambdas": simulate_best_of_seven,
    "a lucky corpus": simulate_corpus_effect,
    "a lucky corpus, unlike cells": partial(simulate_corpus_effect, sds=[1] * 6 + [0.3] * 18),
    "each cell filtered out alone": simulate_filtered_cells,
    "3 seeds, and 5": simulate_few_seeds,
    "pooling over a shared baseline": simulate_pooling,
}


def compute_familywise_error_rate(scenario: Scenario, seeds: int, repeats: int) -> float:
    rng = np.random.default_rng(0)
    return float(
        np.mean([scenario(seeds, rng).isin(["helps", "hurts"]).any() for _ in range(repeats)])
    )


def main(repeats: int) -> None:
    names = {"p": "default", **CROSS_CHECKS}

    def print_table(title: str, rows: dict) -> None:
        table = (100 * pd.DataFrame(rows).T).rename(columns=names).round(1)
        print(f"\n{title}, in percent\n{table.to_string()}", flush=True)

    rates = {
        (s, n, mix): compute_false_positive_rates(s, n, sds, repeats)
        for s in METRIC_CASES
        for n in (5, 10)
        for mix, sds in NOISE.items()
    }
    print_table(
        "The worst rate of false positives over four kinds of noise",
        pd.DataFrame(rates).T.groupby(level=[0, 1]).max().T.to_dict(),
    )
    print_table(
        "Power with 10 seeds",
        {mix: compute_power(10, sds, 2 * repeats) for mix, sds in NOISE.items()},
    )
    print_table(
        "Grids with any false positive",
        {
            name: {n: compute_familywise_error_rate(scenario, n, repeats // 2) for n in (5, 10)}
            for name, scenario in SCENARIOS.items()
        },
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
