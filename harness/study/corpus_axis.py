"""Resolve `corpus: all` and `corpus: auto` for each task of a study's grids."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from harness.data.directory import DataDirectory
from harness.errors import InputError, format_suggestion
from harness.methods.registry import get_methods
from harness.registries.measures import MEASURES, parse_measure, parse_measures, split_measures
from harness.study.axes import get_axis_parsers
from harness.study.cells import Grid


class ResolvedGrids(NamedTuple):
    grids: list[Grid]
    omitted: dict[str, list[Grid]]
    """By reason, the grids that `all` and `auto` do not add."""
    reduced: dict[str, list[Grid]]
    """By reason, the grids whose `auto` pool lacks a corpus."""


def resolve_corpora(grids: Iterable[Grid], data: DataDirectory) -> ResolvedGrids:
    """Replace `all` and `auto` in `grids` by corpora of `data`. Explicit names are unchanged.

    Raises:
        InputError: A measure is neither registered nor a custom measure of any of the corpora.
    """
    resolved = ResolvedGrids([], defaultdict(list), defaultdict(list))
    for grid in grids:
        tasks_by_corpora = defaultdict(list)
        for task in grid["task"]:
            task_grid = {**grid, "task": [task]}
            names = [
                name
                for value in grid["corpus"]
                for name in _resolve_value(value, task_grid, data, resolved)
            ]
            tasks_by_corpora[tuple(dict.fromkeys(names))].append(task)
        for corpora, tasks in tasks_by_corpora.items():
            resolved.grids.append({**grid, "task": tasks, "corpus": list(corpora)})
    _check_custom_measures(resolved.grids, data)
    return resolved


def _check_custom_measures(grids: list[Grid], data: DataDirectory) -> None:
    """Raise InputError for a custom measure that none of the corpora of its grids has."""
    corpora_by_measure = defaultdict(set)
    for grid in filter(_reads_measures, grids):
        names = {name for value in grid["corpus"] for name in value.split("+")}
        for value in grid.get("measure", ()):
            for measure in set(split_measures(value)) - MEASURES.keys():
                corpora_by_measure[measure].update(names)
    for measure, names in sorted(corpora_by_measure.items()):
        custom = {other for name in names for other in data.get_corpus(name).custom_measures}
        if names and measure not in custom:
            raise InputError(
                f"'{measure}' is not a value of 'measure' for {' or '.join(sorted(names))}. "
                f"{format_suggestion(measure, {*MEASURES, *custom})} To make a column a measure, "
                "use `harness data add --measure`."
            )


def _reads_measures(grid: Grid) -> bool:
    """Return False if the methods of `grid` lack the axis `measure`, or define their own."""
    parsers = (get_axis_parsers(get_methods()[name]).get("measure") for name in grid["method"])
    return any(parser and parser.function in (parse_measure, parse_measures) for parser in parsers)


def _resolve_value(
    value: str, grid: Grid, data: DataDirectory, resolved: ResolvedGrids
) -> list[str]:
    """Return the corpora for the one task of `grid`, and record omissions in `resolved`."""
    if value not in ("all", "auto"):
        return [value]
    choose = data.choose_all_corpora if value == "all" else data.choose_scanpath_corpora
    names, omitted = choose(grid["task"][0])
    if value == "auto" and names:
        names = ["+".join(names)]
        for reason in omitted.values():
            description = f"{reason}, so `corpus: auto` leaves it out."
            resolved.reduced[description].append({**grid, "corpus": names})
    else:
        for name, reason in omitted.items():
            resolved.omitted[reason].append({**grid, "corpus": [name]})
    return names
