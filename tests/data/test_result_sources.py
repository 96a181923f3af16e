"""Tests of `compare` on mapped columns, trackers' exports and lm-evaluation-harness logs."""

import csv
import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import harness
from harness.cli import app
from harness.data.scores.options import InputOptions
from harness.data.scores.table import read_scores
from harness.errors import InputError

RUNS = pd.DataFrame(
    {
        "config": ["small"] * 5 + ["große"] * 5,
        "seed": [*range(5)] * 2,
        "test_f1": [0.50, 0.52, 0.51, 0.54, 0.53, 0.71, 0.70, 0.73, 0.74, 0.72],
    }
)
COLUMNS = ["system=config", "score=test_f1"]
EXPECTED = {(system, str(seed)): score for system, seed, score in RUNS.to_numpy()}


def read(source, column=(), where=(), ignore=(), decimal_mark=None, **options):
    parsed = InputOptions.parse(column, where, ignore, "utf-8", decimal_mark)
    return read_scores(source, None, None, options=parsed, **options)


def get_scores(table):
    return {(run.system, run.seed): run.scores.full_score for run in table.runs}


def test_command_passes_input_options(tmp_path, monkeypatch):
    rows = pd.concat([RUNS.assign(split="test"), RUNS.assign(split="dev", test_f1=0.1)])
    rows.assign(dataset=range(20)).to_csv(tmp_path / "r.csv", index=False, encoding="cp1252")
    reports = []
    monkeypatch.setattr("harness.cli.compare.print_report", reports.append)
    monkeypatch.setattr("harness.report_writer.write_report", lambda *_: None)
    options = "--column system=config --column score=test_f1 --where split=test --ignore dataset"
    command = f"compare r.csv --baseline small {options} --encoding cp1252 --decimal-mark ."
    monkeypatch.chdir(tmp_path)
    CliRunner().invoke(app, command.split(), catch_exceptions=False)
    (row,) = reports[0].comparisons.to_dict("records")
    assert (row["system"], row["gain"], row["verdict"]) == ("große", pytest.approx(0.2), "helps")
    assert "10 rows of r.csv dropped by --where split=test." in "".join(reports[0].findings)
    plain = RUNS.set_axis(["system", "seed", "score"], axis=1)
    assert row["p"] == harness.compare(plain, baseline="small").comparisons["p"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--column system=HEADER. It has: config, seed, test_f1"),
        ({"column": "system=config"}, "--column score=HEADER. It has: config, seed, test_f1"),
        ({"column": ["system=config", "score=f1"]}, "'f1'.* It has: config, seed, test_f1"),
        ({"column": "sytem=config"}, "Did you mean 'system'"),
        ({"column": [*COLUMNS, "unit=seed"]}, "unit=... has no effect"),
        ({"column": COLUMNS, "where": "split=test"}, "no such column. It has: config"),
        ({"column": COLUMNS, "where": "config=smal"}, "Did you mean 'small'"),
        ({"column": COLUMNS, "where": ["seed=1", "seed=2"]}, "no finished run matches"),
        ({"column": COLUMNS, "ignore": "seed"}, "no unused column"),
    ],
)
@pytest.mark.parametrize("is_frame", [False, True])
def test_error_names_columns(tmp_path, options, message, is_frame):
    RUNS.to_csv(tmp_path / "r.csv", index=False)
    with pytest.raises(InputError, match=message):
        read(RUNS if is_frame else tmp_path / "r.csv", **options)


def test_wandb_export_drops_unfinished_runs(tmp_path):
    crashed = RUNS[:1].assign(State="crashed", test_f1=0.1)
    rows = pd.concat([crashed, RUNS.assign(State="finished")]).assign(Notes='a, "b"\nc', Name="x")
    rows.to_csv(tmp_path / "r.csv", index=False, quoting=csv.QUOTE_ALL)
    table = read(tmp_path / "r.csv", COLUMNS)
    assert get_scores(table) == EXPECTED
    assert table.notes == ["1 rows dropped because state is crashed."]
    assert table.used_columns == ["system (config)", "seed", "score (test_f1)"]
    assert table.ignored_columns == ["State", "Notes", "Name"]
    assert get_scores(read(tmp_path / "r.csv", COLUMNS, "State=crashed")) == {("small", "0"): 0.1}


def test_mlflow_export_has_prefixes_and_parent_runs(tmp_path):
    rows = RUNS.set_axis(["params.config", "params.seed", "metrics.test_f1"], axis=1)
    rows = pd.concat([rows, pd.DataFrame({"params.config": ["small"]})]).assign(status="FINISHED")
    rows.to_csv(tmp_path / "r.csv")
    columns = ["system=params.config", "score=metrics.test_f1"]
    with pytest.raises(InputError, match=r"line 12: 'seed' is missing.*--where 'params.seed!='"):
        read(tmp_path / "r.csv", columns)
    assert get_scores(read(tmp_path / "r.csv", columns, "params.seed!=")) == EXPECTED
    with pytest.raises(InputError, match=r"'params.dataset' would be ignored"):
        read(rows[:10].assign(**{"params.dataset": list("aaaaabbbbb")}), columns)


def test_unknown_status_does_not_keep_crashed_run():
    rows = RUNS.assign(state=["crashed", "paused", *["finished"] * 8])
    assert get_scores(read(rows, COLUMNS)).keys() == EXPECTED.keys() - {("small", "0")}


def test_per_example_rows_need_no_seed_and_keep_failures():
    rows = pd.DataFrame({"system": list("aabb"), "example": [1, 2, 1, 2], "score": [0, 1, 1, 1]})
    rows["status"] = ["failed", *["finished"] * 3]
    assert get_scores(read(rows)) == {("a", "0"): 0.5, ("b", "0"): 1}


@pytest.mark.parametrize(
    ("texts", "decimal_mark", "expected"),
    [
        (["1,204", "1,198"], None, "--decimal-mark"),
        (["1,204", "2"], None, "--decimal-mark"),
        (["1,204", "1,5"], ".", "contradicts"),
        (["1,204", "1,198"], ",", [1.204, 1.198]),
        (["1,204", "1,198.5"], ".", [1204, 1198.5]),
        (["1,204", "998"], ",", [1.204, 998]),
        (["1.204", "998"], ",", [1204, 998]),
        (["1,204", "0,998"], None, [1.204, 0.998]),
        (["1.204", "1.198"], None, [1.204, 1.198]),
    ],
)
def test_decimal_mark_resolves_ambiguity(texts, decimal_mark, expected):
    rows = pd.DataFrame({"system": "a", "seed": [0, 1], "score": texts})
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read(rows, decimal_mark=decimal_mark)
    else:
        assert list(get_scores(read(rows, decimal_mark=decimal_mark)).values()) == expected


def write_log(root, model, scores, task="arc", seed=0, filters=("none",), entry=None, **fields):
    """Write a log of the metric `acc`, and the results file, as lm-evaluation-harness does."""
    directory, date = root / model.replace("/", "__"), f"2025-01-02T03-04-0{seed}.678"
    directory.mkdir(parents=True, exist_ok=True)
    samples = [
        {"doc_id": index, "doc": {"question": f"q{index}", "label": index % 2}, "target": "1"}
        | {"resps": [[["-1.5", "False"]]], "filter": name, "doc_hash": f"h{index}", "acc": score}
        | {key: values[index] for key, values in fields.items()}
        for name in filters
        for index, score in enumerate(scores)
    ]
    lines = "".join(json.dumps(sample) + "\n" for sample in samples)
    (directory / f"samples_{task}_{date}.jsonl").write_text(lines)
    summary = {
        "model_name": model,
        "config": {"random_seed": seed, "torch_seed": seed},
        "configs": {task: {"metric_list": [{"metric": "acc", **(entry or {})}]}},
    }
    (directory / f"results_{date}.json").write_text(json.dumps(summary))


def test_logs_give_systems_seeds_and_tasks(tmp_path):
    write_log(tmp_path, "org/base", [1.0, 0.0, 0.0, 0.0], "arc_easy")
    write_log(tmp_path, "org/base", [True, True, False, False], "arc_easy", seed=1)
    write_log(tmp_path / "new", "org/tuned", [1.0, 1.0, 1.0, 0.0], "arc_easy")
    write_log(tmp_path, "org/base", [0.0, 1.0], "gsm8k", filters=["strict", "flexible"])
    with pytest.raises(InputError, match="--where 'filter!=flexible'"):
        read(tmp_path)
    table = read(tmp_path, where="filter!=flexible")
    assert table.notes == ["2 rows dropped by --where filter!=flexible."]
    assert table.used_columns[-1] == "score (acc)"
    runs = table.runs
    assert {(run.task, run.system, run.seed): run.scores.full_score for run in runs} == {
        ("arc_easy", "org/base", "0"): 0.25,
        ("arc_easy", "org/base", "1"): 0.5,
        ("arc_easy", "org/tuned", "0"): 0.75,
        ("gsm8k", "org/base", "0"): 0.5,
    }
    runs = read(tmp_path, "system=directory1", "task=arc_easy").runs
    assert {run.system for run in runs} == {"new", "org__base"}


@pytest.mark.parametrize(
    ("fields", "message", "options"),
    [
        ({"acc_norm": [0, 0, 0, 0]}, "metrics acc, acc_norm", {"column": "score=acc"}),
        ({"doc_hash": list("wxyz")}, "another doc_hash", {"ignore": "doc_hash"}),
        ({"entry": {"higher_is_better": False}}, "Pass --lower", {"lower_is_better": True}),
        ({"entry": {"aggregation": "perplexity"}}, "not aggregated by a mean", None),
        ({"acc": [[0, 1]] * 4}, "is not a number", None),
        ({"doc_id": [0, 1, 2, 2]}, "a second evaluation", None),
        ({"doc_id": [0, 1, 2, 4]}, "lacks examples", None),
        ({"doc": [{"passage": p} for p in "ppqq"]}, "unit=doc.passage", {"ignore": "doc.passage"}),
    ],
)
def test_ambiguous_log_is_rejected(tmp_path, fields, message, options):
    write_log(tmp_path, "a", [1, 1, 1, 0], **fields)
    write_log(tmp_path, "b", [1, 0, 0, 0])
    with pytest.raises(InputError, match=message):
        read(tmp_path)
    if options:
        assert get_scores(read(tmp_path, **options)) == {("a", "0"): 0.75, ("b", "0"): 0.25}


def test_directory_without_logs_is_rejected(tmp_path):
    with pytest.raises(InputError, match="--log_samples"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("column", "ignore"),
    [
        ("params.position", ()),
        ("params.position", "params.position"),
        ("config.example", ()),
        ("params.task", "params.task"),
        ("position", "position"),
    ],
)
def test_tracker_parameter_is_ignored(column, ignore):
    table = read(RUNS.assign(**{column: "last"}), COLUMNS, ignore=ignore)
    assert (get_scores(table), table.ignored_columns) == (EXPECTED, [column])


def test_decoding_error_suggests_encoding_option(tmp_path):
    RUNS.to_csv(tmp_path / "r.csv", index=False, encoding="cp1252")
    with pytest.raises(InputError, match=r"line 7: .*--encoding"):
        read(tmp_path / "r.csv", COLUMNS)
