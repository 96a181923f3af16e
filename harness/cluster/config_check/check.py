"""Run all offline checks of a cluster file and format their messages."""

from harness.cluster.config_check import capacity, exposure, installation, schema_validation
from harness.cluster.config_check.cluster_file import ClusterFile, Key, Problem

CHECKS = (
    schema_validation.find_placeholders,
    schema_validation.find_provider_problems,
    schema_validation.find_node_config_problems,
    installation.find_mount_problems,
    installation.find_version_problems,
    installation.find_start_problems,
    exposure.find_exposure_problems,
    capacity.find_cost_problems,
    capacity.find_resource_problems,
)
"""Syntax before semantics: a value that one check rejects is not reported by a later one."""


def find_problems(file: ClusterFile) -> list[str]:
    """Return a `key: message` line for each problem. Ray validates `file` if `CHECKS` pass."""
    problems: list[Problem] = []
    for check in CHECKS:
        # One shell command can have several unrelated errors.
        rejected = [key for key, _ in problems if "_commands[" not in _format_key(key)]
        rejected += [key[:-1] for key in rejected if isinstance(key[-1], int)]
        problems += [
            (key, message)
            for key, message in dict.fromkeys(check(file))
            if not any(key[: len(other)] == other for other in rejected)
        ]
    # Node types share values through a YAML anchor, so their common errors are merged.
    names: dict[Problem, list[str]] = {}
    for key, message in problems or schema_validation.validate_with_ray(file):
        if key[2:3] == ("node_config",):
            names.setdefault(((key[0], "*", *key[2:]), message), []).append(str(key[1]))
        else:
            names[key, message] = []
    lines = []
    for (key, message), node_types in names.items():
        if node_types:
            name = node_types[0] if len(node_types) == 1 else f"{{{','.join(node_types)}}}"
            key = (key[0], name, *key[2:])
        lines.append(f"{_format_key(key)}: {message}")
    return lines


def _format_key(key: Key) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)
    return "".join(parts).removeprefix(".") or "The file"
