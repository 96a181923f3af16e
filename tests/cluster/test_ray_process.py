"""The cleanup after Ray's processes, when one of them or their parent is killed."""

import subprocess
import sys

import psutil
import pytest

from benchmarks.job_termination import find_scratch_directories
from tests.support.sandbox import wait_until

PARENT_SCRIPT = """
import sys
from harness.cluster.messages import LocalCluster
from harness.cluster.ray_process import RayProcess

ray = RayProcess(LocalCluster(cores=1, gpus=0))
ray.start()
sys.stdin.read()
"""


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("target", ["parent", "ray_driver"])
def test_sigkill_leaves_no_process_or_directory(target):
    with psutil.Popen([sys.executable, "-c", PARENT_SCRIPT], stdin=subprocess.PIPE) as parent:
        (scratch,) = wait_until(lambda: find_scratch_directories(parent))
        assert wait_until(lambda: list(scratch.glob("*/logs/gcs_server*")), 300)
        descendants = parent.children(recursive=True)
        (driver,) = parent.children()[0].children()
        (parent if target == "parent" else driver).kill()
        assert wait_until(lambda: not any(map(is_alive, descendants)))
        assert not scratch.exists()
