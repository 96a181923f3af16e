"""`sweep.log` and `--log-level`, without Ray."""

import logging
import resource

import pytest

from harness.logs import (
    LOG_FILES,
    LOG_HEADER,
    configure_logging,
    log_to_directory,
    redirect_library_warnings,
)

logger = logging.getLogger("harness.example")


@pytest.fixture(autouse=True)
def reset_logging():
    configure_logging(None)
    yield
    configure_logging(None)


@pytest.mark.parametrize(
    ("level", "expected_stderr", "expected_file"),
    [
        (None, [], ["info", "warning", "library"]),
        ("error", [], ["info", "warning", "library"]),
        ("warning", ["warning", "library"], ["info", "warning", "library"]),
        ("debug", ["debug", "info", "warning", "library"], ["debug", "info", "warning", "library"]),
    ],
)
def test_level_selects_records(tmp_path, capsys, level, expected_stderr, expected_file):
    configure_logging("info")
    configure_logging(level)
    redirect_library_warnings("example_library")
    with log_to_directory(tmp_path) as path:
        for name in ("debug", "info", "warning"):
            getattr(logger, name)(name)
        logging.getLogger("example_library.module").warning("library")
    assert [line.split()[-1] for line in capsys.readouterr().err.splitlines()] == expected_stderr
    assert [line.split()[-1] for line in path.read_text().splitlines()[1:]] == expected_file


def test_credentials_are_redacted(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "secret-token")
    with pytest.raises(ValueError), log_to_directory(tmp_path) as path:
        logger.info("%s", {"AWS_SECRET_ACCESS_KEY": "secret/key+1", "region": "eu-west-1"})
        logger.info("http://user:secret@127.0.0.1/api")
        logger.info("AKIA%s", "X" * 16)
        raise ValueError("invalid secret-token")
    log = path.read_text()
    assert "secret" not in log and "AKIA" not in log
    assert "eu-west-1" in log and "ValueError: invalid [redacted]" in log


def test_user_files_are_unchanged(tmp_path):
    (tmp_path / LOG_FILES[0]).touch()
    (tmp_path / LOG_FILES[1]).symlink_to(tmp_path / "missing")
    with log_to_directory(tmp_path) as path:
        logger.error("message")
    assert path is None
    assert (tmp_path / LOG_FILES[0]).read_text() == "" and not (tmp_path / "missing").exists()


def test_write_error_drops_record_silently(tmp_path, capsys):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with log_to_directory(tmp_path) as path:
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        try:
            logger.error("dropped")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        logger.error("written")
    header, line = path.read_bytes().splitlines(keepends=True)
    assert (header, line.split()[-1], capsys.readouterr().err) == (LOG_HEADER, b"written", "")
