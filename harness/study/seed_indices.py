"""The index of each seed, which selects its control permutation and its scanpath generator."""

from collections.abc import Sequence


def get_seed_order(seeds: Sequence[int], seed_order: Sequence[int] | None) -> list[int]:
    """Return the list that indexes `seeds`: `seed_order` if it has them all, or else `seeds`."""
    return list(seed_order if seed_order and set(seeds) <= set(seed_order) else seeds)


def is_consecutive(seeds: Sequence[int]) -> bool:
    """Return whether the distinct `seeds` form a range without gaps, in any order."""
    return max(seeds) - min(seeds) + 1 == len(seeds)


def compute_seed_indices(
    seeds: Sequence[int], seed_order: Sequence[int] | None = None
) -> dict[int, int]:
    """Return the index of each of `seeds`, such that part of a study plans the runs of the whole.

    A seed of a consecutive list is its own index. Other lists are indexed by position, because
    values such as 111, 222 and 333 would share no permutation and would all select one generator.

    Args:
        seeds: The seeds to run.
        seed_order: The study's full list, from which `--set` selected `seeds`.
    """
    order = get_seed_order(seeds, seed_order)
    if is_consecutive(order):
        return {seed: seed for seed in seeds}
    # Appending any seed to a consecutive list must not change the indices of the others.
    start = order[0] if order[1] == order[0] + 1 else 0
    positions = {seed: position for position, seed in enumerate(order, start)}
    return {seed: positions[seed] for seed in seeds}
