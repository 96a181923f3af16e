"""The plan of a merged output.

Inputs with the same cells are joined from their manifests. Otherwise the study is planned again,
with its data, because no input has the contrasts between the cells of different inputs.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.data.tasks.task import Task
from harness.errors import InputError
from harness.merging.compatibility import check_same_data, check_same_study, select_precision
from harness.merging.sources import Source
from harness.methods.binned import SEEDS_PER_DRAW
from harness.store.manifest import Manifest
from harness.study.loader import dump_study, load_study
from harness.study.manifest_builder import build_manifest
from harness.study.plan import Plan, make_plan
from harness.study.seed_indices import compute_seed_indices, get_seed_order, is_consecutive

ROTATED_AXES = ("generator_seed", "predictor_seed")


@dataclass(frozen=True)
class MergedPlan:
    manifest: Manifest
    precision: str | None
    """The default precision of its fine-tunes."""
    tasks: Sequence[Task] = ()
    """The tasks that were read for planning, whose test labels no input may have."""


def merge_plans(
    sources: Sequence[Source], data: Path | None, warn: Callable[[str], None]
) -> MergedPlan:
    """Return the plan that covers the latest plan of each of `sources`.

    Args:
        sources: The inputs. The first gives the study's name and description.
        data: The data directory, which is read only if the inputs have different cells.
        warn: Receives messages for the user.

    Raises:
        InputError: The inputs differ in study, data or precision, or the data is needed and absent.
    """
    check_same_study(sources)
    layouts = [_get_layout(source.manifest) for source in sources]
    has_same_cells = all(layout == layouts[0] for layout in layouts)
    metadata = {str(source): source.manifest.metadata for source in sources}
    check_same_data(metadata, with_resources=has_same_cells)
    precision, study = select_precision(sources), _merge_study_files(sources)
    if has_same_cells:
        manifest = _join_manifests(sources, study)
        _warn_of_changed_indices(sources, study, warn)
        return MergedPlan(manifest, precision)
    plan = _plan_study(sources, study, data, precision)
    manifest = build_manifest(plan)
    check_same_data(metadata | {str(plan.inputs.data.path): manifest.metadata})
    for source in sources:
        _check_runs_are_planned(source, manifest)
    tasks = [plan.inputs.data.get_task(name) for name in manifest.metadata.tasks]
    return MergedPlan(manifest, precision, tasks)


def _get_layout(manifest: Manifest) -> list[Any]:
    """Return all of `manifest` that decides the analysis, but for its seeds and data."""
    cells = [(cell.axes, cell.tuned, cell.choices, cell.baseline) for cell in manifest.cells]
    return [cells, manifest.contrasts, manifest.metadata.only, set(manifest.runs)]


def _merge_study_files(sources: Sequence[Source]) -> dict[str, Any]:
    """Return the study with every input's seeds, in the order of the study's own list."""
    orders = [get_seed_order(s.manifest.metadata.seeds, s.study.get("seed_order")) for s in sources]
    longest_first = sorted(orders, key=len, reverse=True)
    order = list(dict.fromkeys(seed for seeds in longest_first for seed in seeds))
    if is_consecutive(order):
        order.sort()
    used = {seed for source in sources for seed in source.manifest.metadata.seeds}
    study = sources[0].study | {"seeds": [s for s in order if s in used], "seed_order": order}
    if study["seeds"] == order:
        del study["seed_order"]
    return study


def _merge_set_options(sources: Sequence[Source], seeds: Sequence[int]) -> list[str]:
    """Return the inputs' `--set` options. Those for seeds go if they add up to the study's list."""
    options = list(dict.fromkeys(o for s in sources for o in s.manifest.metadata.replaced))
    others = [o for o in options if o.partition("=")[0].strip().lower() not in ("seed", "seeds")]
    if others == options or any(set(s.study.get("seed_order", ())) == set(seeds) for s in sources):
        return others
    return [*others, f"seed={','.join(map(str, seeds))}"]


def _join_manifests(sources: Sequence[Source], study: dict[str, Any]) -> Manifest:
    first = sources[0].manifest
    runs_by_seed: dict[int, tuple[Source, list[dict[str, Any]]]] = {}
    for source in sources:
        for seed, runs in _group_runs_by_seed(source.manifest).items():
            other_source, other_runs = runs_by_seed.setdefault(seed, (source, runs))
            if other_runs != runs:
                raise InputError(
                    f"{other_source} and {source} plan different runs for seed {seed}. Their study "
                    "files list that seed at different indices, or their versions of gaze-harness "
                    "differ. Use one study file and one version, and select seeds with --set seed=."
                )
    seeds = study["seeds"]
    rows = [run for seed in seeds for run in runs_by_seed[seed][1]]
    content = first.to_dict()
    metadata = {
        **content["about"],
        "seeds": seeds,
        "budget_hours": None,
        "study_file": dump_study(study, first.metadata.only),
        "replaced": _merge_set_options(sources, seeds),
    }
    columns = {name: [row[name] for row in rows] for name in first.runs}
    return Manifest.from_dict({**content, "about": metadata, "runs": columns})


def _group_runs_by_seed(manifest: Manifest) -> dict[int, list[dict[str, Any]]]:
    runs: dict[int, list[dict[str, Any]]] = {}
    for values in zip(*manifest.runs.values(), strict=True):
        run = dict(zip(manifest.runs, values, strict=True))
        runs.setdefault(run["seed"], []).append(run)
    return runs


def _warn_of_changed_indices(
    sources: Sequence[Source], study: dict[str, Any], warn: Callable[[str], None]
) -> None:
    """Such runs are valid, since the analysis reads each one's stored permutation index."""
    merged, changed = compute_seed_indices(study["seeds"], study.get("seed_order")), set()
    for source in sources:
        manifest = source.manifest
        for seed, draw in zip(manifest.runs["seed"], manifest.runs["draw"], strict=True):
            if draw not in (None, merged[seed] // SEEDS_PER_DRAW):
                changed.add(seed)
        if any(cell.axes.get(axis) == "rotate" for cell in manifest.cells for axis in ROTATED_AXES):
            indices = compute_seed_indices(manifest.metadata.seeds, source.study.get("seed_order"))
            changed.update(seed for seed, index in indices.items() if index != merged[seed])
    if changed:
        warn(
            f"Seeds with another index in the merged list: {', '.join(map(str, sorted(changed)))}. "
            "The report uses their runs as they are. A later sweep would train other "
            "permutations, generators and predictors for them."
        )


def _plan_study(
    sources: Sequence[Source], study: dict[str, Any], data: Path | None, precision: Any
) -> Plan:
    """Plan the cells that the inputs' `--only` options span, with no filter if that is all."""
    filters = [source.manifest.metadata.only for source in sources]
    only = {
        axis: list(dict.fromkeys(value for values in filters for value in values[axis]))
        for axis in filters[0]
        if all(axis in values for values in filters)
    }
    replaced = _merge_set_options(sources, study["seeds"])
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "study.yaml")
        path.write_text(dump_study(study, {}), encoding="utf-8")

        def plan_cells(only: dict[str, list[Any]]) -> Plan:
            source = replace(load_study(path, only=only), replaced=replaced)
            return make_plan(source, data, precision)

        try:
            whole = plan_cells({})
            filtered = plan_cells(only) if only else whole
        except InputError as error:
            raise InputError(
                "The inputs have different cells, as with different --only options, so the merge "
                f"reads the study's data (--data). {str(error).removeprefix(f'{path}: ')}"
            ) from None
    is_whole = {run.spec.id for run in filtered.runs} == {run.spec.id for run in whole.runs}
    return whole if is_whole else filtered


def _check_runs_are_planned(source: Source, merged: Manifest) -> None:
    manifest, planned = source.manifest, set(merged.runs["run_id"])
    runs = zip(manifest.runs["run_id"], manifest.runs["cell"], strict=True)
    unplanned = {run_id: manifest.cells[cell] for run_id, cell in runs if run_id not in planned}
    if not unplanned:
        return
    run_id, cell = next(iter(unplanned.items()))
    if cell.tuned in manifest.metadata.only:
        cause = f"--only {cell.tuned} changes which random stream each value of {cell.tuned} gets"
    else:
        cause = (
            "it was trained with other data, precision or seed indices, or by another version of "
            "gaze-harness"
        )
    raise InputError(
        f"Runs of {source} that the merged study does not have: {len(unplanned):,}. One is "
        f"{run_id} ({cell.axes['task']}, {cell.axes['encoder']}, {cell.axes['method']}): {cause}."
    )
