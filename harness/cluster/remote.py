"""Connection to a running Ray cluster, and detection of its maximum autoscaled capacity."""

import os
import socket
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
import yaml

from harness.cluster import runtime
from harness.cluster.hardware import NodeHardware, look_up_hardware, query_hardware
from harness.cluster.resources import DEFAULT_GPU_BYTES, Capacity, NodeType
from harness.errors import InputError, format_error_cause, get_exception_line
from harness.store.filesystem import S3_SERVICE_VARIABLES

HEAD_RESOURCE = "node:__internal_head__"
CONNECT_TIMEOUT_SECONDS, QUERY_TIMEOUT_SECONDS = 5, 60
WORKER_VARIABLES = (
    *(*S3_SERVICE_VARIABLES, "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_EC2_METADATA_DISABLED"),
    "HARNESS_LONG_RUN_SECONDS",
)
"""Passed to workers, so that checkpoints use the driver's S3 endpoint. Tune passes AWS keys."""


def init_remote_ray(scratch: Path, address: str) -> None:
    """Make this process a driver of the cluster at `address` ("auto" or HOST:PORT).

    Raises InputError if the connection fails.
    """
    if address != "auto":
        _validate_address(address)
    os.environ.update(runtime.ENVIRONMENT)
    variables = {name: os.environ[name] for name in WORKER_VARIABLES if name in os.environ}
    try:
        runtime.init_ray(scratch, address=address, runtime_env={"env_vars": variables})
    except Exception as error:  # Ray raises many exception types
        raise _build_connection_error(address, format_error_cause(error)) from None


def detect_cluster_capacity() -> Capacity:
    """Return the capacity of the autoscaler's node types, or of the live nodes if there is none.

    Raises InputError if the head node cannot run the harness.
    """
    import ray

    on_head = ray.remote(num_cpus=0, resources={HEAD_RESOURCE: 0.001}, max_calls=1)
    try:
        config = ray.get(on_head(_read_autoscaler_config).remote())
    except ray.exceptions.RayError as error:
        raise InputError(
            f"The cluster's head cannot run the harness ({get_exception_line(str(error))}). "
            "Install the same version on every node."
        ) from None
    nodes = [node for node in ray.nodes() if node["Alive"]]
    if config:
        nodes = [node for node in nodes if HEAD_RESOURCE in node["Resources"]]
    node_types = [NodeType(node["Resources"]) for node in nodes]
    hardware = _query_nodes([node for node in nodes if node["Resources"].get("CPU")])
    if config:
        for name, node in config["available_node_types"].items():
            default = 0 if name == config["head_node_type"] else config["max_workers"]
            if max_nodes := min(node.get("max_workers", default), config["max_workers"]):
                node_types.append(NodeType(node.get("resources") or {}, max_nodes))
                hardware.append(look_up_hardware(node_types[-1].resources))
    gpus = [gpu for node in hardware for gpu in node.gpus]
    return Capacity(
        node_types,
        gpu_bytes=min((gpu.memory_bytes for gpu in gpus), default=DEFAULT_GPU_BYTES),
        gpus_have_bfloat16=all(gpu.has_bfloat16 for gpu in gpus),
        cpus_have_bfloat16=all(node.cpu_has_bfloat16 for node in hardware),
    )


def _query_nodes(nodes: list[dict[str, Any]]) -> list[NodeHardware]:
    """Return the hardware of each of the live `nodes`, or its lookup if the query fails."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    query = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(query_hardware)
    tasks = [
        query.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote()
        for node in nodes
    ]
    hardware, deadline = [], time.monotonic() + QUERY_TIMEOUT_SECONDS
    for node, task in zip(nodes, tasks, strict=True):
        assumed = look_up_hardware(node["Resources"])
        try:
            queried = ray.get(task, timeout=max(0, deadline - time.monotonic()))
        except ray.exceptions.RayError:
            queried = assumed
        # Only the GPUs that the node offers to Ray count.
        gpus = (queried.gpus or assumed.gpus) if assumed.gpus else []
        hardware.append(queried._replace(gpus=gpus))
    return hardware


def _read_autoscaler_config() -> dict[str, Any] | None:
    """Read the autoscaler's config file on the head: Ray has no API for node types."""
    import ray

    port = ray.get_runtime_context().gcs_address.rpartition(":")[2]
    for process in psutil.process_iter(["cmdline"]):
        options = dict(argument.partition("=")[::2] for argument in process.info["cmdline"] or ())
        is_this_cluster = options.get("--gcs-address", "").endswith(f":{port}")
        if is_this_cluster and (path := options.get("--autoscaling-config")):
            config = yaml.safe_load(Path(process.cwd(), Path(path).expanduser()).read_bytes())
            return {
                key: config[key]
                for key in ("available_node_types", "head_node_type", "max_workers")
            }
    return None


def _validate_address(address: str) -> None:
    """Fail fast on a malformed or unreachable `address`; Ray would retry for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if "/" in address or not (host and port):
        raise InputError(
            f"--address {address}: give auto or HOST:PORT, and run the sweep on a node of the "
            "cluster. It cannot run through ray:// or the dashboard."
        )
    try:
        socket.create_connection((host, port), CONNECT_TIMEOUT_SECONDS).close()
    except OSError as error:
        raise _build_connection_error(address, format_error_cause(error)) from None


def _build_connection_error(address: str, cause: str) -> InputError:
    return InputError(
        f"Cannot join the Ray cluster at {address} ({cause}). Run the sweep on one of its nodes, "
        "with its token, or omit --address and HARNESS_ADDRESS to use only this machine."
    )
