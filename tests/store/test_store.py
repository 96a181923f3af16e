import json

import numpy as np
import pytest
from pyarrow import parquet

from harness.errors import InputError
from harness.store.records import CorruptRecordError, RunRecord
from harness.store.store import Store
from tests.support.builders import build_record

RECORD = build_record("abc", np.arange(500) % 17, curve=[{"loss": float("nan")}])


def test_record_is_plain_parquet_and_json(tmp_path):
    Store(tmp_path).write_record(RECORD)
    table = parquet.read_table(tmp_path / "store/runs/abc.parquet")
    assert table["prediction"].to_pylist() == RECORD.predictions.tolist()
    assert json.loads(table.schema.metadata[b"record"])["curve"] == [{"loss": None}]
    assert Store(tmp_path).list_run_ids() == {"abc"}


def test_corruption_never_changes_a_parsed_record():
    content = RECORD.to_bytes()
    expected, detected_count = RunRecord.from_bytes(content), 0
    for offset in range(0, len(content), 3):
        for corrupted in (content[:offset], content[:offset] + b"\x7f" + content[offset + 1 :]):
            try:
                record = RunRecord.from_bytes(corrupted)
            except CorruptRecordError:
                detected_count += 1
                continue
            assert record.to_dict() == expected.to_dict()
            assert np.array_equal(record.predictions, expected.predictions)
    assert detected_count > len(content) / 3


def test_record_supersedes_failure(tmp_path):
    store = Store(tmp_path)
    store.write_failure("abc", "out of memory")
    assert store.read_failures() == {"abc": "out of memory"}
    store.write_record(RECORD)
    assert store.read_failures() == {}


def test_newer_format_is_rejected(tmp_path):
    Store(tmp_path).create()
    (tmp_path / "store/format.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        Store(tmp_path)
