"""A study's distinct cells, and the pairs of them that are compared."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from harness.analysis.comparisons import BASELINE
from harness.errors import InputError
from harness.gaze.signals import PERMUTED_RESIDUAL, RESIDUAL
from harness.study.cells import Cell
from harness.study.schema import Versus


class CellPair(NamedTuple):
    arm: Cell
    reference: Cell
    against: str

    @property
    def is_synthetic(self) -> bool:
        return self.arm.is_synthetic or self.reference.is_synthetic


@dataclass(frozen=True)
class Design:
    values: dict[Cell, list[Any]]
    """Each cell, baselines first, with the values of its tuned axis."""
    pairs: list[CellPair]

    @classmethod
    def from_cells(
        cls, requested: Mapping[Cell, list[Any]], canonicalize: Callable[[Cell], Cell]
    ) -> "Design":
        """Build the design of the `requested` cells and their baselines.

        Cells that `canonicalize` maps to one cell are merged, so arms may share a control.
        """
        implied = {
            control: tuned
            for cell, tuned in requested.items()
            if (control := _get_implied_control(cell)) and control not in requested
        }
        requested = {**requested, **implied}
        values: dict[Cell, set[Any]] = {cell.baseline: {None} for cell in requested}
        for cell, tuned in requested.items():
            values.setdefault(canonicalize(cell), set()).update(tuned)
        by_method = defaultdict(list)
        for cell in values:
            if not cell.is_synthetic:
                by_method[cell.baseline, cell.method.name].append(cell)

        pairs: dict[CellPair, None] = {}
        for original in requested:
            arm = canonicalize(original.arm)
            if arm in values and arm != arm.baseline:
                pairs[CellPair(arm, arm.baseline, BASELINE)] = None
                if arm.is_synthetic:
                    continue
                for comparison in by_method[arm.baseline, arm.method.comparison_method or ""]:
                    pairs[CellPair(arm, comparison, comparison.method.name)] = None
                if original.control:
                    pairs[CellPair(arm, canonicalize(original), original.control)] = None

        # An arm and its controls choose among the same values, whichever grids named them.
        controlled = [pair for pair in pairs if pair.reference.control]
        while unequal := [
            pair for pair in controlled if values[pair.arm] != values[pair.reference]
        ]:
            for arm, control, _ in unequal:
                values[arm] = values[control] = values[arm] | values[control]
        return cls({cell: sorted(tuned) for cell, tuned in values.items()}, list(pairs))

    @property
    def has_several_surprisal_controls(self) -> bool:
        """Whether its `surprisal` controls differ in `surprisal_model`."""
        controls = [cell for cell in self.values if cell.control == "surprisal"]
        return len({cell.axes.get("surprisal_model") for cell in controls}) > 1

    def name_surprisal_controls(self) -> "Design":
        """Return a copy in which `against` names the model of each `surprisal` control."""
        pairs = [
            pair._replace(against=f"surprisal ({pair.reference.axes['surprisal_model']})")
            if pair.against == "surprisal"
            else pair
            for pair in self.pairs
        ]
        return Design(self.values, pairs)

    def add_versus_pairs(self, entries: Sequence[Versus]) -> "Design":
        """Return a copy with a pair for each arm and reference that one of `entries` selects.

        The two share a baseline and every axis that the entry omits. A side selects a planted cell
        only if it names one. Raises InputError if an arm has several references.
        """
        arms: dict[Cell, list[Cell]] = defaultdict(list)
        for cell in self.values:
            if not cell.control and cell != cell.baseline:
                arms[cell.baseline].append(cell)
        added = [
            CellPair(arm, reference, entry.name)
            for entry in entries
            for cells in arms.values()
            for arm, reference in product(
                _select_cells(cells, entry.arm), _select_cells(cells, entry.reference)
            )
            if arm != reference and arm.matches(_get_shared_axes(reference, entry))
        ]
        for (arm, name), count in Counter((pair.arm, pair.against) for pair in set(added)).items():
            if count > 1:
                raise InputError(
                    f"In 'versus', the reference '{name}' picks {count} arms for one "
                    f"{arm.method.name} arm. Name more of its axes."
                )
        return Design(self.values, list(dict.fromkeys([*self.pairs, *added])))

    def fix_tuned_values(self, fixed: Mapping[Cell, Mapping[str, Any]]) -> "Design":
        """Return a copy in which a cell whose tuned axis is in `fixed` has only that value."""
        tuned = {
            cell: [settings[cell.method.tuned or ""]]
            for cell, settings in fixed.items()
            if cell.method.tuned in settings
        }
        return Design(
            {cell: tuned.get(cell, values) for cell, values in self.values.items()}, self.pairs
        )

    def count_choices(self, pair: CellPair) -> int:
        """Return the runs per seed of both sides of `pair`: the larger count of tuned values."""
        return max(len(self.values[pair.arm]), len(self.values[pair.reference]))

    def list_run_choices(self) -> dict[Cell, list[tuple[Any, int]]]:
        """Return each cell's runs of one seed, as (tuned value, rerun index).

        Choice n uses the random stream of rerun n, on both sides of every pair. If an arm's choices
        shared one stream, their maximum would gain less from noise than the baseline's reruns do.
        Values repeat to fill the choices.
        """
        counts = {cell: len(values) for cell, values in self.values.items()}
        for pair in self.pairs:
            for cell in (pair.arm, pair.reference):
                counts[cell] = max(counts[cell], self.count_choices(pair))
        return {
            cell: [(values[n % len(values)], n) for n in range(counts[cell])]
            for cell, values in self.values.items()
        }


def _get_implied_control(cell: Cell) -> Cell | None:
    """Return the permutation control that a study with `cell` needs, if any."""
    # The controls of gaze keep length or frequency, which a residual lacks, so it has its own.
    if "surprisal_model" in cell.axes and cell.arm.axes["signal"] == RESIDUAL:
        return cell.replace_axes({"signal": PERMUTED_RESIDUAL})
    # Every test against a permutation control needs the variance between permutations.
    if cell.method.is_permutation_control():
        return cell.replace_axes({"signal": "permuted"})
    return None


def _select_cells(cells: Sequence[Cell], values: Mapping[str, Any]) -> list[Cell]:
    selector = {axis: [value] for axis, value in values.items()}
    return [
        cell
        for cell in cells
        if values.keys() <= cell.axes.keys() and cell.is_selected_by(selector)
    ]


def _get_shared_axes(reference: Cell, entry: Versus) -> dict[str, list[Any]]:
    free = {*entry.arm, *entry.reference}
    if "measure" in free:  # the lexicon's default width follows the measure
        free.add("lexicon_width")
    return {axis: [value] for axis, value in reference.axes.items() if axis not in free}
