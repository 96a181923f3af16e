"""Run ids and training results stay as recorded. `cases.py` says how to record new ones."""

import pytest

from tests.golden import cases


@pytest.fixture(scope="module")
def golden_data(toy_data, tmp_path_factory):
    return cases.add_golden_encoders(toy_data, tmp_path_factory.mktemp("golden") / "data")


def test_demo_run_ids():
    assert cases.list_demo_run_ids() == (cases.GOLDEN / "demo_run_ids.txt").read_text().split()


@pytest.mark.parametrize("case", cases.CASES, ids=cases.format_case_name)
def test_run_matches_recording(golden_data, case):
    actual = cases.train_case(golden_data, case)
    expected = cases.read_expected_runs()[cases.format_case_name(case)]
    assert actual["run_id"] == expected["run_id"]
    assert cases.is_same_result(actual, expected), (actual, expected)


@pytest.mark.parametrize("method", ["none", "auxiliary", "lexicon", "scanpath"])
@pytest.mark.parametrize("encoder", ["bilstm", "micro-bert"])
def test_tolerance_detects_different_noise(golden_data, encoder, method):
    case = {"encoder": encoder, "task": "toy", "method": method}
    expected = cases.read_expected_runs()[cases.format_case_name(case)]
    assert not cases.is_same_result(cases.train_case(golden_data, case | {"rerun": 1}), expected)
