"""Cost and resource checks: worker limits, scale-down, and whether runs fit the node types."""

from collections.abc import Iterator

from harness.cluster.config_check.cluster_file import ClusterFile, Key, Problem, iterate_leaves
from harness.cluster.resources import CPU_RUNS

MAX_IDLE_MINUTES = 60


def find_cost_problems(file: ClusterFile) -> Iterator[Problem]:
    """Yield each value of `file` that allows unbounded or idle billing."""
    if not file.get(int, "max_workers"):
        yield ("max_workers",), "Give the maximum number of workers, an integer of at least 1."
    # A worker that is terminated at once must be installed again.
    if not 0 < _get_idle_minutes(file) <= MAX_IDLE_MINUTES:
        limits = f"above 0 and at most {MAX_IDLE_MINUTES}"
        yield ("idle_timeout_minutes",), f"Give a timeout {limits}: an idle worker is billed."
    if file.get(bool, "provider", "cache_stopped_nodes") is not False:
        yield ("provider", "cache_stopped_nodes"), "Set it to false: stopped disks are billed."
    for key, value in iterate_leaves(file.content):
        if key[2:] == ("min_workers",) and value:
            yield key, "These workers are billed while idle. Set it to 0."
        if key[-2:] == ("Ebs", "DeleteOnTermination") and value is False:
            yield key, "Each node would leave a billed disk. Set it to true."
        if key[-1] == "SpotInstanceType" and value == "persistent":
            yield key, "EC2 would relaunch each node that Ray terminates. Use one-time."
    for worker in file.workers:
        if (limit := file.get(int, *worker, "max_workers")) is None or limit < 0:
            yield (*worker, "max_workers"), "Give the maximum number of nodes of this type."
    if _is_spot(file, file.head):
        key = (*file.head, "node_config", "InstanceMarketOptions")
        yield key, "A spot head can be preempted, which stops the sweep. Remove this key."


def find_resource_problems(file: ClusterFile) -> Iterator[Problem]:
    """Yield each `resources` value with which runs would get no node, or the wrong node type."""
    if not file.has_head:
        return
    if file.get(int, *file.head, "resources", "CPU") != 0:
        yield (*file.head, "resources", "CPU"), "Set it to 0: the driver needs the head's memory."
    workers = [worker for worker in file.workers if _get_node_limit(file, worker)]
    gpu_workers = [worker for worker in workers if _get_resource(file, worker, "GPU")]
    if not any(_get_resource(file, worker, "CPU") for worker in workers):
        remedy = "Give a worker type CPUs and max_workers above 0."
        yield ("available_node_types",), f"No node type can take a run. {remedy}"
    for worker in workers:
        key, cpus = (*worker, "resources"), _get_resource(file, worker, "CPU")
        slots = _get_resource(file, worker, CPU_RUNS)
        if file.get(int, *key, "GPU") is None:
            yield (*key, "GPU"), "State how many GPUs the instance has as an integer, even if 0."
        elif worker in gpu_workers and slots:
            yield (*key, CPU_RUNS), "Taggers would launch GPU nodes. Remove it."
        elif worker not in gpu_workers and cpus and (gpu_workers or slots) and slots != cpus:
            yield (*key, CPU_RUNS), f"Set it to {cpus}: a tagger requests one per CPU."
        if not cpus:
            yield (*key, "CPU"), "Each run takes a CPU. State how many the instance has."


def summarize_capacity(file: ClusterFile) -> list[str]:
    """Return lines that state the instance types and limits of a valid `file`."""
    limits = {worker: _get_node_limit(file, worker) for worker in file.workers}
    max_workers = min(file.content["max_workers"], sum(limits.values()))

    def format_instance(node_type: Key) -> str:
        market = "spot" if _is_spot(file, node_type) else "on demand"
        return f"{file.get(str, *node_type, 'node_config', 'InstanceType')} ({market})"

    def compute_maximum(resource: str) -> int:
        nodes = [(_get_resource(file, worker, resource), limit) for worker, limit in limits.items()]
        total, remaining = 0, max_workers
        for amount, limit in sorted(nodes, reverse=True):
            total += amount * min(remaining, limit)
            remaining -= min(remaining, limit)
        return total

    return [
        f"Head: {format_instance(file.head)}, in {file.get(str, 'provider', 'region')}.",
        *(f"Workers '{key[-1]}': 0 to {limits[key]} {format_instance(key)}." for key in limits),
        f"At most {max_workers} workers, {compute_maximum('CPU')} CPUs and "
        f"{compute_maximum('GPU')} GPUs. "
        f"An idle worker ends after {_get_idle_minutes(file):g} min.",
    ]


def _get_node_limit(file: ClusterFile, worker: Key) -> int:
    """A missing `max_workers` is reported separately, so it counts as 1 here."""
    limit = file.get(int, *worker, "max_workers")
    return 1 if limit is None else min(limit, file.get(int, "max_workers") or limit)


def _get_resource(file: ClusterFile, node_type: Key, resource: str) -> int:
    return file.get(int, *node_type, "resources", resource) or 0


def _get_idle_minutes(file: ClusterFile) -> float:
    return file.get(int, "idle_timeout_minutes") or file.get(float, "idle_timeout_minutes") or 0


def _is_spot(file: ClusterFile, node_type: Key) -> bool:
    return file.get(str, *node_type, "node_config", "InstanceMarketOptions", "MarketType") == "spot"
