"""The short version of benchmarks/faults.py."""

import random

import pytest

from benchmarks.faults import ReferenceStudy
from tests.support.sandbox import require_namespaces

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    require_namespaces()
    return ReferenceStudy(tmp_path_factory.mktemp("faults"), seeds=10)


@pytest.mark.parametrize(
    ("location", "faults"),
    [("machine", ["worker", "driver", "ray driver"]), ("cluster", ["drain", "node"])],
)
def test_sweep_with_faults_matches_uninterrupted_sweep(study, location, faults):
    result = study.run_round(location, location, faults, random.Random(1))
    assert result.problems == []
    assert bool(result.preempted_workers) == ("drain" in faults)
