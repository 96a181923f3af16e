"""Planning: expand a study into distinct runs, and validate all data before any training."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from harness.analysis.comparisons import Contrast
from harness.analysis.results import CORE_AXES
from harness.data.directory import DataDirectory, SimulatedDirectory
from harness.errors import InputError, format_suggestion
from harness.methods.binned import SEEDS_PER_DRAW
from harness.methods.registry import get_methods
from harness.models.config import Precision
from harness.study.axes import validate_value
from harness.study.cells import Cell, Grid, check_size, expand_grids, replace_axes
from harness.study.contrasts import drop_unmatched_primary, plan_contrasts
from harness.study.corpus_axis import resolve_corpora
from harness.study.coverage import UnseenCoverage
from harness.study.design import Design
from harness.study.inputs import Inputs
from harness.study.loader import LoadedStudy
from harness.study.schema import StudyFile
from harness.study.seed_indices import compute_seed_indices
from harness.study.truncation import describe_truncation
from harness.study.unused_axes import check_options_affect_cells
from harness.training.spec import RunSpec


class PlannedCell(NamedTuple):
    cell: Cell
    choices: list[tuple[Any, int]]
    """The runs of one seed, as (tuned value, rerun index)."""
    baseline: int


class PlannedRun(NamedTuple):
    spec: RunSpec
    cell: int
    choice: int


@dataclass(frozen=True)
class Plan:
    source: LoadedStudy
    cells: list[PlannedCell]
    runs: list[PlannedRun]
    """Ordered by seed."""
    contrasts: list[Contrast]
    left_out: dict[str, int]
    """The number of cells that cannot exist, by reason."""
    data_notes: list[str]
    """Omitted gaze data, truncated examples, cells with too low coverage, and synthetic cells."""
    inputs: Inputs
    precision: Precision | None
    """The default precision of fine-tuning cells, if one was chosen for the target hardware."""

    @property
    def corpora(self) -> list[str]:
        """The corpus names, with `all` and `auto` resolved against the data directory."""
        return sorted({planned.cell.axes.get("corpus") or "" for planned in self.cells} - {""})


def open_data(simulation: int | None, directory: Path | None) -> DataDirectory:
    """Open the simulated data of the seed `simulation`, or `directory` if that is None."""
    return (
        DataDirectory(directory, on_demand=True)
        if simulation is None
        else SimulatedDirectory(simulation)
    )


def make_plan(
    source: LoadedStudy, data_directory: Path | None = None, precision: Precision | None = None
) -> Plan:
    """Expand `source` into cells, runs and contrasts, and load their inputs.

    Args:
        source: The study, with its options applied.
        data_directory: The data directory, or None for the default.
        precision: The default precision of fine-tuning cells, or None for this processor's best.

    Raises:
        InputError: The data is missing or invalid, no cell can run, or a selector matches nothing.
    """
    study = source.study
    data = open_data(study.simulation, data_directory)
    inputs = Inputs(data)
    list_candidate_grids(source, data)  # checks the study's size before any data is read
    resolved = resolve_corpora(_list_method_grids(source, data), data)
    requested = expand_grids(resolved.grids, precision)
    check_filters(requested, source.only)
    skip_reasons = {cell: inputs.get_skip_reason(cell) for cell in requested}
    runnable = {cell: values for cell, values in requested.items() if not skip_reasons[cell]}
    left_out = Counter(
        filter(None, (skip_reasons[cell] for cell in _filter_cells(requested, source.only)))
    )
    for reason, grids in resolved.omitted.items():
        omitted = _filter_cells(expand_grids(grids, precision), source.only)
        left_out.update(reason for cell in omitted if cell not in requested)
    full = Design.from_cells(runnable, inputs.canonicalize)
    filtered = (
        Design.from_cells(_filter_cells(runnable, source.only), inputs.canonicalize)
        if source.only
        else full
    )
    if not filtered.values:
        raise InputError(
            f"{source.path}: no cell can run, as {'; '.join(left_out)}. Change those axes."
            if left_out
            else "No cell of the study passes every --only. Remove one of them."
        )
    check_options_affect_cells(source.replaced, full.values, data)
    data_notes = [
        reason
        for reason, grids in resolved.reduced.items()
        if any(cell in filtered.values for cell in expand_grids(grids, precision))
    ]
    data_notes += sorted(
        {line for cell in filtered.values for line in inputs.describe_test_overlaps(cell)}
    )
    data_notes += UnseenCoverage(inputs).list_warnings(filtered.values)
    data_notes += describe_truncation(filtered.values, data)
    if synthetic_count := sum(cell.is_synthetic for cell in filtered.values):
        data_notes.append(
            f"Planted controls: {synthetic_count:,}. They have label information in place of gaze, "
            "and are no evidence about gaze."
        )
    if full.has_several_surprisal_controls:
        full, filtered = full.name_surprisal_controls(), filtered.name_surprisal_controls()
    winners = _match_winners(study, full, source.path)
    full, filtered = (
        design.fix_tuned_values(winners).add_versus_pairs(study.versus)
        for design in (full, filtered)
    )
    for number, entry in enumerate(study.versus, start=1):
        if all(pair.against != entry.name for pair in full.pairs):
            raise InputError(
                f"{source.path}: entry {number} of 'versus' matches no two arms that are otherwise "
                "alike. Correct its values."
            )
    if source.is_bundled:  # the user cannot correct its entries
        study = drop_unmatched_primary(study, full)
        if dropped_count := len(source.study.primary) - len(study.primary):
            data_notes.append(
                f"Entries of 'primary' that match no contrast with this data and these options, "
                f"and are dropped: {dropped_count} of {len(source.study.primary)}."
            )
        source = replace(source, study=study)
    contrasts = plan_contrasts(study, data, full, filtered)

    indices = {cell: index for index, cell in enumerate(filtered.values)}
    cells = [
        PlannedCell(
            cell.replace_axes(winners[cell]) if winners else cell, runs, indices[cell.baseline]
        )
        for cell, runs in filtered.list_run_choices().items()
    ]
    by_choice = [
        (_build_seed_specs(study, inputs, planned.cell, *run), cell_index, choice)
        for cell_index, planned in enumerate(cells)
        for choice, run in enumerate(planned.choices)
    ]
    runs = [
        PlannedRun(specs[seed_index], cell_index, choice)
        for seed_index in range(len(study.seeds))
        for specs, cell_index, choice in by_choice
    ]
    return Plan(source, cells, runs, contrasts, dict(left_out), data_notes, inputs, precision)


def list_candidate_grids(source: LoadedStudy, data: DataDirectory) -> list[dict[str, Any]]:
    """Return a grid per method, with every candidate for `corpus: all`, without reading data."""
    grids = _list_method_grids(source, data)
    for grid in grids:
        if "all" in grid["corpus"]:
            explicit = [name for name in grid["corpus"] if name != "all"]
            grid["corpus"] = list(dict.fromkeys([*explicit, *data.list_corpus_names()]))
    check_size(grids, len(source.study.seeds))
    return grids


def _list_method_grids(source: LoadedStudy, data: DataDirectory) -> list[dict[str, Any]]:
    grids = source.study.merged_grids
    return [part for grid in grids for part in _resolve_names(grid, data, source.path)]


def _match_winners(study: StudyFile, design: Design, path: Path) -> dict[Cell, dict[str, Any]]:
    """Return each cell's entry. All need one, or tuned cells would be compared with untuned."""
    entries = {tuple(sorted(winner.cell.items())): winner.set for winner in study.winners}
    layouts = dict.fromkeys(tuple(sorted(winner.cell)) for winner in study.winners)
    winners = {}
    for cell in design.values if entries else ():
        keys = (tuple((axis, cell.axes.get(axis)) for axis in layout) for layout in layouts)
        found = [entries[key] for key in keys if key in entries]
        if len(found) != 1:
            label = ", ".join(str(cell.axes[axis]) for axis in CORE_AXES if cell.axes.get(axis))
            raise InputError(
                f"{path}: 'winners' has {len(found)} entries for the cell {label}, and needs one. "
                "Tune the study again, with the same options and data as this sweep."
            )
        for axis in found[0].keys() & cell.method.get_axes().keys():
            validate_value(type(cell.method), axis, found[0][axis])
        winners[cell] = found[0]
    return winners


def _resolve_names(grid: Grid, data: DataDirectory, path: Path) -> Iterator[dict[str, Any]]:
    """Yield a grid per method, with validated task names and the method's default corpus."""
    known = data.list_task_names()
    for name in grid["task"]:
        if name not in known:
            raise InputError(
                f"{path}: there is no task '{name}'. {format_suggestion(name, known)} "
                f"To add a custom task to {data.path}, use `harness data add`."
            )

    for method in grid["method"]:
        default = get_methods()[method]().get_axes().get("corpus")
        corpora = grid.get("corpus", [default]) if default else []
        yield {**grid, "method": [method], "corpus": list(corpora)}


def _filter_cells(
    cells: Mapping[Cell, list], only: Mapping[str, Sequence[Any]]
) -> dict[Cell, list]:
    matching = {}
    for cell, values in cells.items():
        allowed = [value for value in values if value in only.get(cell.method.tuned or "", values)]
        if allowed and cell.matches(only):
            matching[cell] = allowed
    return matching


def check_filters(cells: Mapping[Cell, list], only: Mapping[str, Iterable[Any]]) -> None:
    """Raise InputError if `only` has a value that none of `cells` has."""
    for axis, requested in only.items():
        present = {cell.axes[axis] for cell in cells if axis in cell.axes}
        present.update(*(values for cell, values in cells.items() if cell.method.tuned == axis))
        for value in requested:
            if value not in present:
                values = ", ".join(sorted(map(str, present))) or "no such axis"
                raise InputError(
                    f"--only {axis}={value}: the study has {values}. To add a value, use --set."
                )


def _build_seed_specs(
    study: StudyFile, inputs: Inputs, cell: Cell, value: Any, rerun: int
) -> list[RunSpec]:
    """Return a run specification per seed for one choice of `cell`."""
    chosen = (
        replace_axes(cell.method, {cell.method.tuned: value}) if cell.method.tuned else cell.method
    )
    k = cell.k if isinstance(cell.k, int) else None
    # Where the seed draws no examples, a fixed model seed would only repeat one run.
    draws_examples = k is not None or inputs.data.get_task(cell.task).dev is None
    model_seed = study.model_seed if draws_examples else None
    specs, method, keys = [], chosen, None
    for seed, seed_index in compute_seed_indices(study.seeds, study.seed_order).items():
        previous, method = method, chosen.resolve_for_seed(seed_index)
        if keys is None or method is not previous:
            keys = inputs.load_input_keys(cell.task, cell.encoder, method)
        specs.append(
            RunSpec(
                task=cell.task,
                encoder=cell.encoder,
                method=method,
                training=cell.training,
                inputs=keys,
                k=k,
                seed=seed,
                model_seed=seed if model_seed is None else model_seed,
                rerun=rerun,
                draw=seed_index // SEEDS_PER_DRAW if method.is_permutation_control() else None,
            )
        )
    return specs
