"""`harness report` beside a sweep that holds the output's lease."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from harness import api
from harness.store.output import Output
from tests.golden.cases import GOLDEN


def test_report_waits_for_other_writer_and_reads_its_runs(tmp_path):
    directory = shutil.copytree(GOLDEN / "format_1/out", tmp_path / "out")
    record = next(directory.glob("store/runs/*"))
    held_back, sweep_output = record.rename(tmp_path / "record"), Output(directory)
    with sweep_output.acquire_lock(), ThreadPoolExecutor(1) as pool:
        with sweep_output.acquire_report_lock():
            report = pool.submit(api.load_report, directory, write=True)
            with pytest.raises(TimeoutError):
                report.result(0.5)
            held_back.rename(record)
        assert report.result(120).is_complete
    assert set(pd.read_csv(directory / "runs.csv")["status"]) == {"done"}
    assert not (directory / "store/report.json").exists()
