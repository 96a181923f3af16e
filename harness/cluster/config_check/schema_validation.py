"""Schema validation by Ray and botocore, and checks of the values that both accept unread."""

import functools
import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

from botocore.loaders import Loader
from botocore.model import ServiceModel, Shape
from botocore.validate import ParamValidator

from harness.cluster.config_check.cluster_file import ClusterFile, Key, Problem, iterate_leaves
from harness.errors import format_error_cause, format_suggestion, get_exception_line

PROVIDER_KEYS = re.findall(
    r"\w+",
    """availability_zone aws_credentials cache_stopped_nodes cloudwatch disable_launch_config_check
    disable_node_updaters foreground_node_launch key_pair region security_group type
    use_external_head_ip use_internal_ips worker_liveness_check""",
)
"""The keys that Ray's AWS provider and autoscaler read. Ray's schema accepts any key."""
ID_PREFIXES = {"ImageId": "ami", "SecurityGroupIds": "sg", "SubnetIds": "subnet"}


def find_placeholders(file: ClusterFile) -> Iterator[Problem]:
    """Yield each value of `file` that still has a FILL_IN placeholder."""
    for key, value in iterate_leaves(file.content):
        if match := re.search(r"FILL_IN\w*", str(value)):
            yield key, f"Replace {match[0]}. docs/aws.md says how to get the value."


def find_provider_problems(file: ClusterFile) -> Iterator[Problem]:
    """Yield unknown keys and invalid values under `provider`."""
    for name in file.get(dict, "provider") or {}:
        if name not in PROVIDER_KEYS:
            yield ("provider", name), f"Unknown key. {format_suggestion(name, PROVIDER_KEYS)}"
    if file.get(str, "provider", "type") != "aws":
        yield ("provider", "type"), "Only a cluster on AWS can be checked. Use aws."
    region = file.get(str, "provider", "region") or ""
    zones = file.get(str, "provider", "availability_zone")
    if not re.fullmatch(r"[a-z]{2,4}(-[a-z]+)+-\d+", region):
        yield ("provider", "region"), "Give a region, such as us-east-1."
    elif zones is not None and not all(z.strip().startswith(region) for z in zones.split(",")):
        yield ("provider", "availability_zone"), f"Give zones of {region}, or remove the key."


def find_node_config_problems(file: ClusterFile) -> Iterator[Problem]:
    """Yield each `node_config` value that EC2's RunInstances would reject."""
    for node_type in file.node_types:
        key = (*node_type, "node_config")
        if (config := file.get(dict, *key)) is None:
            continue
        for name, value in config.items():
            yield from _validate_parameter((*key, name), value)
        if "InstanceType" not in config:
            yield (*key, "InstanceType"), "This key is required."
        if "ImageId" not in config:
            yield (*key, "ImageId"), "Ray's default image is Ubuntu 18.04. Give an image."
        if file.get(str, "auth", "ssh_private_key") and not {"KeyName", "UserData"} & set(config):
            yield (*key, "KeyName"), "Name the key pair of auth.ssh_private_key."


def _validate_parameter(key: Key, value: Any) -> Iterator[Problem]:
    # SubnetIds is Ray's key, and has the shape of SecurityGroupIds.
    name = "SecurityGroupIds" if key[-1] == "SubnetIds" else key[-1]
    counts = {"MinCount": 1, "MaxCount": 1}
    errors = ParamValidator().validate(counts | {name: value}, _load_request_shape())
    if name in (*counts, "SubnetId"):
        yield key, "Ray overwrites this key. Remove it."
    elif errors.has_errors():
        for line in errors.generate_report().splitlines():
            yield key, line.partition(", must be one of")[0].replace(str(name), str(key[-1]))
    else:
        # ParamValidator checks neither enums nor ids, and the head is billed while workers fail.
        prefix = ID_PREFIXES.get(str(key[-1]))
        for path, leaf in iterate_leaves(value):
            shape = _load_request_shape()
            for part in (name, *path):
                shape = shape.member if isinstance(part, int) else shape.members[part]
            if getattr(shape, "enum", None) and leaf not in shape.enum:
                suggestion = textwrap.shorten(format_suggestion(leaf, shape.enum), 200)
                yield (*key, *path), f"Unknown value '{leaf}'. {suggestion}"
            elif prefix and not re.fullmatch(rf"{prefix}-[0-9a-f]{{8}}([0-9a-f]{{9}})?", leaf):
                yield key, f"Give an id, such as {prefix}-0123456789abcdef0."


@functools.cache
def _load_request_shape() -> Shape:
    # The model is a file in botocore. A client would also look for credentials.
    service = ServiceModel(Loader().load_service_model("ec2", "service-2"))
    return service.operation_model("RunInstances").input_shape


def validate_with_ray(file: ClusterFile) -> list[Problem]:
    """Return Ray's first error in `file`, if any.

    Runs in a child process, because a process that has imported Ray cannot start a sweep.
    """
    command = [sys.executable, "-P", "-m", __name__]
    child = subprocess.run(command, input=json.dumps(file.content), capture_output=True, text=True)
    if child.returncode:
        return [((), f"Ray's validation failed: {get_exception_line(child.stderr)}")]
    return [(tuple(key), message) for key, message in json.loads(child.stdout.splitlines()[-1])]


def _run_ray_validation(config: dict[str, Any]) -> list[Problem]:
    # Neither function calls AWS, unlike the other steps of `ray up`.
    from ray.autoscaler._private.util import prepare_config, validate_config

    try:
        # prepare_config assumes valid types, so its own errors would name no key.
        validate_config({"cluster_synced_files": []} | config)
        validate_config(prepare_config(config))
    except Exception as error:
        return [(tuple(getattr(error, "absolute_path", ())), format_error_cause(error))]
    return []


if __name__ == "__main__":
    print(json.dumps(_run_ray_validation(json.load(sys.stdin))))
