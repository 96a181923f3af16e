"""Ray's real autoscaler, with its local provider, in a sandbox.

Its nodes are processes and its GPUs are labels, so it says nothing about CUDA or a cloud.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from harness.cluster import local
from tests.support.sandbox import Sandbox, wait_until

ADDRESS = "127.0.0.1:6379"
PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider"
HEAD_SCRIPT = f"""
import os, sys
from {PROVIDER} import FAKE_HEAD_NODE_ID
from ray._private import services
from ray.scripts.scripts import start
from harness.cluster.local import disable_cloud_probes

start_raylet = services.start_raylet

def start_head_raylet(*arguments, **options):
    os.environ["RAY_OVERRIDE_NODE_ID_FOR_TESTING"] = FAKE_HEAD_NODE_ID
    return start_raylet(*arguments, **options)

services.start_raylet = start_head_raylet
with disable_cloud_probes():
    start(sys.argv[1:])
"""
DRAIN_SCRIPT = f"""
import sys, time
from ray._raylet import GcsClient
from ray.core.generated.autoscaler_pb2 import DRAIN_NODE_REASON_PREEMPTION as PREEMPTION

deadline_ms = int(1000 * time.time()) + 1000
for node_id in sys.argv[1:]:
    assert GcsClient("{ADDRESS}").drain_node(node_id, PREEMPTION, "test", deadline_ms)[0]
"""
CPU_NODE, GPU_NODE = {"CPU": 1, "cpu_runs": 1}, {"CPU": 2, "GPU": 1}
SHORT_INTERVALS = {
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "AUTOSCALER_HEARTBEAT_TIMEOUT_S": "10",
    "RAY_health_check_initial_delay_ms": "1000",
    "RAY_health_check_period_ms": "1000",
}


def list_worker_raylets(sandbox):
    # PIDs wrap around, so the head's raylet does not always have the lowest one.
    return sandbox.list_processes("raylet/raylet ", exclude=" --head")


def drain_nodes(sandbox, environment, raylets):
    """Mark nodes as preempted, as `ray start --block` does before it terminates its raylet."""
    node_ids = [raylet.environ()["RAY_OVERRIDE_NODE_ID_FOR_TESTING"] for raylet in raylets]
    process = sandbox.run(sys.executable, "-c", DRAIN_SCRIPT, *node_ids, cwd="/", env=environment)
    assert process.returncode == 0, process.stderr


@dataclass(frozen=True)
class LocalCluster:
    sandbox: Sandbox
    environment: dict
    """The environment variables for a driver process."""

    def list_worker_raylets(self):
        """Return the raylet process of each worker node."""
        return list_worker_raylets(self.sandbox)


@contextmanager
def create_scratch_directory():
    """Yield a temporary directory whose path is short enough for Ray's sockets."""
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as name:
        yield Path(name)


@contextmanager
def start_autoscaled_cluster(sandbox, node_types, hidden, environment=None, head_options=()):
    """Start `node_types` (name to resources and max_workers), masking the directory `hidden`."""
    environment = (environment or os.environ) | local.ENVIRONMENT
    with create_scratch_directory() as directory:
        (directory / "cluster.yaml").write_text(yaml.safe_dump(_build_config(node_types)))
        hide_command = [
            "unshare",
            "--mount",
            "sh",
            "-c",
            'mount -t tmpfs none "$0" && exec "$@"',
            hidden,
        ]
        options = [
            *("--head", "--block", "--port=6379", "--num-cpus=0", "--num-gpus=0"),
            *('--resources={"TPU": 0}', "--include-dashboard=false", "--disable-usage-stats"),
            *("--object-store-memory=200000000", f"--temp-dir={directory}"),
            f"--autoscaling-config={directory}/cluster.yaml",
            *head_options,
        ]
        node_environment = {
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "0",
            "HARNESS_CACHE": str(directory / "cache"),
        }
        with (directory / "head.log").open("w") as log:
            head = sandbox.start(
                *(*hide_command, sys.executable, "-c", HEAD_SCRIPT, *options),
                cwd=directory,
                env=environment | SHORT_INTERVALS | node_environment,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        try:
            read_log = (directory / "head.log").read_text
            wait_until(lambda: "Ray runtime started" in read_log() or head.poll() is not None)
            assert "Ray runtime started" in read_log(), read_log()
            yield LocalCluster(sandbox, environment | {"HARNESS_ADDRESS": ADDRESS})
        finally:
            for process in sandbox.list_processes(str(directory)):
                process.kill()
            head.wait()


def _build_config(node_types):
    workers = {
        name: {
            "resources": resources | {"object_store_memory": 100_000_000},
            "node_config": {},
            "max_workers": max_workers,
        }
        for name, (resources, max_workers) in node_types.items()
    }
    head = {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}
    commands = ("initialization", "setup", "head_setup", "worker_setup")
    return {
        "cluster_name": "local",
        "max_workers": sum(max_workers for _, max_workers in node_types.values()),
        "idle_timeout_minutes": 0.1,
        "provider": {
            "type": "external",
            "module": f"{PROVIDER}.FakeMultiNodeProvider",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {"ray.head.default": head, **workers},
        **{key: {} for key in ("auth", "docker", "file_mounts")},
        **{f"{kind}_commands": [] for kind in (*commands, "head_start_ray", "worker_start_ray")},
        "cluster_synced_files": [],
    }
