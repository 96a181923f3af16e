"""Family-wise error and power in simulated 24-cell grids, with skew, collapse and corpus noise.

    python -m benchmarks.grid_error_rates {noise,controls} [REPEATS]

It calls the estimator and the Holm correction of a report, without their DataFrames. The unit is
the SD of an ordinary paired difference. No collapsed run is flagged as degenerate, so the test has
only the scores. Scenarios marked "new" were not used to choose the estimator's constants.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from harness.analysis.collapse import MIN_RUNS_FOR_MEAN
from harness.analysis.multiple_testing import adjust_holm
from harness.analysis.paired_differences import ContrastStatistics, Pair, Side
from harness.analysis.pooled_estimates import LikeContrasts, pool_estimates
from harness.analysis.significance import Estimate, VarianceComponent, combine_variances

ALPHA, CELL_COUNT, MARGIN = 0.05, 24, 3.0
UNIT_COUNT = 40
"""The test units of the scenarios with controls, as in `benchmarks.error_rates`."""
Sampler = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def build_collapse_sampler(rate: float, depth: float) -> Sampler:
    return lambda rng, size: rng.normal(size=size) - depth * ((rng.random(size) < rate) - rate)


NOISE: dict[str, Sampler] = {
    "normal": lambda rng, size: rng.normal(size=size),
    "exponential": lambda rng, size: 1 - rng.exponential(size=size),
    "lognormal": lambda rng, size: np.exp(0.5) - rng.lognormal(size=size),
    "10% collapse, depth 10": build_collapse_sampler(0.1, 10),
    "10% collapse, depth 30": build_collapse_sampler(0.1, 30),
    "2% collapse, depth 30": build_collapse_sampler(0.02, 30),
    "new: 30% collapse, depth 30": build_collapse_sampler(0.3, 30),
    "new: 5% collapse, depth 5": build_collapse_sampler(0.05, 5),
    "new: mild skew": lambda rng, size: (16 - rng.gamma(16, size=size)) / 4,
    "new: t with 3 df": lambda rng, size: rng.standard_t(3, size),
}
"""Each has mean zero."""
TABLE_NOISE = [name for name in NOISE if not name.startswith("new")]


@dataclass(frozen=True)
class Grid:
    arms: np.ndarray
    """Scores, [cells, seeds]."""
    references: np.ndarray
    """[1, seeds] for a shared baseline, or [cells, seeds] for controls."""
    pool_size: int = CELL_COUNT
    example_variances: np.ndarray | None = None


def estimate_grid(grid: Grid, *, pooled: bool = True) -> tuple[list[Estimate], np.ndarray]:
    """Return each cell's estimate, and whether its verdict would cover all runs."""
    cell_count, seed_count = grid.arms.shape
    has_controls = len(grid.references) > 1
    hypotheses, statistics = [], []
    for cell, gains in enumerate(grid.arms - grid.references):
        reference = cell_count + (cell if has_controls else 0)
        variance = 0.0 if grid.example_variances is None else grid.example_variances[cell]
        hypotheses.append(
            {"arms": [cell], "against": "", "family": "", "family_size": cell_count}
            | {"like_cells": cell // grid.pool_size, "related_cells": ""}
        )
        statistics.append(
            ContrastStatistics(
                terms={Pair("", Side(cell, (0,)), Side(reference, (0,))): 1.0},
                seeds=np.ones(seed_count, bool),
                gains=gains,
                arm_scores=grid.arms[cell],
                has_degenerate_run=False,
                estimate=combine_variances(gains, [VarianceComponent(variance, UNIT_COUNT - 1)]),
                draws=np.arange(seed_count) // 2 if has_controls else None,
                cross_checks={},
            )
        )
    if not pooled:
        return [item.estimate for item in statistics], np.ones(cell_count, bool)
    like_contrasts = LikeContrasts.from_contrasts(hypotheses, statistics)
    has_all_runs_scope = [
        like_contrasts.get_run_count(item) >= MIN_RUNS_FOR_MEAN for item in statistics
    ]
    return list(pool_estimates(hypotheses, statistics, like_contrasts).values()), np.array(
        has_all_runs_scope
    )


def compute_significant_signs(estimates: Sequence[Estimate]) -> np.ndarray:
    """Return the sign of each significant gain, else 0. A gain under 2 SEs needs no p-value."""
    p = np.array([item.p if abs(item.gain) > 1.9 * item.se else 1.0 for item in estimates])
    return (adjust_holm(p, len(p)) < ALPHA) * np.sign([item.gain for item in estimates])


def has_false_equivalence(estimates: Sequence[Estimate]) -> bool:
    """Return whether any cell would be `equivalent`, had all true gains been -`MARGIN`."""
    shifted = (replace(item, gain=item.gain - MARGIN) for item in estimates)
    level = 2 * ALPHA / len(estimates)
    return any(abs(item.gain) + item.compute_half_width(level) < MARGIN for item in shifted)


def sample_noisy_grid(
    rng: np.random.Generator, noise: str, noisy_side: str, shape: tuple[int, int]
) -> Grid:
    """Sample a grid of equal means, in which `noisy_side` is `arms`, `both` or `baseline`."""
    samplers = {
        "arms": (NOISE[noise], lambda _, size: np.zeros(size)),
        "both": (NOISE[noise], NOISE[noise]),
        "baseline": (NOISE["normal"], NOISE[noise]),
    }
    sample_arms, sample_baseline = samplers[noisy_side]
    return Grid(sample_arms(rng, shape), sample_baseline(rng, (1, shape[1])))


def compute_noise_rates(
    noise: str, noisy_side: str, seeds: int, repeats: int, pool_size: int = CELL_COUNT
) -> dict[str, float]:
    """Return the share of grids with any star, a star that its scope refutes, or an `equivalent`.

    A star for all runs is always false. One for typical runs is false unless the median difference
    has its sign.
    """
    rng = np.random.default_rng(0)
    sample = sample_noisy_grid(rng, noise, noisy_side, (1, 1_000_000))
    median = np.median(sample.arms - sample.references)
    typical_sign = np.sign(median) * (abs(median) > 0.02)
    rows = []
    for _ in range(repeats):
        grid = sample_noisy_grid(rng, noise, noisy_side, (CELL_COUNT, seeds))
        estimates, has_all_runs_scope = estimate_grid(replace(grid, pool_size=pool_size))
        stars = compute_significant_signs(estimates)
        is_false = (stars != 0) & (has_all_runs_scope | (stars != typical_sign))
        rows.append([stars.any(), is_false.any(), has_false_equivalence(estimates)])
    return dict(
        zip(["star", "star against the median", "equivalent"], np.mean(rows, axis=0), strict=True)
    )


def compute_baseline_power(
    seeds: int, gain: float, sds: np.ndarray, repeats: int
) -> dict[str, float]:
    """Return the share of cells found, with and without the floor, under normal noise of `sds`."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(repeats):
        arms = gain + sds[:, None] * rng.normal(size=(CELL_COUNT, seeds)) / np.sqrt(2)
        grid = Grid(arms, rng.normal(size=(1, seeds)) / np.sqrt(2))
        rows.append(
            [
                compute_significant_signs(estimate_grid(grid, pooled=p)[0]).mean()
                for p in (False, True)
            ]
        )
    return dict(zip(["own variance", "with the floor"], np.mean(rows, axis=0), strict=True))


@dataclass(frozen=True)
class CorpusScenario:
    """Each SD is one value, or one for each cell."""

    corpus_sd: float | Sequence[float] = 0.0
    gain: float = 0.0
    noise_sd: float | Sequence[float] = 1.0
    arm_noise_factor: float = 1.0
    pool_size: int = CELL_COUNT
    corpus_noise: str = "normal"

    def sample_grid(self, rng: np.random.Generator, seeds: int) -> Grid:
        corpus_sd, noise_sd = (
            np.broadcast_to(sd, CELL_COUNT)[:, None] for sd in (self.corpus_sd, self.noise_sd)
        )
        corpus = corpus_sd * NOISE[self.corpus_noise](rng, (CELL_COUNT, 1 + seeds))
        noise = noise_sd * np.sqrt(0.5 + 1 / UNIT_COUNT) * rng.normal(size=(2, CELL_COUNT, seeds))
        shared = rng.normal(size=seeds) + rng.normal(size=(2, CELL_COUNT, 1)) / np.sqrt(UNIT_COUNT)
        return Grid(
            self.gain + corpus[:, :1] + self.arm_noise_factor * noise[0] + shared[0],
            corpus[:, 1 + np.arange(seeds) // 2] + noise[1] + shared[1],
            self.pool_size,
            2 / UNIT_COUNT * rng.chisquare(UNIT_COUNT - 1, CELL_COUNT) / (UNIT_COUNT - 1),
        )


CORPUS_SCENARIOS = {
    "power, corpus SD 0": CorpusScenario(gain=1.5),
    "power, corpus SD 0.3": CorpusScenario(0.3, gain=1.5),
    "power, pools of 4": CorpusScenario(gain=1.5, pool_size=4),
    "corpus SD 0": CorpusScenario(),
    "corpus SD 0.3": CorpusScenario(0.3),
    "corpus SD 1": CorpusScenario(1),
    "6 cells at 1, 18 at 0.3": CorpusScenario([1] * 6 + [0.3] * 18),
    "one cell at 1": CorpusScenario([1] + [0] * 23),
    "one cell at 3": CorpusScenario([3] + [0] * 23),
    "unequal seed noise": CorpusScenario(0.3, noise_sd=[2] * 6 + [1] * 18),
    "new: SDs from 0 to 1": CorpusScenario(np.linspace(0, 1, CELL_COUNT).tolist()),
    "new: 3 cells at 0.7": CorpusScenario([0.7] * 3 + [0.1] * 21),
    "new: arms twice as noisy": CorpusScenario(0.5, arm_noise_factor=2),
    "new: skewed corpus effects": CorpusScenario(0.4, corpus_noise="exponential"),
    "new: one pool of 4 at 1": CorpusScenario([1] * 4 + [0] * 20, pool_size=4),
}


def compute_control_rate(scenario: CorpusScenario, seeds: int, repeats: int) -> float:
    """Return the share of cells found if there is a gain, or else of grids with any star."""
    rng = np.random.default_rng(0)
    grids = (scenario.sample_grid(rng, seeds) for _ in range(repeats))
    stars = np.array([compute_significant_signs(estimate_grid(grid)[0]) for grid in grids])
    return float((stars > 0).mean() if scenario.gain else stars.any(axis=1).mean())


def print_row(title: str, rates: dict) -> None:
    values = (100 * pd.Series(rates)).map("{:.1f}".format)
    print(f"{title}: {', '.join(f'{name} {value}' for name, value in values.items())}", flush=True)


def print_noise_rates(repeats: int) -> None:
    for seeds, gain in ((10, 1.5), (20, 0.9)):
        for name, sds in (("equal", np.ones(CELL_COUNT)), ("unequal", np.repeat([1, 1, 1, 2], 6))):
            print_row(
                f"Power, {seeds} seeds, {name} SDs",
                compute_baseline_power(seeds, gain, sds, repeats // 2),
            )
    for noisy_side in ("arms", "both", "baseline"):
        for noise in NOISE:
            if noisy_side == "arms" or noise in TABLE_NOISE:
                for seeds in (5, 10, 20):
                    rates = compute_noise_rates(noise, noisy_side, seeds, repeats)
                    print_row(f"{noise}, in {noisy_side}, {seeds} seeds", rates)
    for noise, size in product(TABLE_NOISE, (1, 4)):
        print_row(
            f"{noise}, pools of {size}, 10 seeds",
            compute_noise_rates(noise, "arms", 10, repeats, size),
        )


def print_control_rates(repeats: int) -> None:
    for name, scenario in CORPUS_SCENARIOS.items():
        print_row(name, {f"{n} seeds": compute_control_rate(scenario, n, repeats) for n in (6, 10)})


if __name__ == "__main__":
    printers = {"noise": print_noise_rates, "controls": print_control_rates}
    printers[sys.argv[1]](int(sys.argv[2]) if len(sys.argv) > 2 else 2000)
