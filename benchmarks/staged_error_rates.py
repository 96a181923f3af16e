"""Error rates, power and cost of staged allocation, against the whole study, on simulated scores.

    python -m benchmarks.staged_error_rates [REPEATS [SCENARIO ...]]

Each simulated study has 24 arms with two controls each, and 10 seeds. It is analyzed both ways, by
the code that decides a sweep's runs and its report's verdicts. Gains are in SDs of a seed's gain.
"""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np
import pandas as pd

from benchmarks.grid_error_rates import ALPHA, compute_significant_signs
from harness.analysis.allocation import AllocationDesign, allocate_runs
from harness.analysis.comparisons import BASELINE, Contrast
from harness.analysis.multiple_testing import adjust_holm
from harness.analysis.paired_differences import ContrastStatistics
from harness.analysis.pooled_estimates import LikeContrasts, pool_estimates
from harness.analysis.significance import Estimate, VarianceComponent, combine_variances
from harness.study.plan import SEEDS_PER_DRAW

ARM_COUNT, SEED_COUNT, UNIT_COUNT = 24, 10, 1000
SIMULATION_SEED = 1
"""The rule's thresholds were chosen with seed 0."""
DRAWS = np.arange(SEED_COUNT) // SEEDS_PER_DRAW
NOT_RUN = Estimate(0.0, VarianceComponent(0.0, 1), VarianceComponent(0.0, 1))
REFERENCES = (BASELINE, "permuted", "surface")
CELL_COUNT = 1 + ARM_COUNT * len(REFERENCES)
RUN_SD, EXAMPLE_SD = math.sqrt(0.5), 0.1
"""The SD of a run's score, and of a cell's score over samples of examples."""
Noise = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def draw_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.normal(size=shape)


def draw_skewed(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return 1 - rng.exponential(size=shape)


def draw_collapsing(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """One run in ten loses 14 SDs, which is 10 SDs of an ordinary paired difference."""
    return rng.normal(size=shape) - 14 * ((rng.random(shape) < 0.1) - 0.1)


@dataclass(frozen=True)
class Scenario:
    gains: Sequence[float] = ()
    """The true gains of the first arms, over the baseline and their controls."""
    correlation: float = 0.6
    """Between a run's scores on two sets of the test set's size. Real taggers have 0.56 to 0.69."""
    noise: Noise = draw_normal
    """The noise that a run's two scores share."""
    size_ratio: float = 1.0
    """The number of development examples over that of test examples."""
    corpus_sd: float = 0.0
    """The SD between permutations of a corpus, of which the real corpus is one."""
    margin: float = 1.0

    @property
    def true_gains(self) -> np.ndarray:
        return np.pad(np.array(self.gains, float), (0, ARM_COUNT - len(self.gains)))


SCENARIOS = {
    "null": Scenario(),
    "null, correlation 0.95": Scenario(correlation=0.95),
    "null, collapsing": Scenario(noise=draw_collapsing, correlation=0.9),
    "null, skewed": Scenario(noise=draw_skewed, correlation=0.9),
    "null, lucky corpora": Scenario(corpus_sd=0.7),
    "null, margin 2": Scenario(margin=2),
    "null, small dev set": Scenario(size_ratio=0.25),
    "every loss at the margin": Scenario([-1.0] * ARM_COUNT, correlation=0.9),
    "one gain of 1.5": Scenario([1.5]),
    "six gains of 1": Scenario([1.0] * 6),
    "six gains of 1.5": Scenario([1.5] * 6),
    "six losses of 1.5": Scenario([-1.5] * 6),
    "one gain of 1.5, small dev set": Scenario([1.5], size_ratio=0.25),
    "one gain of 1.5, correlation 0": Scenario([1.5], correlation=0),
}


def build_design(scenario: Scenario) -> AllocationDesign:
    """Return a design with the baseline in cell 0, then the arms, then each kind of control."""
    contrasts = [
        Contrast(
            arms=[1 + arm],
            references=[1 + arm + kind * ARM_COUNT if kind else 0],
            against=against,
            is_control=against != BASELINE,
            choices=1,
            margin=scenario.margin,
            family=against,
            family_size=ARM_COUNT,
            like_cells=f"method {arm % 2} {against}",
        )
        for kind, against in enumerate(REFERENCES)
        for arm in range(ARM_COUNT)
    ]
    cell, seed = np.indices((CELL_COUNT, SEED_COUNT)).reshape(2, -1)
    runs = {"cell": cell, "choice": np.zeros_like(cell), "seed": seed}
    return AllocationDesign(
        runs, contrasts, [scenario.size_ratio] * CELL_COUNT, ALPHA, is_staged=True
    )


def simulate_scores(scenario: Scenario, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the development and test scores, each [cells, seeds]."""
    shape = CELL_COUNT, SEED_COUNT
    draws = np.tile(DRAWS, (CELL_COUNT, 1))
    draws[: 1 + ARM_COUNT] = 0
    means = scenario.corpus_sd * np.take_along_axis(rng.normal(size=shape), draws, axis=1)
    means[0] = 0
    means[1 : 1 + ARM_COUNT] += scenario.true_gains[:, None]
    means += RUN_SD * math.sqrt(scenario.correlation) * scenario.noise(rng, shape)

    def add_example_noise(size_ratio: float) -> np.ndarray:
        by_run = RUN_SD * math.sqrt(1 - scenario.correlation) * rng.normal(size=shape)
        by_cell = EXAMPLE_SD * rng.normal(size=(CELL_COUNT, 1))
        return means + (by_run + by_cell) / math.sqrt(size_ratio)

    return add_example_noise(scenario.size_ratio), add_example_noise(1)


def estimate_contrasts(
    contrasts: Sequence[Contrast], test: np.ndarray, seed_counts: Sequence[int]
) -> list[Estimate | None]:
    """Return each contrast's estimate, from its first `seed_counts` seeds of `test`."""
    examples = [VarianceComponent(2 * EXAMPLE_SD**2, UNIT_COUNT - 1)]

    def compute_statistics(contrast: Contrast, count: int) -> ContrastStatistics:
        arm_scores = test[contrast.arms[0], :count]
        gains = arm_scores - test[contrast.references[0], :count]
        return ContrastStatistics(
            terms=contrast.build_terms([""] * CELL_COUNT),
            seeds=np.arange(SEED_COUNT) < count,
            gains=gains,
            arm_scores=arm_scores,
            has_degenerate_run=False,
            estimate=combine_variances(gains, examples),
            draws=DRAWS[:count] if contrast.is_control else None,
            cross_checks={},
        )

    statistics = [
        compute_statistics(contrast, count) if count else None
        for contrast, count in zip(contrasts, seed_counts, strict=True)
    ]
    hypotheses = list(map(vars, contrasts))
    like_contrasts = LikeContrasts.from_contrasts(hypotheses, statistics)
    estimates = pool_estimates(hypotheses, statistics, like_contrasts)
    return [estimates.get(index) for index in range(len(contrasts))]


def summarize_verdicts(estimates: list[Estimate | None], scenario: Scenario) -> dict[str, float]:
    """Return whether each kind of family has a false verdict, and the shares of true verdicts."""
    gains, margin = scenario.true_gains, scenario.margin
    tested = [estimate or NOT_RUN for estimate in estimates]
    stars = np.array([compute_significant_signs(family) for family in batched(tested, ARM_COUNT)])
    is_false = (stars != 0) & (stars != np.sign(gains))
    summary = {"false star, control": is_false[1:].any(axis=1).mean()}
    if scenario.corpus_sd:  # a lucky corpus does differ from the baseline
        return summary
    summary["false star, baseline"] = is_false[0].any()
    p_equivalent = [
        item.compute_equivalence_p(margin) if margin - abs(item.gain) > 1.6 * item.se else 1.0
        for item in tested[:ARM_COUNT]
    ]
    is_equivalent = adjust_holm(np.array(p_equivalent), ARM_COUNT) < ALPHA
    if (np.abs(gains) == margin).all():
        summary["false equivalent"] = is_equivalent.any()
    if gains.any():
        summary["power, baseline"] = (stars[0] == np.sign(gains))[gains != 0].mean()
    else:
        summary["power, equivalent"] = is_equivalent.mean()
    if (gains > 0).any():
        summary["power, gaze helps"] = (stars > 0).all(axis=0)[gains > 0].mean()
    return summary


def compare_allocations(scenario: Scenario, repeat_count: int) -> pd.DataFrame:
    """Return each rate of `scenario` in percent, with the columns `whole` and `staged`."""
    rng, design = np.random.default_rng(SIMULATION_SEED), build_design(scenario)
    rows = {"whole": [], "staged": []}
    for _ in range(repeat_count):
        dev, test = simulate_scores(scenario, rng)
        for name, summaries in rows.items():
            allocation = allocate_runs(
                replace(design, is_staged=name == "staged"), dev.ravel(), np.ones(dev.size, bool)
            )
            estimates = estimate_contrasts(design.contrasts, test, allocation.seed_counts)
            summaries.append(
                summarize_verdicts(estimates, scenario) | {"runs": allocation.is_required.mean()}
            )
    return 100 * pd.DataFrame({name: pd.DataFrame(row).mean() for name, row in rows.items()})


def main(repeat_count: int, names: Sequence[str]) -> None:
    for name in names or SCENARIOS:
        table = compare_allocations(SCENARIOS[name], repeat_count)
        print(f"\n{name}, in percent\n{table.round(1).to_string()}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000, sys.argv[2:])
