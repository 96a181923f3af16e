"""Checks of node setup: file mounts, version pins and `ray start` commands."""

import fnmatch
import os
import re
import tomllib
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from harness.cluster.config_check.cluster_file import ClusterFile, Command, Problem

PROJECT = "gaze-harness"
PRIVATE_DIRECTORIES = {".aws", ".git", ".ssh", ".venv", "results"}
MAX_MOUNT_BYTES = 20_000_000
"""Many times the size of the code, and less than a data directory."""
PIN = re.compile(r"(ray|torch)(?:\[[\w,]*\])?==(\d+(?:\.\d+)*)(?:\+\w+)?")
PIN_EXAMPLES = {"ray": "ray==X.Y.Z", "torch": "torch==X.Y.Z", "Python": "uv venv --python X.Y.Z"}
HEAD_OPTIONS = {
    "--head": "Add --head.",
    "--autoscaling-config": "No worker would be launched. "
    "Add --autoscaling-config=~/ray_bootstrap_config.yaml.",
    "--disable-usage-stats": "Ray would report its usage. Add --disable-usage-stats.",
}


def find_mount_problems(file: ClusterFile) -> Iterator[Problem]:
    """Yield each of `file_mounts` that is missing, too large or private."""
    patterns = file.get(list, "rsync_exclude") or []
    excluded = [str(pattern).removeprefix("**/").strip("/") for pattern in patterns]
    mounts = _get_mounts(file)
    for target, source in mounts.items():
        key = ("file_mounts", str(target))
        if not os.path.exists(source):  # noqa: PTH110 (Path raises on a long name)
            yield key, f"There is no '{source}'. Correct it, or run this and `ray up` in the clone."
        elif content := _find_unexpected_content(source, excluded):
            yield key, f"Every worker would get {content}. Send data with `ray rsync-up` instead."
    # Without one of its packages the wheel installs, and fails only when a sweep imports it.
    try:
        project = tomllib.loads(_read_mounted_text(file, "pyproject.toml"))
        packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]
        sources = [*packages, project["project"]["readme"]]
    except (tomllib.TOMLDecodeError, KeyError):
        sources = []
    for command in file.list_commands("setup_commands"):
        words = command.words or []
        if words[:1] == ["cd"] and "pip install" in command.text:
            directory = Path(words[1])
            if mounts and all(target.parent != directory for target in mounts):
                continue  # the command may get its code in another way
            for name in ["pyproject.toml", *sources, command.get_option("--constraint")]:
                if name and (path := directory / name) not in mounts:
                    yield ("file_mounts", str(path)), "The project is built from this. Mount it."


def find_version_problems(file: ClusterFile) -> Iterator[Problem]:
    """Yield each missing or conflicting pin of Ray, torch or Python in the setup commands."""
    # A node type's worker_setup_commands also replaces setup_commands, which is easy to miss.
    overrides = [(*worker, "worker_setup_commands") for worker in file.workers]
    for key in [("setup_commands",), *(k for k in overrides if file.get(list, *k) is not None)]:
        commands = file.list_commands(*key)
        if any(command.words is None for command in commands):
            continue
        pinned = {name for command in commands for name, _ in _parse_pins(command)}
        for name in sorted(PIN_EXAMPLES.keys() - pinned):
            yield key, f"Nodes could differ in {name}. Pin it here, as `{PIN_EXAMPLES[name]}`."
        installs = [command.text for command in commands if "pip install" in command.text]
        if PROJECT not in " ".join(installs).replace("_", "-"):
            yield key, f"Nothing here installs {PROJECT}. Copy the command from ray_cluster.yaml."

    constraints = _read_mounted_text(file, "constraints.txt").split()
    constrained = {pin[1]: pin[2] for line in constraints if (pin := PIN.fullmatch(line))}
    requirements = map(Requirement, metadata.requires(PROJECT) or [])
    allowed = {item.name: item.specifier for item in requirements if not item.marker}
    allowed["Python"] = SpecifierSet(metadata.metadata(PROJECT)["Requires-Python"])
    first_pins: dict[str, str] = {}
    for command in file.iterate_commands():
        for name, version in _parse_pins(command):
            if name == "ray" and version != metadata.version("ray"):
                remedy = f"`ray up` here is {metadata.version('ray')}. Make them the same."
            elif version != constrained.get(name, version):
                remedy = f"constraints.txt has {constrained[name]}. Make them the same."
            elif version not in allowed[name]:
                remedy = f"the project needs {allowed[name]}. Pin such a version."
            elif version != first_pins.setdefault(name, version):
                remedy = f"another command installs {first_pins[name]}. All nodes need the same."
            else:
                continue
            yield command.key, f"This installs {name} {version}, but {remedy}"


def find_start_problems(file: ClusterFile) -> Iterator[Problem]:
    """Yield each value with which a launched node would not start Ray or join the cluster."""
    for command in file.iterate_commands():
        if command.words is None:
            yield command.key, "A quote is not closed. Close it."
    if not file.get(str, "auth", "ssh_user"):
        yield ("auth", "ssh_user"), "Give the image's user, such as ubuntu."
    head, worker = (
        next((command for command in file.list_commands(key) if "ray start" in command.text), None)
        for key in ("head_start_ray_commands", "worker_start_ray_commands")
    )
    if head is None:
        yield ("head_start_ray_commands",), "Add `ray start`: the default exposes the dashboard."
    elif head.words:
        for option, remedy in HEAD_OPTIONS.items():
            if head.get_option(option) is None:
                yield head.key, remedy
        if head.get_option("RAY_enable_autoscaler_v2") != "0":
            remedy = "Put RAY_enable_autoscaler_v2=0 before `ray start`."
            yield head.key, f"Sweeps are tested under autoscaler v1, not the default v2. {remedy}"
    port = (head.get_option("--port") if head else None) or "6379"
    addresses = (f"$RAY_HEAD_IP:{port}", f"${{RAY_HEAD_IP}}:{port}")
    if worker is None:
        yield ("worker_start_ray_commands",), "Give a `ray start --address` command."
    elif worker.words and worker.get_option("--address") not in addresses:
        yield worker.key, f"The worker would not join. Use --address={addresses[0]}."


def _parse_pins(command: Command) -> list[tuple[str, str]]:
    pins = [(pin[1], pin[2]) for word in command.words or [] if (pin := PIN.fullmatch(word))]
    python = command.get_option("--python") or command.get_option("python") or ""  # uv, conda
    return [*pins, ("Python", python)] if re.fullmatch(r"\d+\.\d+\.\d+", python) else pins


def _find_unexpected_content(source: Path, excluded: list[str]) -> str | None:
    def is_synced(name: str) -> bool:
        return not any(fnmatch.fnmatch(name, pattern) for pattern in excluded)

    if PRIVATE_DIRECTORIES & {source.name, source.parent.name}:
        return str(source)
    size = source.stat().st_size
    for parent, directories, names in source.walk():
        directories[:] = filter(is_synced, directories)
        if private := PRIVATE_DIRECTORIES.intersection(directories):
            return ", ".join(str(parent / name) for name in sorted(private))
        size += sum((parent / name).lstat().st_size for name in filter(is_synced, names))
        if size > MAX_MOUNT_BYTES:
            break
    return f"over {MAX_MOUNT_BYTES // 10**6} MB from {source}" if size > MAX_MOUNT_BYTES else None


def _get_mounts(file: ClusterFile) -> dict[Path, Path]:
    return {
        Path(target): Path(os.path.expanduser(str(source)))  # noqa: PTH111 (unknown users raise)
        for target, source in (file.get(dict, "file_mounts") or {}).items()
    }


def _read_mounted_text(file: ClusterFile, name: str) -> str:
    sources = [source for target, source in _get_mounts(file).items() if target.name == name]
    try:
        return sources[0].read_text() if sources else ""
    except (OSError, ValueError):
        return ""
