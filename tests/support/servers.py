"""Real servers on loopback, for the duration of a test."""

import os
import re
import signal
import socket
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support.builders import start_interruptible_cli
from tests.support.sandbox import wait_until


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def build_s3_environment(port):
    """Return variables that confine S3 clients to dummy credentials and the loopback `port`."""
    return {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def start_s3_server(port, directory):
    return _run_server(["moto.server", "--host=127.0.0.1", f"--port={port}"], port, directory)


@contextmanager
def serve_bucket(directory):
    """Yield the bucket `lab` of a new S3 server, which the environment's S3 clients then use."""
    import boto3
    import s3fs

    port = find_free_port()
    with start_s3_server(port, directory), pytest.MonkeyPatch.context() as patch:
        for name, value in build_s3_environment(port).items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()  # a cached client has another server's port
        yield boto3.Session().resource("s3").create_bucket(Bucket="lab")


def start_mlflow_server(port, directory):
    options = ["--host=127.0.0.1", f"--port={port}", "--workers=1"]
    store = [f"--backend-store-uri=sqlite:///{directory}/server.db"]
    return _run_server(["mlflow", "server", *options, *store], port, directory)


def start_relay(port, target):
    """Proxy `port` to `target`, so that a test can cut the connection and keep the server."""
    return _run_server(["tests.support.relay", str(port), str(target)], port, None)


@contextmanager
def _run_server(command, port, directory):
    """Run a server module, and SIGKILL it on exit to simulate a power failure."""
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = psutil.Popen([sys.executable, "-m", *command], cwd=directory, env=environment)
    try:
        assert wait_until(lambda: is_listening(port))
        yield
    finally:
        for process in [server, *server.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


@contextmanager
def start_ui(out, **options):
    """Yield the URL of `harness ui`, and assert that SIGINT then stops it cleanly."""
    with start_interruptible_cli("ui", out, "--port", str(find_free_port()), **options) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/\S+", server.stdout.readline())[0]
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0
