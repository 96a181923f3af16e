"""The check that the inputs of a merge have the same generators, predictors and so on."""

from collections.abc import Sequence

from safetensors import SafetensorError, deserialize

from harness.errors import InputError
from harness.merging.sources import Source
from harness.store.store import get_prerequisite_path
from harness.training.prerequisite import PREREQUISITE_TITLES


def check_same_prerequisites(sources: Sequence[Source]) -> None:
    """Raise InputError if two of `sources` store different results for one prerequisite."""
    first_sources: dict[str, Source] = {}
    for source in sources:
        with source.wrap_read_errors():
            for kind, checksum in source.store.list_prerequisites():
                path = get_prerequisite_path(kind, checksum)
                first = first_sources.setdefault(path, source)
                if first is source or _read_tensors(first, path) == _read_tensors(source, path):
                    continue
                raise InputError(
                    f"{first} and {source} have different values for the "
                    f"{PREREQUISITE_TITLES[kind]} {checksum[:12]}, as different hardware gives. To "
                    "merge them, pass --keep-first: each run keeps its result, and later runs use "
                    "the first input's."
                )


def _read_tensors(source: Source, path: str) -> object:
    """Return the tensors of the store's file `path` by name, or its bytes if it is corrupt."""
    content = source.local_files.read(path)
    try:
        return dict(deserialize(content))
    except SafetensorError:
        return content
