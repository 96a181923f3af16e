"""The result store: the authoritative files of an output, in open formats, written atomically."""

import copy
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from harness.analysis.metrics import GoldLabels
from harness.data.tasks.task import Task
from harness.errors import InputError
from harness.store.filesystem import FileSystem
from harness.store.manifest import Manifest, StoredPlan
from harness.store.records import RunRecord, deserialize_parquet, serialize_parquet
from harness.training.prerequisite import PREREQUISITE_TITLES

FORMAT = 1
CONTENTS = (
    "format.json",
    "tasks",
    *(f"{kind}s" for kind in PREREQUISITE_TITLES),
    "runs",
    "failures",
    "precision.json",
    "plans",
    "manifest.json",
)


class Store:
    def __init__(self, location: str | Path, title: str | None = None) -> None:
        """Open the store under `location`. Raise InputError if its format is newer than `FORMAT`.

        `title` names the output in messages, where `location` is only a working copy.
        """
        self._files, self._title = FileSystem(location) / "store", title or str(location)
        self._manifest: Manifest | None = None
        stored_format = self._read_field("format.json", "format", int) or FORMAT
        if stored_format > FORMAT:
            raise InputError(
                f"{self._title} is in store format {stored_format}, and this version reads up to "
                f"{FORMAT}. Upgrade gaze-harness, or use another --out."
            )

    def create(self) -> None:
        self._write_json("format.json", {"format": FORMAT})

    def write_manifest(self, manifest: Manifest) -> None:
        """Make `manifest` the latest plan. The plan that it replaces is archived in `plans/`."""
        latest = self._read_plan("manifest.json")
        if latest and latest.id != manifest.summarize().id:
            self.archive_manifest(self._read_manifest_file("manifest.json"))
        self._write_json("manifest.json", manifest.to_dict())

    def archive_manifest(self, manifest: Manifest) -> None:
        """Add `manifest` to `plans/`, unless its plan is already there."""
        archived, plan_id = self._list_archived_plans(), manifest.summarize().id
        if plan_id not in archived:
            self._write_json(f"plans/{len(archived) + 1:04}-{plan_id}.json", manifest.to_dict())

    def list_plans(self) -> list[StoredPlan]:
        """Return each distinct plan whose manifest is readable, the latest last."""
        return [plan for plan, _ in self._read_plans().values()]

    def read_manifests(self) -> list[Manifest]:
        """Return the manifest of each plan of `list_plans`."""
        return [self._read_manifest_file(name) for _, name in self._read_plans().values()]

    def select_plan(self, id_prefix: str | None = None) -> "Store":
        """Return a view of this store whose `read_manifest()` is fixed, even if a sweep starts.

        Args:
            id_prefix: A prefix of the plan's id. The default is the latest plan.

        Raises:
            InputError: The prefix matches no plan, or several.
        """
        selected = copy.copy(self)
        if id_prefix is None:
            selected._manifest = self.read_manifest()
        else:
            selected._manifest = self._read_manifest_file(self._find_plan_file(id_prefix))
        return selected

    def _find_plan_file(self, id_prefix: str) -> str:
        plans = self._read_plans()
        names = [name for plan, name in plans.values() if plan.id.startswith(id_prefix)]
        if len(names) != 1:
            raise InputError(
                f"{len(names)} plans in {self._title} have an id that starts with '{id_prefix}'. "
                "`harness report OUT --list` lists them."
            )
        return names[0]

    def _list_archived_plans(self) -> dict[str, str]:
        """Return the file name of each archived plan by plan id, oldest first."""
        stems = sorted(self._files.list_stems("plans", ".json"))
        return {stem.partition("-")[2]: f"plans/{stem}.json" for stem in stems}

    def _read_plans(self) -> dict[str, tuple[StoredPlan, str]]:
        plans: dict[str, tuple[StoredPlan, str]] = {}
        for name in (*self._list_archived_plans().values(), "manifest.json"):
            if plan := self._read_plan(name):
                plans.pop(plan.id, None)  # a plan that was swept again moves to the end
                plans[plan.id] = plan, name
        return plans

    def _read_plan(self, name: str) -> StoredPlan | None:
        """Return None if the manifest is missing or corrupt."""
        try:
            return Manifest.from_dict(self._read_json(name)).summarize()
        except (FileNotFoundError, InputError, LookupError, TypeError):
            return None

    def has_manifest(self) -> bool:
        return self._files.exists("manifest.json")

    def read_manifest(self) -> Manifest:
        """Return the selected plan's manifest. Raise InputError if it is missing or corrupt."""
        if self._manifest:
            return self._manifest
        if not self.has_manifest():
            raise InputError(f"{self._title} holds no sweep. Pass a sweep's --out directory.")
        return self._read_manifest_file("manifest.json")

    def _read_manifest_file(self, name: str) -> Manifest:
        try:
            return Manifest.from_dict(self._read_json(name))
        except (LookupError, TypeError):
            raise self._build_corruption_error(name) from None

    def write_precision(self, precision: str) -> None:
        self._write_json("precision.json", {"fine_tuning": precision})

    def read_precision(self) -> Any:
        """Return the default precision of this store's fine-tuning runs, or None."""
        if precision := self._read_field("precision.json", "fine_tuning", str):
            return precision
        with suppress(InputError):  # version 0.1.0 wrote it only in the manifest's cells
            cells = (cell.axes for cell in self.read_manifest().cells)
            used = {axes["precision"] for axes in cells if axes["encoder"] != "bilstm"}
            return used.pop() if len(used) == 1 else None
        return None

    def write_test_labels(self, task: Task) -> None:
        test = task.test
        columns = {"label": test.gold.labels, "start": test.gold.starts, "unit": test.gold.units}
        if test.details is not None:
            columns["detail"] = test.details
        table = pa.table(columns, metadata={"labels": json.dumps(list(task.label_names))})
        self._files.write(f"tasks/{task.checksum}.parquet", serialize_parquet(table))

    def read_test_labels(self, task_checksum: str) -> GoldLabels:
        table = self._read_task_table(task_checksum)
        return GoldLabels(*(table[name].to_numpy() for name in ("label", "start", "unit")))

    def read_item_names(self, task_checksum: str) -> np.ndarray:
        """Return each test item's fine-grained label if there is one, or else its label name."""
        table = self._read_task_table(task_checksum)
        if "detail" in table.column_names:
            return np.array(table["detail"].to_pylist())
        return np.array(json.loads(table.schema.metadata[b"labels"]))[table["label"].to_numpy()]

    def _read_task_table(self, task_checksum: str) -> pa.Table:
        name = f"tasks/{task_checksum}.parquet"
        try:
            return deserialize_parquet(self._files.read(name))
        except (pa.ArrowException, OSError):
            raise self._build_corruption_error(name) from None

    def list_run_ids(self) -> set[str]:
        return self._files.list_stems("runs", ".parquet")

    def write_record(self, record: RunRecord) -> None:
        self._files.write(get_record_path(record.run_id), record.to_bytes())

    def read_record(self, run_id: str) -> RunRecord:
        """Return the record of `run_id`, or raise CorruptRecordError."""
        return RunRecord.from_bytes(self._files.read(get_record_path(run_id)))

    def list_prerequisites(self) -> list[tuple[str, str]]:
        """Return the kind and the truncated job checksum of each stored prerequisite."""
        return [
            (kind, checksum)
            for kind in PREREQUISITE_TITLES
            for checksum in sorted(self._files.list_stems(f"{kind}s", ".safetensors"))
        ]

    def get_prerequisite_file(self, kind: str, job_checksum: str) -> Path:
        """Return the path of a prerequisite's result. The store must be in a local directory."""
        return Path(self._files.get_path(get_prerequisite_path(kind, job_checksum)))

    def write_failure(self, run_id: str, error: str) -> None:
        self._write_json(get_failure_path(run_id), {"run_id": run_id, "error": error})

    def read_failures(self) -> dict[str, str]:
        """Return the last error, by run id, of each run that has failed and has no record."""
        failed, errors = self._files.list_stems("failures", ".json"), {}
        if failed:  # listing the records is slow in a bucket
            failed -= self.list_run_ids()
        for run_id in failed:
            with suppress(InputError):  # a run with a corrupt failure file counts as missing
                if error := self._read_field(get_failure_path(run_id), "error", str):
                    errors[run_id] = error
        return errors

    def _read_field(self, name: str, key: str, value_type: type) -> Any:
        """Return `key` of the JSON file `name`, or None if the file does not exist."""
        try:
            content = self._read_json(name)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not (isinstance(content, dict) and isinstance(content.get(key), value_type)):
            raise self._build_corruption_error(name)
        return content[key]

    def _read_json(self, name: str) -> Any:
        try:
            return json.loads(self._files.read(name))
        except ValueError:
            raise self._build_corruption_error(name) from None

    def _build_corruption_error(self, name: str) -> InputError:
        return InputError(
            f"{self._title}/store/{name} is corrupt. Delete it and run the sweep again: "
            "finished runs are kept."
        )

    def _write_json(self, name: str, content: Any) -> None:
        self._files.write(name, json.dumps(content).encode())


def get_record_path(run_id: str) -> str:
    return f"runs/{run_id}.parquet"


def get_prerequisite_path(kind: str, job_checksum: str) -> str:
    return f"{kind}s/{job_checksum[:32]}.safetensors"


def get_prerequisite_id(kind: str, job_checksum: str) -> str:
    """Return the name of a job's checkpoint and input. `job_checksum` names its result."""
    return f"{kind}-{job_checksum[:32]}"


def get_failure_path(run_id: str) -> str:
    return f"failures/{run_id}.json"
