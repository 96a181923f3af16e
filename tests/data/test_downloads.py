import gzip
import hashlib
import io
import json
import socket
import subprocess
import sys
import threading
import zipfile
from collections import Counter
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from harness.cli.data.fetch import fetch_datasets
from harness.data.directory import DataDirectory
from harness.data.downloads import transfer
from harness.data.downloads.download import download_to_data, get_downloads_directory
from harness.data.downloads.sources import DEFAULT_CORPORA, SOURCES
from harness.data.tasks.glue import GLUE
from harness.errors import InputError
from harness.study.data_requirements import find_data_requirements
from harness.study.loader import load_study
from harness.study.plan import open_data
from tests.support.builders import build_plan, write_study

WORDS, FIXATIONS = (f"/provo/{file.name}" for file in SOURCES["provo"].files)
CHUNKS = b"The DT B-NP\ncat NN I-NP\nsat VBD B-VP\n\n" * 60


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.request_counts[self.path] += 1
        fault = server.faults[self.path].pop(0) if server.faults.get(self.path) else None
        content = server.files.get(self.path)
        if content is None or isinstance(fault, int):
            return self.send_error(fault or 404)
        if fault == "corrupt":
            content = b"<html>Sign in</html>"
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if callable(fault):
            fault()
        self.wfile.write(content[:-1] if fault == "truncated" else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serve a loopback mirror, the only reachable URL. `publish` sets files and checksums."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.faults, server.request_counts = {}, {}, Counter()

    def publish(name, *contents, **changes):
        files = []
        for file, content in zip(SOURCES[name].files, contents, strict=True):
            server.files[f"/{name}/{file.name}"] = content
            pinned = file.checksum and f"sha256:{hashlib.sha256(content).hexdigest()}"
            files.append(replace(file, checksum=pinned, **changes))
        monkeypatch.setitem(SOURCES, name, replace(SOURCES[name], files=tuple(files)))

    server.publish = publish
    monkeypatch.setenv("HARNESS_MIRROR", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("HARNESS_NO_DOWNLOADS")
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    monkeypatch.setattr(transfer, "INITIAL_BACKOFF_SECONDS", 0)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def data_directory(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def run_fetch(data_directory, *arguments):
    app = typer.Typer()
    app.command()(fetch_datasets)
    return CliRunner().invoke(app, [*map(str, arguments), "--data", str(data_directory)])


def parse_statuses(result):
    return {entry["name"]: entry["status"] for entry in json.loads(result.stdout)}


def list_files(directory):
    return sorted(
        str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()
    )


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def publish_chunking(mirror):
    mirror.publish("conll2000", *[gzip.compress(CHUNKS)] * 2)
    mirror.publish("glove", build_zip({"glove.6B.50d.txt": "cat 1 2\n", "glove.6B.300d.txt": "no"}))


def publish_default_corpora(mirror):
    mirror.publish("geco", b"readings", b"material")
    mirror.publish("provo", b"words", b"fixations")
    mirror.publish("ucl", build_zip(dict.fromkeys(SOURCES["ucl"].files[0].members, "rows")))


def test_sources_use_https_and_are_verified():
    for file in (file for source in SOURCES.values() for file in source.files):
        assert file.hub_split or file.url.startswith("https://")
        algorithm, _, digest = (file.checksum or "").partition(":")
        has_size = file.examples or file.byte_count
        assert has_size or len(bytes.fromhex(digest)) == hashlib.new(algorithm).digest_size


@pytest.mark.parametrize("name", GLUE)
def test_glue_source_matches_task_definition(name):
    task = GLUE[name]
    files = SOURCES[f"glue/{task.title}"].files
    assert [file.name for file in files] == [f"{stem}.parquet" for stem in task.stems]
    assert tuple(file.examples for file in files) == task.official_sizes
    expected_splits = [(name, "train"), (name, f"validation{task.test_suffix}")]
    assert [file.hub_split for file in files] == expected_splits


def test_fetch_downloads_once_and_prints_terms(mirror, data_directory):
    mirror.publish("provo", b"words", b"fixations")
    result = run_fetch(data_directory, "provo")
    assert result.exit_code == 0 and "CC BY 4.0" in result.stdout and "Luke" in result.stdout
    assert list_files(data_directory) == sorted([WORDS[1:], FIXATIONS[1:]])
    assert (data_directory / WORDS[1:]).read_bytes() == b"words"
    (data_directory / "usual").touch()
    assert (data_directory / WORDS[1:]).stat().st_mode == (data_directory / "usual").stat().st_mode
    assert parse_statuses(run_fetch(data_directory, "provo", "--json")) == {"provo": "present"}
    assert mirror.request_counts == {WORDS: 1, FIXATIONS: 1}


@pytest.mark.parametrize("fault", [503, 429, "truncated", "corrupt"])
def test_transient_error_is_retried(mirror, data_directory, fault):
    mirror.publish("provo", b"words", b"fixations")
    mirror.faults[FIXATIONS] = [fault, fault]
    assert run_fetch(data_directory, "provo").exit_code == 0
    assert (data_directory / FIXATIONS[1:]).read_bytes() == b"fixations"


@pytest.mark.parametrize(
    ("fault", "attempt_count", "cause"),
    [
        (404, 1, "returned HTTP 404"),
        ("truncated", 3, "was interrupted"),
        ("corrupt", 3, "published checksum"),
    ],
)
def test_persistent_error_leaves_no_files_and_fetch_continues(
    mirror, data_directory, fault, attempt_count, cause
):
    mirror.publish("provo", b"words", b"fixations")
    mirror.publish("wordnet", b"synsets")
    mirror.faults[FIXATIONS] = [fault] * 9
    result = run_fetch(data_directory, "provo", "wordnet")
    assert (
        result.exit_code == 2
        and cause in result.stderr
        and f"in {data_directory / 'provo'}" in result.stderr
    )
    assert mirror.request_counts[FIXATIONS] == attempt_count
    assert list(data_directory.iterdir()) == [data_directory / "wordnet"]
    assert list_files(data_directory) == ["wordnet/corpora/wordnet.zip"]


def test_connection_error_is_not_retried(mirror, data_directory, monkeypatch):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "HARNESS_MIRROR", f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        )
        result = run_fetch(data_directory, "ucl")
    assert result.exit_code == 2 and "Retrying" not in result.stderr
    for part in (
        "could not be reached",
        f"fix.txt in {data_directory / 'ucl'}",
        "`harness sweep demo`",
    ):
        assert part in result.stderr


def test_unreachable_hub_is_not_retried(mirror, data_directory, monkeypatch):
    loaded = []
    monkeypatch.setattr("datasets.load_dataset", lambda *names, **_: loaded.append(names))
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        hub = huggingface_hub.HfApi(f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}")
        monkeypatch.setattr("huggingface_hub.dataset_info", hub.dataset_info)
        monkeypatch.delenv("HARNESS_MIRROR")
        result = run_fetch(data_directory, "glue")
    assert result.exit_code == 2 and not loaded and list_files(data_directory) == []
    assert result.stderr.count("nyu-mll/glue could not be loaded") == 8


@pytest.mark.parametrize("variable", ["HF_HUB_OFFLINE", "HARNESS_NO_DOWNLOADS"])
def test_offline_variable_blocks_requests(mirror, data_directory, tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    with pytest.raises(
        InputError, match=f"put train.txt.*{data_directory}/conll2000.*{variable}.*sweep demo"
    ):
        build_plan(
            tmp_path, {"task": "chunk", "method": "none"}, simulation=None, data=data_directory
        )
    assert run_fetch(data_directory, "provo").exit_code == 2 and not mirror.request_counts


def test_licensed_corpus_error_gives_instructions(mirror, data_directory):
    result = run_fetch(data_directory, "dundee", "celer")
    assert result.exit_code == 2 and not mirror.request_counts
    for part in (
        "apply to its authors",
        "berzak/celer",
        f"{data_directory}/dundee",
        f"{data_directory}/celer",
    ):
        assert part in result.stderr
    with pytest.raises(InputError, match=r"put sent_ia.tsv.*Apply at"):
        open_data(None, data_directory).get_corpus("celer")


def test_names_are_validated_before_download(mirror, data_directory):
    assert "Did you mean 'geco'?" in str(run_fetch(data_directory, "provo", "gecko").exception)
    assert "apply to a study" in str(run_fetch(data_directory, "provo", "--quick").exception)
    assert not mirror.request_counts


def test_extraction_ignores_other_members_and_paths(mirror, data_directory, tmp_path):
    members = {"../../eyetracking.RT.txt": "a", "in/eyetracking.fix.txt": "b", "../other": "c"}
    mirror.publish("ucl", build_zip(members))
    download_to_data("ucl", data_directory)
    written = [name for name in list_files(tmp_path) if not name.startswith("cache/locks")]
    assert written == ["data/ucl/eyetracking.RT.txt", "data/ucl/eyetracking.fix.txt"]


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (build_zip({"glove.6B.50d.txt": "0" * 5000}), "unpacks to over"),
        (build_zip({"other.txt": ""}), "contains 0 files named"),
        (b"no archive", "cannot be unpacked"),
        (b"0" * 5000, "sends over"),
    ],
    ids=["bomb", "missing", "corrupt", "unbounded"],
)
def test_invalid_archive_is_rejected(mirror, data_directory, monkeypatch, archive, cause):
    monkeypatch.setattr(transfer, "MAX_FILE_BYTES", 1000)
    mirror.publish("glove", archive)
    with pytest.raises(InputError, match=cause):
        download_to_data("glove", data_directory)
    assert not any(data_directory.iterdir())


def test_byte_count_is_verified_without_checksum(mirror, data_directory):
    mirror.publish("onestop", b"words", b"<html>", byte_count=5)
    assert "has 6 bytes instead of 5" in run_fetch(data_directory, "onestop").stderr
    mirror.publish("onestop", b"words", b"paths", byte_count=5)
    assert run_fetch(data_directory, "onestop").exit_code == 0
    assert sorted(path.name for path in data_directory.glob("onestop/*.zip")) == [
        "fixations_Paragraph_ordinary.csv.zip",
        "ia_Paragraph_ordinary.csv.zip",
    ]


def test_example_count_is_verified_without_checksum(mirror, data_directory):
    sentences = b"1\tYes\tyes\tINTJ\n\n" * 3
    mirror.publish("ud_ewt", sentences, sentences, b"<html>", examples=3)
    assert "contains 0 examples instead of 3" in run_fetch(data_directory, "pos").stderr
    mirror.publish("ud_ewt", *[sentences] * 3, examples=3)
    assert (
        run_fetch(data_directory, "pos").exit_code == 0
        and len(DataDirectory(data_directory).get_task("pos").test) == 3
    )


def test_glue_downloads_from_hub_or_mirror(mirror, data_directory, tmp_path, monkeypatch):
    repository = tmp_path / "repository"
    (repository / "rte").mkdir(parents=True)
    frame = pd.DataFrame(
        {"sentence1": '"Stop,"\the said.', "sentence2": "null", "label": [0, 1] * 10}
    )
    for split in ("train", "validation"):
        frame.to_parquet(repository / f"rte/{split}-00000-of-00001.parquet")
    (repository / "README.md").write_text(
        "---\nconfigs:\n- config_name: rte\n  data_dir: rte\n---\n"
    )
    mirror.publish("glue/RTE", *[frame.to_parquet()] * 2, examples=20, url=str(repository))
    assert parse_statuses(run_fetch(data_directory, "rte", "--json")) == {"glue/RTE": "fetched"}

    monkeypatch.setattr("huggingface_hub.dataset_info", lambda *_, **__: None)
    monkeypatch.delenv("HARNESS_MIRROR")  # RTE's only URL is now the local repository
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    task = open_data(None, tmp_path / "other").get_task("rte")
    assert task.train.text.to_sentences()[:2] == [['"Stop,"', "he", "said."], ["null"]]
    assert (
        task.checksum == DataDirectory(data_directory).get_task("rte").checksum
        and len(mirror.request_counts) == 2
    )


def test_plan_downloads_to_cache_and_reuses_it(
    mirror, data_directory, tmp_path, monkeypatch, capsys
):
    publish_chunking(mirror)
    grid = {"task": "chunk", "method": "none", "vectors": "glove/glove.6B.50d.txt"}
    first = build_plan(tmp_path, grid, simulation=None, data=data_directory)
    assert "This is large: 862 MB" in capsys.readouterr().err
    assert not any(data_directory.iterdir())
    assert list_files(get_downloads_directory() / "glove") == ["glove.6B.50d.txt"]

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert build_plan(tmp_path, grid, simulation=None, data=data_directory).runs == first.runs
    assert DataDirectory(data_directory).locate("chunk") == get_downloads_directory() / "conll2000"
    result = run_fetch(data_directory, tmp_path / "study.yaml", "--json")
    assert parse_statuses(result) == {"conll2000": "fetched", "glove": "fetched"}
    assert build_plan(tmp_path, grid, simulation=None, data=data_directory).runs == first.runs
    assert DataDirectory(data_directory).locate("chunk") == data_directory / "conll2000"
    assert set(mirror.request_counts.values()) == {1}


def test_incomplete_cache_entry_is_downloaded_again(mirror, data_directory):
    publish_chunking(mirror)
    expected = open_data(None, data_directory).get_task("chunk").checksum
    (get_downloads_directory() / "conll2000/test.txt.gz").unlink()
    assert DataDirectory(data_directory).locate("chunk") is None
    assert open_data(None, data_directory).get_task("chunk").checksum == expected


def test_user_files_take_precedence_over_downloads(mirror, data_directory):
    publish_chunking(mirror)
    (data_directory / "conll2000").mkdir()
    (data_directory / "conll2000/.DS_Store").touch()
    assert len(open_data(None, data_directory).get_task("chunk").test) == 60
    (data_directory / "conll2000/train.txt").write_bytes(CHUNKS)
    with pytest.raises(InputError, match=f"put test.txt.*{data_directory}/conll2000"):
        open_data(None, data_directory).get_task("chunk")
    result = run_fetch(data_directory, "chunk")
    assert result.exit_code == 2 and "partly filled" in result.stderr
    assert list_files(data_directory / "conll2000") == [".DS_Store", "train.txt"]
    (data_directory / "conll2000/test.txt").write_bytes(CHUNKS * 2)
    assert len(open_data(None, data_directory).get_task("chunk").test) == 120


def test_broken_symlink_is_not_replaced(mirror, data_directory):
    (data_directory / "conll2000").symlink_to(data_directory / "unmounted")
    with pytest.raises(InputError, match=r"put train.txt"):
        open_data(None, data_directory).get_task("chunk")
    assert not mirror.request_counts


def test_corpus_names_ignore_download_cache(mirror, data_directory, simulated):
    mirror.publish("meco", b"words", b"fixations")
    with pytest.raises(InputError):  # the download succeeds, but is not a valid corpus
        open_data(None, data_directory).get_corpus("meco-ge")
    assert DataDirectory(data_directory).locate("meco-ge") == get_downloads_directory() / "meco"
    assert open_data(None, data_directory).list_corpus_names() == ["geco", "provo", "ucl"]
    (data_directory / "mine").symlink_to(simulated.path / "noise")
    assert open_data(None, data_directory).list_corpus_names() == ["mine"]


def test_default_corpora_are_fetched_atomically(mirror, data_directory):
    publish_chunking(mirror)
    publish_default_corpora(mirror)
    mirror.faults[WORDS] = [404]
    arguments = ["klerke2019", "--set", "task=chunk", "--json"]
    assert (
        run_fetch(data_directory, *arguments).exit_code == 2
        and not DataDirectory(data_directory).has_corpus()
    )
    assert parse_statuses(run_fetch(data_directory, *arguments)) == {
        **dict.fromkeys(["conll2000", "glove"], "present"),
        **dict.fromkeys(DEFAULT_CORPORA, "fetched"),
    }
    assert mirror.request_counts["/geco/EnglishMaterial.xlsx"] == 1


def test_study_requirements_list_all_resources(data_directory):
    requirements = find_data_requirements(
        load_study("all", quick=True), open_data(None, data_directory)
    )
    assert set(requirements.directories) == {
        *("ud_ewt", "conll2000", "glue/SST-2", "glue/RTE", "glove", "wordnet", *DEFAULT_CORPORA)
    }
    assert requirements.encoders == ["google/bert_uncased_L-2_H-128_A-2"]


def test_simulated_study_downloads_nothing(mirror, data_directory, tmp_path):
    publish_default_corpora(mirror)
    assert "Nothing to fetch" in run_fetch(data_directory, "demo").stdout
    for grid in ({"corpus": "provo"}, {"corpus": "noise", "vectors": "glove/glove.6B.50d.txt"}):
        with pytest.raises(InputError, match="Missing data"):
            build_plan(tmp_path, {"method": "lexicon", **grid})
    assert (
        run_fetch(
            data_directory, write_study(tmp_path, {"method": "lexicon", "corpus": "ucl"})
        ).exit_code
        == 0
    )
    assert not mirror.request_counts


FETCH_WORDNET = """
import dataclasses, pathlib, sys
from harness.data.downloads import download
from harness.data.downloads.sources import SOURCES
files = (dataclasses.replace(SOURCES["wordnet"].files[0], checksum=sys.argv[2]),)
SOURCES["wordnet"] = dataclasses.replace(SOURCES["wordnet"], files=files)
download.download_to_data("wordnet", pathlib.Path(sys.argv[1]))
"""


@pytest.mark.parametrize("outcome", ["finishes", "is killed"])
def test_concurrent_download_waits_for_lock(mirror, data_directory, outcome):
    path = "/wordnet/corpora/wordnet.zip"
    mirror.publish("wordnet", b"synsets")
    started, may_finish = threading.Event(), threading.Event()
    mirror.faults[path] = [lambda: (started.set(), may_finish.wait(60))]
    command = [
        sys.executable,
        "-c",
        FETCH_WORDNET,
        data_directory,
        SOURCES["wordnet"].files[0].checksum,
    ]
    with subprocess.Popen(command) as first:
        assert started.wait(60)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as second:
            assert "Waiting for another process" in second.stderr.readline()
            assert DataDirectory(data_directory).locate("wordnet") is None
            if outcome == "is killed":
                first.kill()
                first.wait()
            may_finish.set()
            assert second.wait(60) == 0
    assert (
        list_files(data_directory) == [path[1:]]
        and (data_directory / path[1:]).read_bytes() == b"synsets"
    )
    assert mirror.request_counts[path] == (1 if outcome == "finishes" else 2)


def test_keyboard_interrupt_leaves_no_files(mirror, data_directory, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    mirror.publish("provo", b"words", b"fixations")
    monkeypatch.setattr(transfer._SizeLimitedWriter, "flush", interrupt)
    assert run_fetch(data_directory, "provo").exit_code == 130 and not any(data_directory.iterdir())
