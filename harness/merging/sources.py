"""The inputs of a merge, which are only read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from harness.errors import InputError, format_error_cause
from harness.store.filesystem import FileSystem
from harness.store.manifest import Manifest
from harness.store.output import Output
from harness.store.store import Store


@dataclass(frozen=True)
class Source:
    """An output with its store, which for a bucket is the working copy."""

    output: Output
    store: Store

    def __str__(self) -> str:
        return str(self.output)

    @cached_property
    def manifest(self) -> Manifest:
        """The latest plan."""
        return self.store.read_manifest()

    @cached_property
    def study(self) -> dict[str, Any]:
        """The content of that plan's study file."""
        return yaml.safe_load(self.manifest.metadata.study_file) or {}

    @property
    def local_files(self) -> FileSystem:
        """The files of `store`."""
        return FileSystem(self.output.directory) / "store"

    @contextmanager
    def wrap_read_errors(self) -> Iterator[None]:
        """Convert OSError to an InputError that names this source."""
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot read {self} ({format_error_cause(error)}).") from None


def open_sources(outs: Sequence[str | Path], target: Output) -> list[Source]:
    """Open each distinct output of `outs`.

    Raises:
        InputError: `outs` is empty, one holds no sweep, or writing `target` would change one.
    """
    if not outs:
        raise InputError("Name at least one output to merge.")
    sources = []
    for output in {str(output): output for output in map(Output, outs)}.values():
        if str(target) == str(output) or Path(str(target)).is_relative_to(f"{output}/store"):
            raise InputError(
                f"--out {target} would change the input {output}. Use another --out, or leave "
                "that input out: runs that --out already holds are always merged."
            )
        source = Source(output, output.open_store())
        with source.wrap_read_errors():
            sources.append(Source(output, source.store.select_plan()))
    return sources
