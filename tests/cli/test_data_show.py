import json
import socket
from collections import Counter

import pytest
from typer.testing import CliRunner

from harness.cli import app
from harness.errors import InputError
from harness.inspection import inventory

WORDS = ("The", "dog", "ran.")
PATHS = {"a": [(1, 100), (3, 200), (2, 300), (3, 400)], "b": [(1, 150), ("", 90), (1, 250)]}


@pytest.fixture(autouse=True)
def block_connections(monkeypatch):
    def fail_on_connect(*arguments):
        pytest.fail("unexpected socket connection")

    monkeypatch.setattr(socket.socket, "connect", fail_on_connect)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def write_files(directory, **files):
    directory.mkdir(parents=True)
    for name, lines in files.items():
        (directory / name.replace("_", ".")).write_text("\n".join(lines) + "\n")


def build_conllu(*words):
    rows = [
        f"{n}\t{word}\t_\t{tag}\t_\t_\t_\t_\t_\t_" for n, (word, tag) in enumerate(words, start=1)
    ]
    return [*rows, ""] * 20


@pytest.fixture
def data_directory(tmp_path):
    """Two readers of four texts, one with total times only, and a tagging task."""
    texts = [f"{text},{n},{word}" for text in range(4) for n, word in enumerate(WORDS, start=1)]
    fixations = [
        f"{reader},{text},{n},{ms}"
        for reader in PATHS
        for text in range(4)
        for n, ms in PATHS[reader]
    ]
    write_files(
        tmp_path / "lab",
        texts_csv=["text,position,word", *texts, "unread,1,Hm"],
        fixations_csv=["reader,text,position,duration", *fixations],
    )
    totals = [f"c,{row},{100 + n}" for n, row in enumerate(texts)]
    write_files(tmp_path / "[red]totals", measures_csv=["reader,text,position,word,total", *totals])
    train = build_conllu(("A", "DET"), ("cat", "NOUN"), ("mat", "NOUN"))
    test = build_conllu(("the", "DET"), ("cat", "NOUN"), ("ran", "VERB"), ("dog", "NOUN"))
    write_files(tmp_path / "tags", train_conllu=train, dev_conllu=test, test_conllu=test)
    return tmp_path


def run_data_command(data_directory, *arguments):
    command = ["data", *arguments, "--data", str(data_directory)]
    if arguments[0] == "show":
        command.append("--offline")
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_show(data_directory, *arguments):
    return json.loads(run_data_command(data_directory, "show", *arguments, "--json"))


def run_list(data_directory, *arguments):
    return {
        entry["name"]: entry
        for entry in json.loads(run_data_command(data_directory, "list", *arguments, "--json"))
    }


def get_sizes(output):
    return [output[key] for key in ("readers", "texts", "words", "rows", "fixations")]


def get_measure_sums(output):
    return {
        name: (entry["count"], entry["sum"])
        for name, entry in output["measures"].items()
        if name in ("early", "late", "total")
    }


def test_show_corpus_statistics(data_directory):
    output = run_show(data_directory, "lab")
    assert get_sizes(output) == [2, 4, 12, 24, 28]
    assert get_measure_sums(output) == {
        "early": (12, 1800),
        "late": (12, 3800),
        "total": (16, 5600),
    }
    assert output["measures"]["early"]["null_share"] == 0.5
    assert output["measures"]["skip"]["mean"] == 0.5
    assert output["coverage"] == {"tags": 75}
    assert output["notes"] == {"texts that nobody read, dropped": 1}
    unions = [
        view for view in output["views"] if (view["measure"], view["view"]) == ("early", "union")
    ]
    assert [view["occupancy"][0] for view in unions if view["level"] == "token"] == [50, 50]
    # 3 measures x 2 levels x 2 binnings. No token has late times from two readers, so the
    # token-level late variance is undefined. The 7 other measures have only their means.
    view_counts = Counter(view["view"] for view in output["views"])
    assert view_counts == {"mean": 40, "median": 12, "variance": 10, "union": 12}
    variances = {(v["measure"], v["level"]) for v in output["views"] if v["view"] == "variance"}
    assert ("late", "token") not in variances
    assert all(sum(view["occupancy"]) == pytest.approx(100) for view in output["views"])


def test_show_pooled_corpora(data_directory):
    output = run_show(data_directory, "lab+[red]totals")
    assert get_sizes(output) == [3, 8, 24, 36, 28]
    assert get_measure_sums(output) == {"total": (28, 5600 + 1266)}
    assert "[red]totals has no first-pass times" in output["unavailable"]


def test_show_corpus_without_views(tmp_path):
    write_files(
        tmp_path / "one", measures_csv=["reader,text,position,word,total", "a,1,1,Hi,200.5"]
    )
    output = run_show(tmp_path, "one")
    assert (get_measure_sums(output), output["views"]) == ({"total": (1, 200.5)}, [])
    assert "too few texts" in run_data_command(tmp_path, "show", "one")


def test_show_no_trim_start(tmp_path):
    write_files(
        tmp_path / "late",
        texts_csv=["text,position,word", "1,1,a", "1,2,b"],
        fixations_csv=["reader,text,position,duration", "a,1,2,100", "a,1,1,200"],
    )
    assert get_measure_sums(run_show(tmp_path, "late"))["total"] == (1, 200)
    assert get_measure_sums(run_show(tmp_path, "late", "--no-trim-start"))["total"] == (2, 300)


def test_show_task_statistics(data_directory):
    output = run_show(data_directory, "tags")
    assert (output["kind"], output["metric"], output["majority_score"]) == (
        "tagging",
        "accuracy",
        50,
    )
    assert output["sizes"] == {"train": 20, "dev": 20, "test": 20}
    assert {label: n for label, n in output["labels"].items() if n} == {"DET": 20, "NOUN": 40}
    assert "40  NOUN" in run_data_command(data_directory, "show", "tags")


def test_names_are_not_parsed_as_markup(data_directory):
    assert run_data_command(data_directory, "show", "[red]totals").startswith("[red]totals: ")
    assert "  [red]totals  corpus    1 readers, 4 texts" in run_data_command(data_directory, "list")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("labb", "Did you mean 'lab'"),
        ("tgas", "Did you mean 'tags'"),
        ("glove", "no corpus or task 'glove'"),
        ("lab+", "no corpus or task ''"),
        ("lab+pos", "Only corpora can be pooled"),
        ("lab+lab", "with itself"),
        ("dundee", "apply to its authors"),
    ],
)
def test_show_rejects_invalid_name(data_directory, name, message):
    with pytest.raises(InputError, match=message):
        run_show(data_directory, name)


def test_list_local_and_downloadable_data_sets(data_directory):
    write_files(data_directory / "encoder", config_json=["{}"])
    output = run_list(data_directory)
    assert get_sizes(output["lab"]["sizes"]) == [2, 4, 12, 24, 28]
    assert (output["tags"]["type"], output["tags"]["sizes"]["train"]) == ("task", 20)
    statuses = [output[name]["status"] for name in ("lab", "provo", "sst2", "celer")]
    assert statuses == ["present", "open", "open", "licensed"]
    assert "encoder" not in output
    assert "no such directory" in run_data_command(data_directory / "nowhere", "list")


def test_list_reports_invalid_data_sets(data_directory):
    write_files(
        data_directory / "negative",
        measures_csv=["reader,text,position,word,total", "a,1,1,Hi,-200"],
    )
    write_files(data_directory / "twice", measures_csv=[], measures_csv_gz=[])
    write_files(data_directory / "twice-tags", train_conllu=[], train_conllu_gz=[])
    write_files(data_directory / "ucl", eyetracking_RT_txt=[])
    write_files(data_directory / "conll2000", train_txt=["one"], test_txt=["two"])
    output = run_list(data_directory)
    errors = {name: entry["fault"] for name, entry in output.items() if entry["status"] == "broken"}
    assert set(errors) == {"negative", "twice", "twice-tags", "ucl", "chunk"}
    assert "line 2" in errors["negative"]
    assert "eyetracking.fix.txt" in errors["ucl"]
    assert errors["twice"] in run_data_command(data_directory, "list")
    corpus = run_show(data_directory, "lab")
    assert (list(corpus["coverage"]), set(corpus["task_faults"])) == (
        ["tags"],
        {"chunk", "twice-tags"},
    )


def test_list_reads_large_data_set_only_with_check(data_directory, monkeypatch):
    monkeypatch.setitem(inventory.MAX_EAGER_READ_BYTES, "corpus", 10)
    assert run_list(data_directory)["lab"]["sizes"] == {}
    assert "not read without --check" in run_data_command(data_directory, "list")
    assert run_list(data_directory, "--check")["lab"]["sizes"]["rows"] == 24


def test_show_provo_matches_published_values(real_data, tmp_path):
    (tmp_path / "provo").symlink_to(real_data.path / "provo")
    output = run_show(tmp_path, "provo")
    assert get_sizes(output)[:4] == [84, 55, 2_743, 230_412]
    assert 228_883 - output["fixations"] in output["notes"].values()
    assert get_measure_sums(output) == {
        "early": (128_807, 32_767_200),
        "late": (47_731, 13_183_282),
        "total": (153_566, 45_950_482),
    }
    assert output["measures"]["early"]["null_share"] == 101_605 / 230_412
