"""The manifest: a plan as stored data, which is all that a report needs besides the records."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from harness.analysis.comparisons import Contrast
from harness.analysis.metadata import Metadata, select_fields
from harness.hashing import compute_checksum


@dataclass(frozen=True)
class StoredCell:
    axes: Mapping[str, Any]
    tuned: str | None
    """The axis that is chosen on development data."""
    choices: Sequence[Any]
    """That axis's value in each run of a seed."""
    baseline: int
    """The index of its baseline cell."""
    view: Mapping[str, Any] | None
    """Summary statistics of the gaze data that the cell reads."""


@dataclass(frozen=True)
class StoredPlan:
    """A plan that was swept into an output, and whose report can be rebuilt."""

    id: str
    study: str
    run_count: int
    seed_count: int
    only: Mapping[str, Sequence[Any]]
    """The values of `--only`, by axis."""
    replaced: Sequence[str]
    """The `--set` options."""

    def __str__(self) -> str:
        parts = [f"{self.study}: {self.run_count:,} runs", f"seeds={self.seed_count}"]
        for axis, values in self.only.items():
            parts.append(f"--only {axis}={','.join(map(str, values))}")
        parts += [f"--set {option}" for option in self.replaced]
        return f"{self.id} ({', '.join(parts)})"


@dataclass(frozen=True)
class Manifest:
    metadata: Metadata
    axes: list[str]
    cells: Sequence[StoredCell]
    runs: Mapping[str, Sequence[Any]]
    """The columns `run_id`, `cell`, `choice`, `seed`, `rerun` and `draw`."""
    contrasts: Sequence[Contrast]
    stored_content: Mapping[str, Any] | None = field(default=None, repr=False)
    """The parsed JSON, so that a new field with a default does not change its plan id."""

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        return cls(
            Metadata.from_dict(content["about"]),
            content["axes"],
            [StoredCell(**select_fields(StoredCell, cell)) for cell in content["cells"]],
            content["runs"],
            [Contrast(**select_fields(Contrast, entry)) for entry in content["contrasts"]],
            content,
        )

    def to_dict(self) -> Mapping[str, Any]:
        return self.stored_content or {
            "about": self.metadata.to_dict(),
            "axes": self.axes,
            "cells": list(map(vars, self.cells)),
            "runs": self.runs,
            "contrasts": list(map(vars, self.contrasts)),
        }

    def summarize(self) -> StoredPlan:
        """Return the plan's summary. Its id hashes all but the package versions and the budget."""
        # JSON turns keys into strings, which sort differently; the id must not change once stored.
        content = json.loads(json.dumps(self.to_dict()))
        del content["about"]["versions"]
        content["about"].pop("budget_hours", None)
        metadata = self.metadata
        return StoredPlan(
            id=compute_checksum(content)[:12],
            study=metadata.name,
            run_count=len(set(self.runs["run_id"])),
            seed_count=len(metadata.seeds),
            only=metadata.only,
            replaced=metadata.replaced,
        )
