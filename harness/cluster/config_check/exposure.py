"""Security checks: network exposure, secrets and IAM roles."""

import ipaddress
import re
from collections.abc import Iterator

from harness.cluster.config_check.cluster_file import ClusterFile, Key, Problem, iterate_leaves

MIN_PREFIX_LENGTH = 16
"""A campus may have a /16."""


def find_exposure_problems(file: ClusterFile) -> Iterator[Problem]:
    """Yield each value of `file` that exposes the cluster or gives a node excess permissions."""
    if file.get(str, "auth_mode") != "token":
        yield ("auth_mode",), "Set it to token, so that only you can run code on Ray."
    if file.get(dict, "provider", "aws_credentials"):
        yield ("provider", "aws_credentials"), "Ray copies these to the head. Use AWS_PROFILE."
    for command in file.iterate_commands():
        if secret := re.search(r"\b(RAY_AUTH_TOKEN|AWS_SECRET_ACCESS_KEY|HF_TOKEN)=", command.text):
            yield command.key, f"Commands are logged. Remove {secret[1]} from this one."
        if set(re.findall(r"\bRAY_AUTH_MODE=[\"']?(\w*)", command.text)) - {"token"}:
            yield command.key, "This disables token authentication. Set RAY_AUTH_MODE=token."
        if command.get_option("--dashboard-host") not in {None, "127.0.0.1", "localhost", "::1"}:
            yield command.key, "This exposes the dashboard. Use --dashboard-host=127.0.0.1."
    for key, value in iterate_leaves(file.content.get("provider"), ("provider",)):
        if key[-1] in {"CidrIp", "CidrIpv6"} and not _is_narrow_network(str(value)):
            yield key, f"{value} is not a narrow CIDR range. Give your address, as ADDRESS/32."
    for node_type in file.node_types:
        key = (*node_type, "node_config")
        interfaces = file.get(list, *key, "NetworkInterfaces") or [{}]
        has_groups = all(isinstance(item, dict) and item.get("Groups") for item in interfaces)
        if not (file.get(list, *key, "SecurityGroupIds") or has_groups):
            risk = "Ray would create a group with SSH open to the world, whatever `provider` says"
            yield (*key, "SecurityGroupIds"), f"{risk}. Give a group, as in docs/aws.md."
        tokens = (*key, "MetadataOptions", "HttpTokens")
        if file.get(str, *tokens) != "required":
            yield tokens, "Set it to required (IMDSv2), which protects the node's AWS credentials."
        role, profile = _get_role(file, node_type), (*key, "IamInstanceProfile")
        if node_type == file.head and not role:
            risk = "Ray's default role has all of EC2 and S3, but cannot pass the workers' role"
            yield profile, f"{risk}. Name the head's role from docs/aws.md."
        elif node_type != file.head and role in ("", _get_role(file, file.head)):
            risk = "The head's role can launch instances" if role else "Checkpoints need the bucket"
            yield profile, f"{risk}. Name the workers' role from docs/aws.md."


def _get_role(file: ClusterFile, node_type: Key) -> str:
    key = (*node_type, "node_config", "IamInstanceProfile")
    return (file.get(str, *key, "Name") or file.get(str, *key, "Arn") or "").rpartition("/")[2]


def _is_narrow_network(cidr: str) -> bool:
    try:
        network = ipaddress.ip_network(cidr, strict=False)
    except ValueError:
        return False
    return network.prefixlen >= (8 if network.is_private else MIN_PREFIX_LENGTH)
