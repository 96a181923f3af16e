"""The contrasts of a design, and their families for multiple testing correction."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from harness.analysis.comparisons import BASELINE, PRIMARY, Contrast
from harness.analysis.effects import DIFFERENCES, find_matched_sets
from harness.analysis.margins import compute_mean_margin
from harness.data.directory import DataDirectory
from harness.data.tasks.glue import GLUE
from harness.errors import InputError
from harness.study.cells import Cell, build_cell
from harness.study.design import CellPair, Design
from harness.study.schema import StudyFile

Group = tuple[CellPair, ...]
"""One pair, or the pairs of an average over tasks."""


def plan_contrasts(
    study: StudyFile, data: DataDirectory, full: Design, filtered: Design
) -> list[Contrast]:
    """Return the contrasts between the cells of `filtered`, indexed in its order.

    Family sizes come from the `full` design, so that `--only` cannot make a result significant.
    Raises InputError if an entry of `study.primary` matches nothing.
    """
    if study.primary:
        _check_primary(study, full)

    def get_family(group: Group) -> str:
        arm, _, against = group[0]
        if len(group) > 1:
            return f"average of {len(group)} tasks, {arm.encoder.title}, against {against}"
        if any(_matches_selector(selector, group[0]) for selector in study.primary):
            return PRIMARY
        if group[0].is_synthetic:
            return f"{arm.task}, {arm.encoder.title}, k={arm.k}, synthetic, against {against}"
        return f"{arm.task}, {arm.encoder.title}, k={arm.k}, against {against}"

    groups = [*((pair,) for pair in full.pairs), *_group_glue_averages(full)]
    filtered_pairs, sizes = set(filtered.pairs), Counter({PRIMARY: len(study.primary_effects)})
    for group in groups:
        # Narrowing an arm's choices by hand counts as one test per choice.
        pair = group[0]
        narrowed = pair in filtered_pairs and any(
            filtered.values[c] != full.values[c] for c in pair[:2]
        )
        sizes[get_family(group)] += full.count_choices(pair) if narrowed else 1

    indices = {cell: index for index, cell in enumerate(filtered.values)}
    arms_missing_controls = {
        p.arm for p in full.pairs if p.reference.control and p not in filtered_pairs
    }

    def build_contrast(group: Group) -> Contrast:
        arm, reference, against = group[0]
        margins = [study.margins.get(data.get_task(pair.arm.task).metric) for pair in group]
        baselines = [indices[pair.arm.baseline] for pair in group]
        return Contrast(
            arms=[indices[pair.arm] for pair in group],
            references=[indices[pair.reference] for pair in group],
            against=against,
            is_control=bool(reference.control),
            choices=filtered.count_choices(group[0]),
            margin=compute_mean_margin(margins),
            family=get_family(group),
            family_size=sizes[get_family(group)],
            like_cells=f"{baselines} {arm.method.name} {against}",
            controls_left_out=any(pair.arm in arms_missing_controls for pair in group),
            is_synthetic=group[0].is_synthetic,
        )

    return [build_contrast(group) for group in groups if filtered_pairs.issuperset(group)]


def drop_unmatched_primary(study: StudyFile, full: Design) -> StudyFile:
    """Return `study` without the entries of `primary` that select no contrast of `full`."""
    entries = [entry for entry in study.primary if _has_match(entry, full)]
    return study.model_copy(update={"primary": entries})


def _has_match(selector: Mapping[str, list[Any]], full: Design) -> bool:
    return "effect" in selector or any(_matches_selector(selector, pair) for pair in full.pairs)


def _check_primary(study: StudyFile, full: Design) -> None:
    references = "; ".join(dict.fromkeys(pair.against for pair in full.pairs))
    for number, selector in enumerate(study.primary, start=1):
        if not _has_match(selector, full):
            hint = f" 'against' may be: {references}." if references else ""
            raise InputError(
                f"Entry {number} of 'primary' matches no contrast of the study as it is being run. "
                f"Correct its values, or use --only instead of --set.{hint}"
            )
    arms = [
        pair.arm.axes for pair in full.pairs if pair.against == BASELINE and not pair.is_synthetic
    ]
    gaze = pd.DataFrame(arms, columns=study.named_axes, dtype=object).dropna(subset="signal")
    for name in study.primary_effects:
        if not find_matched_sets(gaze, study.named_axes, name):
            axis, get_signs = DIFFERENCES[name]
            raise InputError(
                f"The primary effect '{name}' compares the {axis}s {', '.join(get_signs())}, "
                "and the study as it is being run has no two such arms that are otherwise alike. "
                "Add them, or use --only instead of --set."
            )


def _group_glue_averages(design: Design) -> Iterator[Group]:
    """Yield the pairs that differ only in GLUE task, for each task set that some arm has."""
    by_methods = defaultdict(list)
    for pair in (pair for pair in design.pairs if pair.arm.task in GLUE and not pair.is_synthetic):
        context = pair.arm.encoder.title, pair.arm.k
        methods = pair.arm.method, pair.reference.method
        by_methods[context, pair.against, design.count_choices(pair), methods].append(pair)
    equivalent: dict[tuple[Any, ...], dict[str, CellPair]] = defaultdict(dict)
    for key, pairs in by_methods.items():
        # Training settings may differ by task, as rates do, unless a task is run under several.
        is_ambiguous = len({pair.arm.task for pair in pairs}) < len(pairs)
        for pair in pairs:
            equivalent[*key, is_ambiguous and _get_non_default_settings(pair.arm)][
                pair.arm.task
            ] = pair
    task_sets: dict[Any, dict[frozenset[str], None]] = defaultdict(dict)
    for (context, *_), by_task in equivalent.items():
        task_sets[context][frozenset(by_task)] = None
    for (context, *_), by_task in equivalent.items():
        for tasks in task_sets[context]:
            if len(tasks) > 1 and tasks <= by_task.keys():
                yield tuple(by_task[task] for task in GLUE if task in tasks)


def _get_non_default_settings(cell: Cell) -> frozenset[tuple[str, Any]]:
    default = build_cell(
        {"task": cell.task, "k": cell.k, "encoder": cell.encoder.title, "method": "none"}
    )
    return frozenset(cell.baseline.axes.items() - default.axes.items())


def _matches_selector(selector: Mapping[str, list[Any]], pair: CellPair) -> bool:
    against = selector.get("against", [pair.against])
    if "effect" in selector or pair.against not in against:
        return False
    if pair.reference.is_synthetic and "against" not in selector:
        return False
    return pair.arm.is_selected_by(selector)
