"""Study loader: file validation, and the `--quick`, `--set` and `--only` options."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, get_args

import yaml
from pydantic import ValidationError

from harness import search_spaces
from harness.analysis.multiple_testing import MIN_SEEDS
from harness.errors import InputError, format_suggestion
from harness.study.axes import get_all_axis_parsers, parse_values
from harness.study.list_commas import check_list_commas
from harness.study.mapping_document import MappingDocument
from harness.study.schema import (
    Allocation,
    Quick,
    Range,
    StudyFile,
    Tune,
    Versus,
    Winner,
    parse_seeds,
)
from harness.study.unused_axes import describe_unused_axis, get_methods_with_axis, get_used_axes
from harness.study.yaml_loader import Document, Location

BUNDLED_STUDIES = {path.stem: path for path in Path(search_spaces.__file__).parent.glob("*.yaml")}
QUICK_EXAMPLES = 200
Options = str | Sequence[str] | Mapping[str, Any]
"""One or more `AXIS=V1,V2` strings, or a mapping of axis to a value or a list of values."""
StudyDocument = Document | MappingDocument


class _Option(NamedTuple):
    axis: str
    values: list[str]
    text: str
    """The option in command-line syntax, for messages and the manifest."""


@dataclass(frozen=True)
class LoadedStudy:
    study: StudyFile
    """With `--quick` and `--set` applied."""
    only: dict[str, list[Any]]
    path: Path
    replaced: Sequence[str] = ()
    """The `--set` options."""

    @property
    def is_bundled(self) -> bool:
        return self.path in BUNDLED_STUDIES.values()

    def to_yaml(self) -> str:
        """Return a study file that plans the same runs, given the same `--only`."""
        study = self.study
        content = study.model_dump(exclude={"quick"}, exclude_none=True)
        if study.allocation == "whole":
            del content["allocation"]
        # --quick and --set can leave axes unused, which a study file must not have.
        used = get_used_axes(study.grids, study.defaults)
        content["defaults"] = _select_axes(content["defaults"], used)
        content["grids"] = [
            _select_axes(grid, get_used_axes([grid], study.defaults)) for grid in content["grids"]
        ]
        if study.tune:
            ranges = _select_axes(content["tune"]["ranges"], used)
            content["tune"] = content["tune"] | {"ranges": ranges} if ranges else {}
        content = {key: value for key, value in content.items() if value not in ([], {}, "")}
        return dump_study(content, self.only)


def dump_study(content: dict[str, Any], only: Mapping[str, Sequence[Any]]) -> str:
    """Return the study `content` as YAML, with the `--only` options `only` as comments."""
    filters = "".join(f"# --only {a}={','.join(map(str, v))}\n" for a, v in only.items())
    return filters + yaml.safe_dump(
        content, sort_keys=False, default_flow_style=None, allow_unicode=True, width=60
    )


def _select_axes(values: dict[str, Any], axes: set[str]) -> dict[str, Any]:
    return {axis: value for axis, value in values.items() if axis in axes}


def load_study(
    source: str | Path | Mapping[str, Any],
    *,
    quick: bool = False,
    replace: Options = (),
    only: Options = (),
) -> LoadedStudy:
    """Read and validate a study, and apply the options to it.

    Args:
        source: The name of a bundled study, the path of a study file, or such a file's content.
        quick: Use the study's small version, as `--quick` does.
        replace: The `--set` options, which replace axes in every grid.
        only: The `--only` options, which filter the cells.

    Raises:
        InputError: The study is missing or invalid, or an option is invalid or has no effect.
    """
    document = _open_document(source)
    study, path = _validate_document(document), document.path
    if quick:
        study = _apply_quick(study)
    overrides = _split_options("--set", replace)
    for option in overrides:
        study = _apply_option(study, option)
    _check_options_are_used(study, overrides)
    filters: dict[str, list[Any]] = {}
    for option in _split_options("--only", only):
        if option.axis in ("seed", "seeds"):
            raise InputError(f"--only {option.text}: seeds cannot be filtered. Use --set seeds=N.")
        filters.setdefault(option.axis, []).extend(_parse_option_values("--only", option))
    if fixed := {*filters, *(option.axis for option in overrides)} & set(study.searched_axes):
        raise InputError(
            f"{path}: its 'winners' fix '{min(fixed)}' for each cell. Change it there."
        )
    return LoadedStudy(study, filters, path, tuple(option.text for option in overrides))


def _open_document(source: str | Path | Mapping[str, Any]) -> StudyDocument:
    if isinstance(source, Mapping):
        return MappingDocument(source)
    path = BUNDLED_STUDIES.get(str(source), Path(source))
    if not path.is_file():
        raise InputError(
            f"There is no study file or shipped study '{path}'. "
            f"{format_suggestion(str(path), BUNDLED_STUDIES)}"
        )
    return Document(path, check_list=check_list_commas)


def _validate_document(document: StudyDocument) -> StudyFile:
    try:
        study = StudyFile.model_validate({"name": document.path.stem} | document.content)
    except ValidationError as errors:
        # A mistyped key also makes the right one missing, and the typo is the better message.
        error = min(errors.errors(), key=lambda details: details["type"] != "extra_forbidden")
        location, cause = error["loc"], error.get("ctx", {}).get("error")
        key = next(str(part) for part in reversed(location) if isinstance(part, str))
        if error["type"] == "extra_forbidden":
            owners: dict[Any, Any] = {
                "quick": Quick,
                "versus": Versus,
                "winners": Winner,
                "tune": Range if len(location) > 2 else Tune,
            }
            valid = (owners[location[0]] if len(location) > 1 else StudyFile).model_fields
            message = f"'{key}' is not a key here. {format_suggestion(key, valid)}"
            if len(location) == 1 and key in get_all_axis_parsers():
                message = f"'{key}' is an axis. Put it in a grid, or under 'defaults'."
        elif error["type"] == "missing":
            message = f"'{key}' is missing. Add it."
        elif error["type"] == "list_type":
            message = f"'{key}' takes a list. In a file, start each entry with '- '."
        else:
            message = str(cause) if cause else f"'{key}': {error['msg']}."
        raise document.build_error((*location, getattr(cause, "axis", "")), message) from None

    for location, grids in (
        (("grids",), study.grids),
        (("quick", "grids"), study.quick.grids or []),
    ):
        for index, grid in enumerate(grids):
            _check_grid(document, (*location, index), grid, study.defaults)
    _check_axes_are_used(document, study)
    return study


def _check_grid(
    document: StudyDocument,
    location: tuple[str | int, ...],
    grid: dict[str, list[Any]],
    defaults: dict[str, list[Any]],
) -> None:
    for axis in ("task", "method"):
        if axis not in defaults | grid:
            raise document.build_error(location, f"this grid has no '{axis}'. Add one.")
    used = get_used_axes([grid], defaults)
    for axis in grid:
        if axis not in used and (methods := get_methods_with_axis(axis)):
            raise document.build_error(
                (*location, axis),
                f"no method of this grid has '{axis}'. Remove it, or add {' or '.join(methods)}.",
            )


def _check_axes_are_used(document: StudyDocument, study: StudyFile) -> None:
    """Reject an axis that affects no cell of the study, with or without `--quick`."""

    def check_axes(location: Location, axes: Iterable[str], grids: list[dict[str, Any]]) -> None:
        used = get_used_axes(grids, study.defaults)
        for axis in axes:
            if axis not in used:
                raise document.build_error((*location, axis), describe_unused_axis(axis))

    quick_grids = [grid | study.quick.set for grid in study.quick.grids or study.grids]
    all_grids = [*study.grids, *quick_grids]
    check_axes(("defaults",), study.defaults, all_grids)
    check_axes(("quick", "set"), study.quick.set, quick_grids)
    check_axes(("tune", "ranges"), study.tune.ranges if study.tune else (), all_grids)
    for location, grids in (("grids",), study.grids), (("quick", "grids"), study.quick.grids or []):
        for index, grid in enumerate(grids):
            for axis in grid.keys() - get_used_axes([grid], study.defaults):
                # Grids that share a value, as with a YAML merge key, need only one cell to use it.
                sharing = [other for other in all_grids if other.get(axis) == grid[axis]]
                check_axes((*location, index), [axis], sharing)


def _check_options_are_used(study: StudyFile, options: Sequence[_Option]) -> None:
    """Reject a `--set` option that no cell has, or that a later option overrides."""
    used = get_used_axes(study.grids, study.defaults)
    seen: dict[str, str] = {}
    for axis, _, text in options:
        if axis in get_all_axis_parsers() and axis not in used:
            raise InputError(f"--set {text}: {describe_unused_axis(axis)}")
        earlier = seen.setdefault("seeds" if axis == "seed" else axis, text)
        if earlier != text:
            raise InputError(
                f"--set {earlier} affects no cell, because --set {text} overrides it. Give all "
                f"values of '{axis}' in one option."
            )


def _apply_quick(study: StudyFile) -> StudyFile:
    def shrink_grid(grid: dict[str, list[Any]]) -> dict[str, list[Any]]:
        if study.quick.set or study.quick.grids:
            return grid | study.quick.set
        given = {axis: (study.defaults | grid).get(axis, []) for axis in ("k", "dev_size")}
        return grid | {
            axis: [min([QUICK_EXAMPLES, *(size for size in sizes if size != "full")])]
            for axis, sizes in given.items()
        }

    return study.model_copy(
        update={
            "name": f"{study.name}-quick",
            "description": f"A small trial of the study {study.name}, not meant for publication.",
            "seeds": study.quick.seeds or study.seeds[:MIN_SEEDS],
            "primary": study.primary if study.quick.primary is None else study.quick.primary,
            "grids": [shrink_grid(grid) for grid in study.quick.grids or study.grids],
        }
    )


def _apply_option(study: StudyFile, option: _Option) -> StudyFile:
    axis, values, text = option
    if axis in ("seed", "seeds"):
        is_count = axis == "seeds" and len(values) == 1
        try:
            seeds = parse_seeds(values[0] if is_count else values)
        except ValueError as error:
            raise InputError(f"--set {text}: {error}") from None
        seed_order = study.seed_order or study.seeds
        return study.model_copy(update={"seeds": seeds, "seed_order": seed_order})
    if axis in ("model_seed", "simulation"):
        if len(values) != 1 or not values[0].isdecimal():
            raise InputError(f"--set {text}: '{axis}' takes one non-negative integer.")
        return study.model_copy(update={axis: int(values[0])})
    if axis == "allocation":
        if len(values) != 1 or values[0] not in get_args(Allocation):
            raise InputError(f"--set {text}: 'allocation' takes 'whole' or 'staged'.")
        return study.model_copy(update={axis: values[0]})
    override = {axis: _parse_option_values("--set", option)}
    return study.model_copy(update={"grids": [grid | override for grid in study.grids]})


def parse_option(flag: str, option: str) -> tuple[str, list[Any]]:
    """Return the axis and values of an `AXIS=V1,V2` `option`. An InputError names `flag`."""
    parsed = _split_option(flag, option)
    return parsed.axis, _parse_option_values(flag, parsed)


def _split_options(flag: str, options: Options) -> list[_Option]:
    if not isinstance(options, Mapping):
        texts = [options] if isinstance(options, str) else options
        return [_split_option(flag, text) for text in texts]
    parsed = []
    for key, given in options.items():
        axis = key.rstrip("_")  # `lambda_`, as `lambda` is a Python keyword
        if isinstance(given, str) or not isinstance(given, Iterable):
            parsed.append(_split_option(flag, f"{axis}={given}"))
        else:
            axis = "seed" if axis == "seeds" else axis  # a list of one seed is not a seed count
            values = [str(value) for value in given]
            parsed.append(_Option(axis.strip().lower(), values, f"{axis}={', '.join(values)}"))
    return parsed


def _split_option(flag: str, text: str) -> _Option:
    axis, separator, value_text = text.partition("=")
    if not separator:
        raise InputError(f"{flag} {text}: write it as AXIS=V1,V2, such as k=200,1000.")
    axis, values = axis.strip().lower(), value_text.strip(" []").split(",")
    has_space = [left[-1:].isspace() or right[:1].isspace() for left, right in pairwise(values)]
    try:
        check_list_commas(axis, [value.strip() for value in values], has_space)
    except ValueError as error:
        raise InputError(f"{flag} {text}: {error} Quote an option that has spaces.") from None
    return _Option(axis, values, text)


def _parse_option_values(flag: str, option: _Option) -> list[Any]:
    try:
        return parse_values(option.axis, option.values)
    except ValueError as error:
        raise InputError(f"{flag} {option.text}: {error}") from None
