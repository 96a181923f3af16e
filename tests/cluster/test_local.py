import ipaddress
import os
import re
import subprocess
import sys

from tests.support.builders import HARNESS, write_study
from tests.support.sandbox import require_namespaces

ADDRESS = re.compile(r'inet_addr\("([^"]+)"|inet_pton\(AF_INET6?, "([^"]+)"')
# A network namespace keeps any stray packet on this machine. It has an external address and a
# default route, as Ray would otherwise fall back to loopback regardless of its settings.
NETWORK_SETUP = (
    "ip link set lo up && ip link add outward type veth peer name nowhere"
    " && ip address add 192.0.2.2/24 dev outward && ip link set outward up"
    " && ip link set nowhere up"
    ' && ip route add default via 192.0.2.1 && exec "$@"'
)
ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-c", NETWORK_SETUP, "sh"]
SWEEP_AND_UI_SCRIPT = r"""
import json, pathlib, psutil, re, shutil, subprocess, sys, urllib.request
import ray  # with its default settings, under which it would listen on every interface
import harness
assert harness.load_study(sys.argv[2]).sweep().is_complete
assert psutil.Process().children() == [] and not ray.is_initialized()
shutil.move("results/study", "moved here")
ui = psutil.Popen([sys.argv[1], "ui", "moved here"], stdout=subprocess.PIPE, text=True)
try:
    address = re.search(r"http://[\d.]+:\d+", ui.stdout.readline())[0]

    def get(path, body=None):
        request = urllib.request.Request(address + path, body, {"Content-Type": "application/json"})
        return urllib.request.urlopen(request).read()

    assert b"<html" in get("/")
    search = b'{"experiment_ids": ["1"], "max_results": 9}'
    runs = json.loads(get("/api/2.0/mlflow/runs/search", search))["runs"]
    (report,) = [run["info"]["run_id"] for run in runs if run["info"]["run_name"] == "report"]
    assert len(runs) == 3
    pdf = get(f"/get-artifact?path=report.pdf&run_uuid={report}")
    assert pdf == pathlib.Path("moved here/report.pdf").read_bytes()
    assert json.loads(get("/ajax-api/3.0/mlflow/ui-telemetry"))["disable_ui_telemetry"]
    servers = ui.children(recursive=True)
finally:
    ui.terminate()
assert ui.wait(10) == 0
alive = psutil.wait_procs(servers, timeout=5)[1]
assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
"""


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_sweep_and_ui_use_only_loopback(tmp_path):
    require_namespaces("strace")
    # Some libraries keep their telemetry quiet under a test runner or in CI, so hide both.
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "HARNESS_CACHE")}
    calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-f", "--seccomp-bpf", "-s", "0", "-e", calls, "-o", tmp_path / "trace"]
    study = write_study(tmp_path, {"method": "lexicon", "corpus": "noise"})
    (tmp_path / "script.py").write_text(SWEEP_AND_UI_SCRIPT)
    command = [sys.executable, "script.py", HARNESS, study]
    subprocess.run(
        [*ISOLATED, *strace, *command], cwd=tmp_path, env=environment, check=True, timeout=300
    )

    socket_calls = [
        (line.split()[1].partition("(")[0], ipv4 or ipv6, "htons(53)" in line)
        for line in (tmp_path / "trace").read_text().splitlines()
        for ipv4, ipv6 in ADDRESS.findall(line)
    ]
    assert {"bind", "connect"} <= {call for call, _, _ in socket_calls}
    assert [call for call in socket_calls if not is_loopback(call[1]) or call[2]] == []


def test_ray_driver_rejects_early_ray_import():
    script = (
        "import ray; ray.init = None\n"  # if the guard fails, Ray still cannot start
        "from harness.cluster.local import init_local_ray\n"
        "init_local_ray(None, 1)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Ray was imported too early" in process.stderr
