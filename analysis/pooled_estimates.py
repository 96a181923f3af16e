"""Each contrast's final estimate, with the variances that it shares with like contrasts."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Self

import numpy as np

from harness.analysis.paired_differences import ContrastStatistics, Pair, Side
from harness.analysis.permutation_variance import DrawAnova, estimate_permutation_variances
from harness.analysis.seed_variance import (
    ExcessVariance,
    apply_variance_floor,
    is_non_normal,
    moderate_variances,
    pool_variances,
)
from harness.analysis.significance import Estimate, VarianceComponent

Hypothesis = Mapping[Any, Any]
"""A row with `arms`, `against`, `family`, `family_size` and `like_cells`."""
Statistics = Sequence[ContrastStatistics | None]
SUFFICIENT_POOL_SIZE = 240
"""The differences that show a collapse of rate 2% with probability 0.99."""
MIN_SCALE, SCALE_PRIOR_SIZE, MAX_SCALE_FACTOR = 1e-12, 20, 3


@dataclass(frozen=True)
class LikeContrasts:
    """What the pools of like single-task contrasts say about each of their pairs."""

    excess_variances: Mapping[Pair, ExcessVariance]
    """For the pairs whose pool is not normal, or has a degenerate run."""
    run_counts: Mapping[Pair, int]
    """The number of like runs on the side that has fewer."""

    @classmethod
    def from_contrasts(cls, hypotheses: Sequence[Hypothesis], statistics: Statistics) -> Self:
        """Pool the `statistics` of one pair and several seeds by `hypotheses`' `like_cells`.

        A small pool also borrows from the other pools with its optional `related_cells`.
        """
        groups: dict[Hashable, dict[Hashable, list[ContrastStatistics]]] = defaultdict(dict)
        for row, result in zip(hypotheses, statistics, strict=True):
            if result and len(result.terms) == 1 and len(result.gains) > 1:
                group = groups[row.get("related_cells", row["like_cells"]), row.get("is_synthetic")]
                group.setdefault(row["like_cells"], []).append(result)
        excess_variances: dict[Pair, ExcessVariance] = {}
        run_counts: dict[Pair, int] = {}
        for group in groups.values():
            pools = list(group.values())
            for pool in pools:
                excess_variances |= _compute_excesses(pool, np.ones(len(pool)), np.ones(len(pool)))
                pairs, samples = list(map(_get_pair, pool)), [result.gains for result in pool]
                run_count = min(
                    _count_runs((pair.arm for pair in pairs), samples),
                    _count_runs((pair.reference for pair in pairs), samples),
                )
                run_counts.update(dict.fromkeys(pairs, run_count))
            for pair, excess in _borrow_from_related_pools(pools).items():
                excess_variances[pair] = max(excess, excess_variances.get(pair, excess))
        return cls(excess_variances, run_counts)

    def get_run_count(self, result: ContrastStatistics) -> int:
        """Return the fewest like runs of any side of `result`."""
        return min(self.run_counts.get(pair, len(result.gains)) for pair in result.terms)

    def raise_to_floor(self, estimate: Estimate, result: ContrastStatistics) -> Estimate:
        """Return `estimate` with its pool's variance for each pair of `result`, if p rises."""
        excesses = [
            (weight, self.excess_variances[pair])
            for pair, weight in result.terms.items()
            if pair in self.excess_variances
        ]
        if not (excesses and len(result.gains) > 1 and result.estimate.se):
            return estimate
        total = ExcessVariance(
            sum(weight**2 * excess.variance for weight, excess in excesses),
            min(excess.df for _, excess in excesses),
        )
        floor = apply_variance_floor(estimate.seeds, result.estimate.seeds, total)
        if floor == estimate.seeds:
            return estimate
        return max(replace(estimate, seeds=floor), estimate, key=attrgetter("p"))


def _get_pair(result: ContrastStatistics) -> Pair:
    return next(iter(result.terms))


def _compute_excesses(
    results: Sequence[ContrastStatistics], scales: np.ndarray, floor_scales: np.ndarray
) -> dict[Pair, ExcessVariance]:
    """Pool the gains of `results` in units of `scales`, and give the floors in `floor_scales`.

    Returns {} if the gains look normal.
    """
    samples = [result.gains / scale for result, scale in zip(results, scales, strict=True)]
    if not (any(result.has_degenerate_run for result in results) or is_non_normal(samples)):
        return {}
    return {
        _get_pair(result): ExcessVariance(float(floor * scale**2 - result.gains.var(ddof=1)), df)
        for result, scale, (floor, df, *_) in zip(
            results, floor_scales, pool_variances(samples), strict=True
        )
    }


def _borrow_from_related_pools(
    pools: Sequence[Sequence[ContrastStatistics]],
) -> dict[Pair, ExcessVariance]:
    """Return the small pools' excesses over all `pools`, each scaled by its median deviation."""
    rows = []
    for pool in pools:
        deviations = np.concatenate([np.abs(r.gains - np.median(r.gains)) for r in pool])
        if (scale := float(np.median(deviations))) > MIN_SCALE:
            rows += [(result, scale, len(deviations)) for result in pool]
    small_pairs = {_get_pair(result) for result, _, size in rows if size < SUFFICIENT_POOL_SIZE}
    if len(pools) < 2 or not small_pairs:
        return {}
    scales, sizes = np.array([row[1:] for row in rows]).T
    # A small pool's scale is often too low by chance, so it is shrunk upwards to the median.
    factors = (np.median(scales) / scales) ** (SCALE_PRIOR_SIZE / (SCALE_PRIOR_SIZE + sizes))
    floor_scales = scales * factors.clip(1, MAX_SCALE_FACTOR)
    excesses = _compute_excesses([row[0] for row in rows], scales, floor_scales)
    return {pair: excess for pair, excess in excesses.items() if pair in small_pairs}


def _count_runs(sides: Iterable[Side], samples: Sequence[np.ndarray]) -> int:
    return sum({side.cell: len(gains) for side, gains in zip(sides, samples, strict=True)}.values())


def pool_estimates(
    hypotheses: Sequence[Hypothesis], statistics: Statistics, like_contrasts: LikeContrasts
) -> dict[int, Estimate]:
    """Return the estimate of each of `statistics` that is not None, by its index."""
    results = {index: result for index, result in enumerate(statistics) if result}
    seeds = {index: result.estimate.seeds for index, result in results.items()}
    families: dict[Hashable, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
    controls_by_arm = defaultdict(list)
    for index, result in results.items():
        if result.draws is not None and len(set(result.draws)) > 1:
            row = hypotheses[index]
            families[row["family"], row["against"]][row["like_cells"]].append(index)
            controls_by_arm[tuple(row["arms"])].append(index)

    draws: dict[int, VarianceComponent] = {}
    for family in families.values():
        pools = [{index: results[index] for index in pool} for pool in family.values()]
        size = int(hypotheses[next(iter(pools[0]))]["family_size"])
        draws |= _estimate_family_draws(pools, size)
        for pool in pools:
            # Only contrasts that share no run have independent variances.
            if len(set(map(_get_references, pool.values()))) == len(pool):
                moderated = _moderate_seeds([seeds[index] for index in pool])
                seeds.update(zip(pool, moderated, strict=True))

    estimates = {index: replace(r.estimate, seeds=seeds[index]) for index, r in results.items()}
    # A nearly deterministic control, such as `surface`, underestimates the corpus's sampling
    # variance. So each control uses the maximum over all controls of its arm.
    for indices in controls_by_arm.values():
        max_variance = max(draws[index] for index in indices)
        for index in indices:
            estimates[index] = replace(estimates[index], draws=draws[index])
            if draws[index] != max_variance:
                candidate = replace(estimates[index], draws=max_variance)
                estimates[index] = max(estimates[index], candidate, key=attrgetter("p"))
    return {
        index: like_contrasts.raise_to_floor(estimates[index], r) for index, r in results.items()
    }


def _get_references(result: ContrastStatistics) -> Hashable:
    return frozenset((pair.reference.cell, weight) for pair, weight in result.terms.items())


def _estimate_family_draws(
    pools: Sequence[Mapping[int, ContrastStatistics]], family_size: int
) -> dict[int, VarianceComponent]:
    """Return the permutation variance by contrast index. A shared control counts once."""
    anovas = [_fit_anovas(list(pool.values())) for pool in pools]
    distinct_size = family_size * sum(map(len, anovas)) / sum(map(len, pools))
    estimated = estimate_permutation_variances([list(a.values()) for a in anovas], distinct_size)
    draws: dict[int, VarianceComponent] = {}
    for pool, controls, components in zip(pools, anovas, estimated, strict=True):
        by_control = dict(zip(controls, components, strict=True))
        draws |= {index: by_control[_get_references(result)] for index, result in pool.items()}
    return draws


def _fit_anovas(pool: Sequence[ContrastStatistics]) -> dict[Hashable, DrawAnova]:
    """Fit each control's scores, with the like arms' mean of each seed as a control variate."""
    sums, counts = np.zeros((2, len(pool[0].seeds)))
    for result in pool:
        sums[result.seeds] += result.arm_scores - result.arm_scores.mean()
        counts += result.seeds
    return {
        _get_references(result): DrawAnova.from_scores(
            result.arm_scores - result.gains - sums[result.seeds] / counts[result.seeds],
            np.asarray(result.draws),
        )
        for result in pool
    }


def _moderate_seeds(components: Sequence[VarianceComponent]) -> list[VarianceComponent]:
    sizes = np.array([component.sample_size for component in components])
    variances = sizes * np.array([component.variance for component in components])
    moderated, prior_df = moderate_variances(variances, sizes - 1)
    return [
        VarianceComponent(variance / size, size - 1 + prior_df, prior_df=prior_df)
        for variance, size in zip(moderated.tolist(), sizes.tolist(), strict=True)
    ]
