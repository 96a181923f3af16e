import os
import re
from pathlib import Path

import pytest
from hypothesis import settings

from harness.data.directory import DataDirectory, SimulatedDirectory

# A user's environment variables would send the tests' sweeps to their data, server or cluster.
for name in [*os.environ]:
    if re.fullmatch(r"HARNESS_(?!TEST_).*|MLFLOW_TRACKING_URI", name):
        del os.environ[name]
# No test, and no command that one starts, may download from a publisher.
os.environ["HARNESS_NO_DOWNLOADS"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def _get_directory_or_skip(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session")
def real_data():
    return DataDirectory(_get_directory_or_skip("HARNESS_TEST_DATA"))


@pytest.fixture(scope="session")
def published():
    """Published statistical results."""
    return _get_directory_or_skip("HARNESS_TEST_SAMPLES") / "statistics"


@pytest.fixture(scope="session")
def simulated():
    return SimulatedDirectory(0)


@pytest.fixture(scope="session")
def toy_data(tmp_path_factory, simulated):
    """The simulated data, with small GLUE files and encoders made from it."""
    from tests.support.toy_data import write_toy_data

    return write_toy_data(tmp_path_factory.mktemp("toy") / "data", simulated)


@pytest.fixture(scope="session", autouse=True)
def isolate_cache_and_threads(tmp_path_factory):
    import torch

    os.environ["HARNESS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def viewer_reports():
    """Real word and fixation reports, from OneStop."""
    directory = _get_directory_or_skip("HARNESS_TEST_SAMPLES") / "data_viewer"
    return directory / "ia.csv.gz", directory / "fixations.csv.gz"
