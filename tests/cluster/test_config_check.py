import copy
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import boto3
import pytest
import yaml
from moto.server import ThreadedMotoServer

from harness.cluster.config_check import schema_validation
from harness.cluster.config_check.capacity import summarize_capacity
from harness.cluster.config_check.check import find_problems
from harness.cluster.config_check.cluster_file import ClusterFile, iterate_leaves
from harness.errors import InputError
from tests.docs.pages import ROOT, list_code_blocks
from tests.support.builders import run_cli
from tests.support.cluster_files import fill_placeholders

GUIDE = (ROOT / "docs" / "aws.md").read_text()
REMOVED = object()
HEAD, GPU, CPU = (f"available_node_types.{name}" for name in ("head", "gpu", "cpu"))


def expand_aliases(text):
    """Parse `text` without shared objects, so that an edit changes one node type."""
    return json.loads(json.dumps(yaml.safe_load(text)))


CONFIG = expand_aliases(fill_placeholders())


def edit_config(edits):
    config = copy.deepcopy(CONFIG)
    for key, value in edits.items():
        *parents, last = key.split(".") if isinstance(key, str) else key
        parent = config
        for step in parents:
            parent = parent[step]
        if value is REMOVED:
            del parent[last]
        else:
            parent[last] = value
    return json.dumps(config)


@pytest.fixture
def load_cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)

    def load_cluster(text):
        (tmp_path / "cluster.yaml").write_text(text)
        return ClusterFile(tmp_path / "cluster.yaml")

    return load_cluster


@pytest.fixture
def list_problems(load_cluster, monkeypatch):
    """Run the in-process checks only. `run_ray_validation` covers Ray's, in one subprocess."""
    monkeypatch.setattr(schema_validation, "validate_with_ray", lambda file: [])
    return lambda text: find_problems(load_cluster(text))


def run_ray_validation(texts):
    script = (
        "import json, sys\n"
        "from harness.cluster.config_check.schema_validation import _run_ray_validation\n"
        "print(json.dumps([_run_ray_validation(json.loads(line)) for line in sys.stdin]))"
    )
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, input="\n".join(texts), cwd=ROOT, text=True)
    return json.loads(output.splitlines()[-1])


def run_check(*arguments):
    return run_cli("cluster", "check", *arguments, cwd=ROOT)


def test_shipped_file_has_three_placeholders():
    process = run_check()
    assert process.returncode == 2
    assert "has 3 problems" in process.stderr
    assert "provider.region: Replace FILL_IN_REGION" in process.stderr
    assert "{head,gpu,cpu}.node_config.ImageId: Replace FILL_IN_IMAGE" in process.stderr
    assert "SecurityGroupIds[0]: Replace FILL_IN_SECURITY_GROUP" in process.stderr


def test_filled_file_passes(tmp_path):
    (tmp_path / "cluster.yaml").write_text(fill_placeholders())
    process = run_check(tmp_path / "cluster.yaml")
    assert process.returncode == 0, process.stderr
    assert "At most 12 workers, 128 CPUs and 8 GPUs" in process.stdout


def test_ray_error_names_key(load_cluster):
    (problem,) = find_problems(load_cluster(edit_config({"upscaling_speed": "fast"})))
    assert problem == "upscaling_speed: 'fast' is not of type 'number'"


def test_ray_rejects_schema_violations():
    cases = [
        ("max_worker", 3, "'max_worker' was unexpected"),
        ("cluster_name", REMOVED, "'cluster_name' is a required property"),
        ("head_node_type", "haed", "`head_node_type` must be one of"),
        (f"{GPU}.min_workers", 13, "sum of `min_workers`"),
        ("worker_setup_commands", "ls", "'worker_setup_commands']: 'ls' is not of type"),
    ]
    results = run_ray_validation(edit_config({key: value}) for key, value, _ in cases)
    for (*_, expected), (error,) in zip(cases, results, strict=True):
        assert expected in f"{error[0]}: {error[1]}"


def test_check_does_not_import_ray(tmp_path):
    (tmp_path / "cluster.yaml").write_text(fill_placeholders())
    script = (
        "import sys, pathlib; from harness.cluster.config_check import check, cluster_file\n"
        "found = check.find_problems(cluster_file.ClusterFile(pathlib.Path(sys.argv[1])))\n"
        "print(found, 'ray' in sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "cluster.yaml"]
    assert subprocess.check_output(command, cwd=ROOT, text=True) == "[] False\n"


def test_pins_match_project():
    setup = " ".join(CONFIG["setup_commands"])
    constraints = (ROOT / "constraints.txt").read_text().split()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for name in ("ray", "torch"):
        (pin,) = re.findall(rf"\b{name}==\S+", setup)
        assert pin in constraints
    (python,) = re.findall(r"--python (\d+\.\d+)\.\d+", setup)
    assert project["requires-python"] == f">={python},<3.{int(python.partition('.')[2]) + 1}"
    assert "'.[aws]'" in setup and "aws" in project["optional-dependencies"]


def test_mounts_build_complete_wheel(tmp_path):
    for target, source in CONFIG["file_mounts"].items():
        target = tmp_path / target.removeprefix("~/")
        target.parent.mkdir(exist_ok=True)
        if (ROOT / source).is_dir():
            ignore = shutil.ignore_patterns(*CONFIG["rsync_exclude"])
            shutil.copytree(ROOT / source, target, symlinks=True, ignore=ignore)
        else:
            shutil.copy(ROOT / source, target)
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run(build, cwd=tmp_path / "gaze-harness", check=True)
    shutil.unpack_archive(next(tmp_path.glob("*/dist/*.whl")), tmp_path / "wheel", "zip")
    for part in ("cli/cluster.py", "analysis", "reports", "search_spaces/all.yaml"):
        assert (tmp_path / "wheel" / "harness" / part).exists()


def test_summary_applies_both_worker_limits(load_cluster):
    # Five workers give the most CPUs as four CPU nodes and one GPU node.
    lines = summarize_capacity(load_cluster(edit_config({"max_workers": 5})))
    assert "At most 5 workers, 72 CPUs and 5 GPUs" in lines[-1]
    assert "0 to 5 g6.2xlarge (spot)" in lines[1]


INVALID_VALUES = [
    ("max_workers", "many", "integer"),
    ("max_workers", REMOVED, "maximum number of workers"),
    ("auth_mode", "disabled", "Set it to token"),
    ("auth_mode", "tokens", "Set it to token"),
    ("auth.ssh_user", REMOVED, "ubuntu"),
    ("idle_timeout_minutes", REMOVED, "idle worker is billed"),
    ("idle_timeout_minutes", 600, "at most 60"),
    ("provider.type", "gcp", "Use aws"),
    ("provider.region", "us-east-1a", "Give a region"),
    ("provider.availability_zone", "us-west-2a", "zones of us-east-1"),
    ("provider.cache_stoped_nodes", False, "Did you mean 'cache_stopped_nodes'?"),
    ("provider.cache_stopped_nodes", REMOVED, "Set it to false"),
    ("provider.aws_credentials", {"aws_access_key_id": "x"}, "AWS_PROFILE"),
    (
        "provider.security_group",
        {"IpPermissions": [{"IpRanges": [{"CidrIp": "0.0.0.0/0"}]}]},
        "ADDRESS/32",
    ),
    ("head_start_ray_commands", REMOVED, "exposes the dashboard"),
    ("worker_start_ray_commands", [], "ray start --address"),
    ("head_setup_commands", ["echo 'open"], "quote"),
    ("head_setup_commands", ["export RAY_AUTH_TOKEN=abc"], "Commands are logged"),
    ("head_setup_commands", ["uv venv --python 3.14.1"], "All nodes need the same"),
    (f"{HEAD}.resources.CPU", 4, "Set it to 0"),
    (f"{HEAD}.node_config.InstanceMarketOptions", {"MarketType": "spot"}, "spot head"),
    (f"{HEAD}.node_config.IamInstanceProfile", REMOVED, "head's role"),
    (f"{GPU}.node_config.IamInstanceProfile", REMOVED, "Checkpoints"),
    (f"{GPU}.node_config.IamInstanceProfile", {"Name": "gaze-harness-head"}, "can launch"),
    (f"{GPU}.node_config.SecurityGroupIds", REMOVED, "open to the world"),
    (f"{GPU}.node_config.SecurityGroupIds", "sg-0123456789abcdef0", "valid types: <class 'list'>"),
    (f"{GPU}.node_config.MetadataOptions.HttpTokens", "optional", "IMDSv2"),
    (f"{GPU}.node_config.ImageID", "x", "Unknown parameter"),
    (f"{GPU}.node_config.ImageId", "ubuntu", "Give an id"),
    (f"{GPU}.node_config.ImageId", REMOVED, "Ubuntu 18.04"),
    (f"{GPU}.node_config.InstanceType", "g6.2xlarg", "Did you mean 'g6.2xlarge'?"),
    (f"{GPU}.node_config.InstanceMarketOptions.MarketType", "Spot", "Did you mean 'spot'?"),
    (
        f"{GPU}.node_config.InstanceMarketOptions.SpotOptions",
        {"SpotInstanceType": "persistent"},
        "one-time",
    ),
    (f"{GPU}.node_config.BlockDeviceMappings", [{"Ebs": {"VolumSize": 9}}], 'Ebs: "VolumSize"'),
    (
        f"{GPU}.node_config.BlockDeviceMappings",
        [{"Ebs": {"VolumeSize": "9"}}],
        "Ebs.VolumeSize, value",
    ),
    (f"{GPU}.node_config.BlockDeviceMappings", [{"Ebs": {"DeleteOnTermination": False}}], "billed"),
    (f"{GPU}.min_workers", 1, "billed while idle"),
    (f"{GPU}.max_workers", REMOVED, "maximum number of nodes"),
    (f"{GPU}.resources.CPU", 0, "Each run takes a CPU"),
    (f"{GPU}.resources.GPU", REMOVED, "how many GPUs"),
    (f"{GPU}.resources.GPU", 0.5, "integer"),
    (f"{GPU}.resources.cpu_runs", 8, "launch GPU nodes"),
    (f"{CPU}.resources.cpu_runs", REMOVED, "Set it to 16"),
    (f"{CPU}.resources.cpu_runs", 4, "Set it to 16"),
]


@pytest.mark.parametrize(("key", "value", "remedy"), INVALID_VALUES)
def test_invalid_value_reports_key_and_remedy(list_problems, key, value, remedy):
    (problem,) = list_problems(edit_config({key: value}))
    assert problem.startswith(key) and remedy in problem


@pytest.mark.parametrize(
    ("pattern", "replacement", "expected"),
    [
        (r"ray==[\d.]+", "ray==2.9.0", "installs ray 2.9.0, but `ray up` here is"),
        (r"ray==[\d.]+", "ray", "Nodes could differ in ray"),
        (r"torch==[\d.]+", "torch==2.11.0", "but constraints.txt has"),
        (r"--python 3[\d.]+", "--python 3.15.1", "but the project needs <3.15,>=3.14"),
        (r"--python 3[\d.]+", "--python 3.14", "Nodes could differ in Python"),
        ("--dashboard-host=127.0.0.1", "--dashboard-host 0.0.0.0", "exposes the dashboard"),
        ("RAY_AUTH_MODE=token", "RAY_AUTH_MODE=disabled", "disables token authentication"),
        (" --disable-usage-stats", "", "Add --disable-usage-stats"),
        (r"--autoscaling-config=\S+", "", "No worker would be launched"),
        ("RAY_enable_autoscaler_v2=0", "", "Put RAY_enable_autoscaler_v2=0"),
        ("--port=6379", "--port=6380", "Use --address=$RAY_HEAD_IP:6380"),
        (": analysis\n", ": analysys\n", "There is no 'analysys'"),
        (r"  \S+: analysis\n", "", "gaze-harness/analysis: The project is built from this"),
        ("max_workers: [48]", "max_workers: 0", "No node type can take a run"),
    ],
)
def test_invalid_edit_reports_one_problem(list_problems, pattern, replacement, expected):
    (problem,) = list_problems(re.sub(pattern, replacement, fill_placeholders()))
    assert expected in problem


@pytest.mark.parametrize(
    ("pattern", "replacement", "expected"),
    [
        ("\nmax_workers: 12", "\nmax_workers: 1\nmax_workers: 12", "'max_workers' is given twice"),
        ("cluster_name: .*", "cluster_name: 2030-01-01", "'cluster_name' .* Quote it"),
        ("HttpTokens", "HttpTokens: required, HttpTokens", "'HttpTokens' is given twice"),
    ],
)
def test_yaml_error_names_line_and_key(load_cluster, pattern, replacement, expected):
    with pytest.raises(InputError, match=rf"line \d+: {expected}"):
        load_cluster(re.sub(pattern, replacement, fill_placeholders()))


def test_loader_matches_safe_load(load_cluster):
    assert load_cluster(fill_placeholders()).content == CONFIG


def test_setup_override_must_install_everything(list_problems):
    messages = list_problems(edit_config({f"{GPU}.worker_setup_commands": ["nvidia-smi"]}))
    assert len(messages) == 4 and all(line.startswith(f"{GPU}.worker_setup") for line in messages)


def test_results_and_data_mounts_are_rejected(list_problems, tmp_path):
    (tmp_path / "clone" / "results").mkdir(parents=True)
    (tmp_path / "corpus").mkdir()
    with (tmp_path / "corpus" / "measures.csv").open("wb") as file:
        file.truncate(30_000_000)
    mounts = {("file_mounts", name): str(tmp_path / name) for name in ("clone", "corpus")}
    clone, corpus = list_problems(edit_config(mounts))
    assert "clone/results" in clone and "over 20 MB" in corpus
    assert list_problems(edit_config(mounts | {"rsync_exclude": ["results/", "*.csv"]})) == []


def test_all_problems_are_reported(list_problems):
    edits = {"max_workers": "many", "provider.regoin": "x", f"{CPU}.min_workers": 2}
    assert sorted(
        problem.partition(":")[0] for problem in list_problems(edit_config(edits))
    ) == sorted(edits)


@pytest.mark.parametrize(
    "edits",
    [
        {GPU: REMOVED, f"{CPU}.resources.cpu_runs": REMOVED},
        {CPU: REMOVED},
        {f"{GPU}.node_config.InstanceType": "g5.2xlarge", "idle_timeout_minutes": 2.5},
        {f"{GPU}.node_config.SubnetIds": ["subnet-01234567"]},
    ],
)
def test_valid_edits_pass(list_problems, edits):
    assert list_problems(edit_config(edits)) == []


@pytest.mark.parametrize(
    "text",
    ["", "- a", "a: [", "a: &a [*a]", "a: 2030-13-45", "a: !!bool x", "a: !x y", "\0", "[a]: b"],
)
def test_invalid_yaml_is_rejected(load_cluster, text):
    with pytest.raises(InputError, match=r"cluster\.yaml"):
        load_cluster(text)


def test_missing_file_is_rejected():
    process = run_check("nothing.yaml")
    assert process.returncode == 2 and process.stderr.startswith("Error: Cannot read nothing.yaml")


def test_nulls_are_rejected_and_wrong_types_do_not_crash(list_problems):
    keys = {key[:length] for key, _ in iterate_leaves(CONFIG) for length in range(1, len(key) + 1)}
    for key in keys:
        for value in ([[1]], {"x": []}, "cd", -1):
            list_problems(edit_config({key: value}))
    remaining = [key for key in keys if not list_problems(edit_config({key: None}))]
    results = run_ray_validation(edit_config({key: None}) for key in remaining)
    for key, errors in zip(remaining, results, strict=True):
        assert errors or key == ("rsync_exclude", 0), key


def test_commands_and_guide_are_valid_shell(load_cluster):
    commands = [
        f"({command.text})" for command in load_cluster(fill_placeholders()).iterate_commands()
    ]
    blocks = [block for language, block in list_code_blocks("docs/aws.md") if language == "sh"]
    assert commands and blocks
    for script in commands + blocks:
        subprocess.run(["bash", "-n", "-c", script], check=True)


def create_stub_environment(directory, **scripts):
    """Return an environment whose PATH has only `scripts` and a few harmless programs."""
    (directory / "bin").mkdir()
    for name in ("bash", "sh", "grep", "setsid"):
        (directory / "bin" / name).symlink_to(shutil.which(name) or name)
    for name, script in scripts.items():
        (directory / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / "bin" / name).chmod(0o755)
    return {"PATH": str(directory / "bin"), "HOME": str(directory)}


def test_head_setup_is_idempotent(tmp_path):
    environment = create_stub_environment(tmp_path)
    setup = CONFIG["setup_commands"] + CONFIG["head_setup_commands"]
    (tmp_path / ".bashrc").touch()
    for command in [line for line in setup if "harness.env" in line] * 2:
        subprocess.run(["bash", "-c", command], env=environment, check=True)
    echo_command = ". ~/.bashrc; echo $HARNESS_ADDRESS $RAY_AUTH_MODE $PATH"
    output = subprocess.check_output(
        ["bash", "--norc", "-c", echo_command], env=environment, text=True
    )
    assert output.split() == ["auto", "token", f"{tmp_path}/venv/bin:{tmp_path}/bin"]


@pytest.mark.skipif(not shutil.which("setsid"), reason="needs setsid")
@pytest.mark.parametrize("worker", ["gpu", "cpu"])
def test_worker_shuts_down_after_raylet_exits(tmp_path, worker):
    os.mkfifo(tmp_path / "shutdown_arguments")
    environment = create_stub_environment(
        tmp_path,
        sleep=":",
        pgrep='echo >> ~/polls; [ "$(grep -c "" ~/polls)" -lt 3 ]',
        shutdown='echo "$@" > ~/shutdown_arguments',
    )
    user_data = CONFIG["available_node_types"][worker]["node_config"]["UserData"]
    subprocess.run(["bash", "-c", user_data], env=environment)
    arguments = subprocess.check_output(
        ["cat", tmp_path / "shutdown_arguments"], text=True, timeout=30
    )
    assert arguments == "-h now\n"
    assert (tmp_path / "polls").read_text() == "\n" * 3


# `ray up` with its ssh and rsync calls recorded, then one worker of each type, as the head would.
LAUNCH = """
import json, pathlib, sys
from ray.autoscaler._private import commands
from ray.autoscaler._private.providers import _get_node_provider

class Recorder:
    calls, sent = [], {}
    def check_call(self, call, **_):
        self.calls.append(call)
        if call[0] == "rsync" and pathlib.Path(call[-2]).is_file():
            self.sent[call[-1].partition(":")[2]] = pathlib.Path(call[-2]).read_text()

config = commands._bootstrap_config(json.load(sys.stdin), no_config_cache=True)
commands.try_logging_config(config)
commands.get_or_create_head_node(config, "file", False, False, True, None, _runner=Recorder())
on_head = json.loads(Recorder.sent["~/ray_bootstrap_config.yaml"])
provider = _get_node_provider(on_head["provider"], on_head["cluster_name"])
requests = []
provider.ec2_fail_fast.meta.client.meta.events.register(
    "provide-client-params.ec2.RunInstances", lambda params, **_: requests.append(dict(params))
)
for name in ("gpu", "cpu"):
    provider.create_node(on_head["available_node_types"][name]["node_config"], {}, 1)
record = {"calls": Recorder.calls, "sent": Recorder.sent, "requests": requests}
pathlib.Path.home().joinpath("launch.json").write_text(json.dumps(record))
"""


@pytest.fixture(scope="module")
def launch_record(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
        session = boto3.Session(region_name="us-east-1", **keys)
        ec2, iam = (session.client(name, endpoint_url=endpoint) for name in ("ec2", "iam"))
        for role in re.search(r"for ROLE in (.*);", GUIDE)[1].split():
            iam.create_instance_profile(InstanceProfileName=role)
        group = ec2.create_security_group(GroupName="launch", Description="launch")["GroupId"]
        before = ec2.describe_security_groups()["SecurityGroups"]
        image = ec2.describe_images()["Images"][0]["ImageId"]
        environment = {name.upper(): value for name, value in keys.items()} | {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": "us-east-1",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "HOME": str(home),
            # No ssh can be found, should a call miss the recorder.
            "PATH": str(home),
        }
        subprocess.run(
            [sys.executable, "-c", LAUNCH],
            input=json.dumps(expand_aliases(fill_placeholders(image, group))),
            text=True,
            cwd=ROOT,
            env=environment,
            check=True,
            timeout=180,
        )
        filters = [{"Name": "tag:ray-cluster-name", "Values": [CONFIG["cluster_name"]]}]
        reservations = ec2.describe_instances(Filters=filters)["Reservations"]
        return json.loads((home / "launch.json").read_text()) | {
            "group": group,
            "groups": (before, ec2.describe_security_groups()["SecurityGroups"]),
            "instances": [
                instance for reservation in reservations for instance in reservation["Instances"]
            ],
            "token": (home / ".ray" / "auth_token").read_text().strip(),
        }
    finally:
        server.stop()


def test_launch_uses_given_security_group(launch_record):
    before, after = launch_record["groups"]
    assert before == after
    assert {
        instance["InstanceType"]: (
            instance.get("InstanceLifecycle"),
            instance["IamInstanceProfile"]["Arn"].rpartition("/")[2],
            [group["GroupId"] for group in instance["SecurityGroups"]],
        )
        for instance in launch_record["instances"]
    } == {
        "m6i.xlarge": (None, "gaze-harness-head", [launch_record["group"]]),
        "g6.2xlarge": ("spot", "gaze-harness-worker", [launch_record["group"]]),
        "m6i.4xlarge": ("spot", "gaze-harness-worker", [launch_record["group"]]),
    }
    assert [request["MetadataOptions"]["HttpTokens"] for request in launch_record["requests"]] == [
        "required"
    ] * 2


def test_token_is_sent_only_as_file(launch_record):
    token, sent = launch_record["token"], launch_record["sent"]
    assert [name for name, text in sent.items() if token in text] == ["~/.ray/auth_token"]
    assert token not in json.dumps(launch_record["calls"])
    for_workers = json.loads(sent["~/ray_bootstrap_config.yaml"])["file_mounts"]
    assert set(for_workers) == {*CONFIG["file_mounts"], "~/.ray/auth_token"}


def test_head_starts_autoscaler_v1_with_token_and_no_cpus(launch_record, tmp_path):
    (call,) = [call for call in launch_record["calls"] if "ray start" in call[-1]]
    echo_command = "echo $RAY_enable_autoscaler_v2 $RAY_AUTH_MODE $RAY_OVERRIDE_RESOURCES"
    (script,) = shlex.split(call[-1])
    environment = create_stub_environment(tmp_path, ray=echo_command)
    output = subprocess.check_output(["bash", "-c", script], env=environment, text=True)
    version, mode, resources = output.split()
    assert (version, mode, json.loads(resources)) == ("0", "token", {"CPU": 0, "GPU": 0})
