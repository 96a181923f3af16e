"""Selection of one record for each run among the inputs of a merge, with conflict detection."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from harness.errors import InputError
from harness.hashing import compute_checksum
from harness.merging.sources import Source
from harness.store.records import CorruptRecordError, RunRecord

SEED_PARAMS = ("seed", "model_seed", "rerun", "draw")


@dataclass(frozen=True)
class RecordSummary:
    """The fields of a record that a merge compares. Predictions are not kept in memory."""

    source: Source
    result_checksum: str
    test_score: float
    settings: str
    """The params that all seeds share, as JSON."""
    inputs: dict[str, str]
    part_versions: dict[str, int]
    machine: dict[str, Any]

    @classmethod
    def from_record(cls, record: RunRecord, source: Source) -> Self:
        result = json.dumps([record.dev_score, record.test_score, record.best_epoch])
        settings = {name: v for name, v in record.params.items() if name not in SEED_PARAMS}
        return cls(
            source,
            compute_checksum(result, record.predictions),
            record.test_score,
            json.dumps(settings, sort_keys=True),
            record.inputs,
            record.part_versions,
            record.machine,
        )


def select_records(
    sources: Sequence[Source], warn: Callable[[str], None], *, keep_first: bool
) -> dict[str, RecordSummary]:
    """Return the first valid record of each run id in `sources`.

    Raises:
        InputError: Two records of one run have different results, and `keep_first` is false.
    """
    selected: dict[str, RecordSummary] = {}
    conflicts: dict[str, RecordSummary] = {}
    for source in sources:
        with source.wrap_read_errors():
            for run_id in sorted(source.store.list_run_ids()):
                try:
                    summary = RecordSummary.from_record(source.store.read_record(run_id), source)
                except CorruptRecordError:
                    warn(f"The record of run {run_id} in {source} is corrupt, so it is skipped.")
                    continue
                if selected.setdefault(run_id, summary).result_checksum != summary.result_checksum:
                    conflicts.setdefault(run_id, summary)
    if conflicts:
        run_id, second = next(iter(conflicts.items()))
        first = selected[run_id]
        cause = _describe_differences(first.machine, second.machine) or "none recorded"
        message = (
            f"Runs with conflicting records: {len(conflicts):,}. Run {run_id} scored "
            f"{first.test_score:.2f} in {first.source} and {second.test_score:.2f} in "
            f"{second.source}, with different predictions or development scores. Differences in "
            f"hardware and software: {cause}."
        )
        if not keep_first:
            raise InputError(f"{message} Pass --keep-first to keep the earlier input's records.")
        warn(f"{message} The earlier input's records are kept.")
    return selected


def check_same_code(run_ids: Iterable[str], records: Mapping[str, RecordSummary]) -> None:
    """Raise InputError if two seeds of one setting differ in part versions or prepared data."""
    first_by_settings: dict[str, RecordSummary] = {}
    for record in (records[run_id] for run_id in run_ids if run_id in records):
        first = first_by_settings.setdefault(record.settings, record)
        versions = _describe_differences(first.part_versions, record.part_versions)
        if versions or first.inputs != record.inputs:
            roles = sorted({role for role, _ in first.inputs.items() ^ record.inputs.items()})
            cause = f"code versions: {versions}" if versions else f"data: {', '.join(roles)}"
            raise InputError(
                f"{first.source} and {record.source} trained the same settings with different "
                f"{cause}. Install one version of gaze-harness everywhere, and sweep again."
            )


def _describe_differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key} {value} against {second[key]}"
        for key, value in first.items()
        if second.get(key, value) != value
    )
