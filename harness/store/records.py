"""Run records: one Parquet file per run, with test predictions and JSON metadata."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from harness.analysis.metadata import select_fields
from harness.hashing import compute_checksum


class CorruptRecordError(Exception):
    """A record cannot be parsed, or does not match its checksum."""


@dataclass(frozen=True, kw_only=True)
class TrainingSummary:
    """What a run and a tuning trial have in common. Field names are stored keys."""

    params: dict[str, Any]
    curve: list[dict[str, Any]]
    """A row for each validation. A loss that is not finite is stored as None."""
    dev_score: float
    best_epoch: float
    started: float
    """A Unix time."""
    seconds: float

    def get_final_metrics(self) -> dict[str, float | None]:
        return {"dev_score": self.dev_score, "seconds": self.seconds, "best_epoch": self.best_epoch}


@dataclass(frozen=True, kw_only=True)
class RunRecord(TrainingSummary):
    run_id: str
    inputs: dict[str, str]
    """The checksum of each input, by role."""
    machine: dict[str, Any]
    test_score: float
    degenerate: bool
    diagnostics: dict[str, float]
    predictions: np.ndarray
    resumed_at: float | None = None
    """The epoch of the checkpoint that it resumed from."""
    part_versions: dict[str, int] = field(default_factory=dict)

    def get_final_metrics(self) -> dict[str, float | None]:
        return {**self.diagnostics, **super().get_final_metrics(), "test_score": self.test_score}

    def to_dict(self) -> dict[str, Any]:
        """Return every field but `predictions`, as JSON values."""
        fields = {key: value for key, value in vars(self).items() if key != "predictions"}
        return _replace_non_finite(fields)

    def to_bytes(self) -> bytes:
        fields_json = json.dumps(self.to_dict(), allow_nan=False)
        metadata = {
            "record": fields_json,
            "checksum": compute_checksum(fields_json, self.predictions),
        }
        return serialize_parquet(pa.table({"prediction": self.predictions}, metadata=metadata))

    @classmethod
    def from_bytes(cls, content: bytes) -> "RunRecord":
        """Parse the Parquet file `content`. Raise CorruptRecordError if it fails validation."""
        try:
            table = deserialize_parquet(content)
            metadata = table.schema.metadata
            fields_json, predictions = metadata[b"record"].decode(), table["prediction"].to_numpy()
            if metadata[b"checksum"].decode() == compute_checksum(fields_json, predictions):
                return cls(**select_fields(cls, json.loads(fields_json)), predictions=predictions)
        except (pa.ArrowException, OSError, LookupError, TypeError, ValueError) as error:
            raise CorruptRecordError from error
        raise CorruptRecordError


def serialize_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    parquet.write_table(table, sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def deserialize_parquet(content: bytes) -> pa.Table:
    return parquet.ParquetFile(pa.BufferReader(content)).read(use_threads=False)


def _replace_non_finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so a loss that diverged is stored as null."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
