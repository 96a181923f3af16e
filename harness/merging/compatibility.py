"""Checks that the inputs of a merge ran one study, on the same data, at the same precision."""

import reprlib
from collections.abc import Mapping, Sequence
from itertools import combinations

from harness.analysis.metadata import Metadata
from harness.errors import InputError
from harness.merging.sources import Source

IGNORED_STUDY_KEYS = {"name", "description", "seeds", "seed_order", "tune"}
"""The keys of a study file that inputs need not share."""


def check_same_study(sources: Sequence[Source]) -> None:
    """Raise InputError, naming the key, unless `sources` differ only in `IGNORED_STUDY_KEYS`."""
    first = sources[0]
    for source in sources[1:]:
        studies = [
            {key: value for key, value in study.items() if key not in IGNORED_STUDY_KEYS}
            for study in (first.study, source.study)
        ]
        if difference := _find_difference(*studies):
            keys, *values = difference
            first_text, text = ("not set" if v is None else reprlib.repr(v) for v in values)
            raise InputError(
                f"The inputs ran different studies: '{'.'.join(keys)}' is {first_text} in {first} "
                f"and {text} in {source}. Only the seeds and --only may differ."
            )


def _find_difference(first: object, second: object) -> tuple[list[str], object, object] | None:
    """Return the key path of the first difference and both values there, or None if equal."""
    if first == second:
        return None
    if isinstance(first, list) and isinstance(second, list) and first and type(first[0]) is dict:
        first, second = dict(enumerate(first, start=1)), dict(enumerate(second, start=1))
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first | second:
            if difference := _find_difference(first.get(key), second.get(key)):
                return [str(key), *difference[0]], difference[1], difference[2]
        return None
    return [], first, second


def check_same_data(metadata: Mapping[str, Metadata], *, with_resources: bool = False) -> None:
    """Raise InputError if a data set has different checksums in two plans.

    Args:
        metadata: The metadata of each plan, by the name to use in the message.
        with_resources: Also compare encoders, vectors and WordNet. Their checksums depend on the
            cells that read them, so the plans must have the same cells.
    """
    checksums = {}
    for title, entry in metadata.items():
        checksums[title] = {f"task {name}": task.checksum for name, task in entry.tasks.items()}
        checksums[title] |= {f"corpus {name}": c.checksum for name, c in entry.corpora.items()}
        if with_resources:
            checksums[title] |= {f"resource {name}": r[1] for name, r in entry.resources.items()}
    for (first_title, first), (second_title, second) in combinations(checksums.items(), 2):
        for name in sorted(first.keys() & second.keys()):
            if first[name] != second[name]:
                raise InputError(
                    f"The data differs: the {name} has the checksum {first[name][:12]} in "
                    f"{first_title} and {second[name][:12]} in {second_title}. Use the same files "
                    "and the same version of gaze-harness everywhere."
                )


def select_precision(sources: Sequence[Source]) -> str | None:
    """Return the default precision of the fine-tunes of `sources`, or None if there are none.

    Raises:
        InputError: The defaults differ, and the study does not set `precision` itself.
    """
    precisions: dict[str, Source] = {}
    for source in sources:
        has_fine_tunes = any(cell.axes["encoder"] != "bilstm" for cell in source.manifest.cells)
        if has_fine_tunes and (precision := source.store.read_precision()):
            precisions.setdefault(precision, source)
    if len(precisions) > 1 and "precision" not in sources[0].manifest.axes:
        used = " and in ".join(f"{name} in {source}" for name, source in precisions.items())
        raise InputError(
            f"The precision differs: fine-tunes ran in {used}. Give every machine one value, as "
            f"in --set precision={next(iter(precisions))}. Runs that already have it are reused."
        )
    return next(iter(precisions), None)
