import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import harness
from tests.support import builders
from tests.support.builders import read_report_text

RNG = np.random.default_rng(0)
BY_SEED = pd.DataFrame(
    {
        "system": np.repeat(["old", "new"], 6),
        "seed": [*range(6)] * 2,
        "score": RNG.normal(np.repeat([0.8, 0.83], 6), 0.005),
    }
)
LABELS = RNG.integers(2, size=120)
PREDICTIONS = pd.DataFrame(
    [
        (system, seed, example, label, label if RNG.random() < skill else 1 - label)
        for system, skill in (("old", 0.7), ("new", 0.9))
        for seed in range(5)
        for example, label in enumerate(LABELS)
    ],
    columns=["system", "seed", "example", "label", "prediction"],
)


def compute_contrast(table, **options):
    return harness.compare(table, baseline="old", **options).comparisons.iloc[0]


def test_seed_scores_match_paired_t_test():
    old, new = BY_SEED["score"].to_numpy().reshape(2, 6)
    row, test = compute_contrast(BY_SEED), stats.ttest_rel(new, old)
    assert [row["gain"], row["p"], row["low"]] == pytest.approx(
        [(new - old).mean(), test.pvalue, test.confidence_interval().low]
    )
    assert (row["system"], row["verdict"], row["note"]) == ("new", "helps", "this test set only")
    assert compute_contrast(BY_SEED, lower_is_better=True)["verdict"] == "hurts"


@pytest.mark.parametrize(
    ("name", "reference_metric"),
    [
        ("accuracy", metrics.accuracy_score),
        ("f1", metrics.f1_score),
        ("matthews", metrics.matthews_corrcoef),
    ],
)
def test_metrics_match_sklearn_in_any_row_order(name, reference_metric):
    scores = PREDICTIONS.groupby(["system", "seed"]).apply(
        lambda run: reference_metric(run["label"], run["prediction"])
    )
    row = compute_contrast(PREDICTIONS.sample(frac=1, random_state=0), metric=name)
    assert row["gain"] == pytest.approx(100 * (scores["new"] - scores["old"]).mean())
    assert row["se"] == pytest.approx(compute_contrast(PREDICTIONS, metric=name)["se"])


def test_example_scores_match_predictions():
    scores = PREDICTIONS.assign(score=(PREDICTIONS["label"] == PREDICTIONS["prediction"]) * 1.0)
    assert compute_contrast(scores)["p"] == pytest.approx(
        compute_contrast(PREDICTIONS, metric="accuracy")["p"]
    )


def test_words_are_not_test_units():
    words = pd.concat([PREDICTIONS.assign(position=n) for n in (1, 2, 3)])
    assert compute_contrast(words, metric="accuracy")["se"] == pytest.approx(
        compute_contrast(PREDICTIONS, metric="accuracy")["se"]
    )


def test_missing_seed_is_counted_and_tasks_are_pooled():
    report = harness.compare(
        pd.concat([BY_SEED.assign(task="a"), BY_SEED[:-1].assign(task="b")]), baseline="old"
    )
    assert report.comparisons["seeds"].tolist() == [6, 5]
    assert "1 is missing" in report.findings[0]
    assert report.effects[["name", "helps_in_at_least"]].to_numpy().tolist() == [["new", 2]]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (pd.concat([BY_SEED, BY_SEED[:1]]), {}, "line 13: a second row"),
        (
            BY_SEED.assign(score=BY_SEED["score"].mask(BY_SEED.index == 2)),
            {},
            "line 3: 'score' is missing",
        ),
        (BY_SEED.replace("old", "olde"), {}, "Did you mean 'olde'"),
        (BY_SEED.assign(seed=range(12)), {}, "No system shares a seed"),
        (
            BY_SEED.assign(system=["old"] * 6 + ["new"] * 5 + ["New"]),
            {},
            "line 12.*spelled another way",
        ),
        (PREDICTIONS, {}, "no 'score' column.*--metric"),
        (PREDICTIONS[:-1], {"metric": "f1"}, "lacks examples"),
        (PREDICTIONS.assign(label=PREDICTIONS["prediction"]), {"metric": "f1"}, "another label"),
        (
            PREDICTIONS.replace({"label": {0: "no", 1: "yes"}}),
            {"metric": "accuracy"},
            "never predicted",
        ),
        (PREDICTIONS, {"metric": "f1", "positive": "yes"}, "--positive"),
        (BY_SEED, {"alpha": 0.7}, r"alpha must be in \(0, 0.5\), got 0.7"),
        (BY_SEED, {"margin": -1}, "margin must be greater than 0, got -1"),
        (BY_SEED, {"gain": float("nan")}, "gain must be greater than 0, got nan"),
    ],
)
def test_invalid_input_is_rejected(table, options, message):
    with pytest.raises(harness.InputError, match=message):
        compute_contrast(table, **options)


def test_report_escapes_system_names(tmp_path):
    name = "=1+1 #x $y_z$ <b> 模型"
    BY_SEED.replace("new", name).to_csv(
        tmp_path / "mine.csv", sep=";", decimal=",", index=False, encoding="utf-16"
    )
    for _ in range(2):
        assert (
            builders.run_cli("compare", "mine.csv", "--baseline", "old", cwd=tmp_path).returncode
            == 0
        )
    out = tmp_path / "results/mine"
    row = pd.read_csv(out / "comparisons.csv").iloc[0]
    assert (row["system"], row["gain"]) == (
        f"'{name}",
        pytest.approx(compute_contrast(BY_SEED)["gain"]),
    )
    page = read_report_text(out, pages=1).replace(" ", "")
    assert "Columnsused:system,seed,score.Columnsignored:none." in page
    assert f"{row['gain']:+.4f}" in page and "=1+1#x$y_z$<b>[U+6A21][U+578B]" in page
    assert (
        r"=1+1 \#x \$y\_z\$ \textless{}b\textgreater{}"
        in (out / "tables/all-contrasts.tex").read_text()
    )
    (tmp_path / "runs.csv").write_text("mine")
    assert (
        builders.run_cli(
            "compare", "mine.csv", "--baseline", "old", "--out", ".", cwd=tmp_path
        ).returncode
        == 2
    )


def test_compare_imports_neither_torch_nor_ray(tmp_path):
    PREDICTIONS.to_csv(tmp_path / "p.csv", index=False)
    script = (
        "import sys, harness; harness.compare('p.csv', baseline='old', metric='f1', out='out')\n"
        "print(*{'torch', 'ray', 'mlflow'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip()
        == ""
    )


def test_pooled_false_positive_rate():
    grid = pd.MultiIndex.from_product(
        [["old", *"abcdefgh"], list("xyz"), range(10)], names=["system", "task", "seed"]
    )
    rng, table = np.random.default_rng(1), grid.to_frame(index=False)
    reports = (
        harness.compare(table.assign(score=rng.normal(size=len(table))), baseline="old")
        for _ in range(40)
    )
    assert sum("Tested together" in " ".join(report.findings) for report in reports) <= 3


def test_constant_difference_is_not_tested():
    old = BY_SEED["score"][:6].to_numpy()
    row = compute_contrast(BY_SEED.assign(score=[*old, *(old + 0.1)]))
    assert (row["se"], row["verdict"], "cannot be tested" in row["note"]) == (0, "undecided", True)


def test_labels_differing_by_case_stay_distinct():
    cased = PREDICTIONS.replace({name: {0: "US", 1: "us"} for name in ("label", "prediction")})
    assert (
        compute_contrast(cased, metric="accuracy")["gain"]
        == compute_contrast(PREDICTIONS, metric="accuracy")["gain"]
    )


def build_identical_systems(classes=("entailment", "neutral", "contradiction")):
    """Return two systems with the same predictions, 80% correct on 120 examples."""
    rows = [
        (system, seed, n, classes[n % len(classes)], classes[(n + (n % 5 == seed)) % len(classes)])
        for system in ("old", "new")
        for seed in range(5)
        for n in range(120)
    ]
    return pd.DataFrame(rows, columns=PREDICTIONS.columns)


def replace_predictions(table, mapping, condition="system == 'old'"):
    replaced = table["prediction"].replace(mapping)
    return table.assign(prediction=replaced.where(table.eval(condition), table["prediction"]))


@pytest.mark.parametrize(
    ("classes", "mapping"),
    [
        (("-1", "1"), {"-1": "-1.0", "1": "+1"}),
        (("-1", "0.5"), {"-1": "\N{MINUS SIGN}1", "0.5": "0,50"}),
        (("not_entailed", "entailed"), {"not_entailed": "Not entailed.", "entailed": "'entailed'"}),
    ],
)
def test_equivalent_spellings_give_zero_gain(classes, mapping):
    row = compute_contrast(
        replace_predictions(build_identical_systems(classes), mapping), metric="accuracy"
    )
    assert (row["score"], row["gain"]) == (80, 0)


@pytest.mark.parametrize(
    ("mapping", "condition", "message"),
    [
        ({"neutral": "maybe"}, "system == 'old'", "'maybe' is no label. System 'old'"),
        ({"neutral": "maybe"}, "system == 'new' and seed == 3", "System 'new', seed 3"),
        ({"neutral": "maybe"}, "system == 'old' and example < 60", "'maybe' is no label"),
        ({"neutral": "neutr"}, "system == 'old' and example < 20", "'neutr' is no label"),
        ({"neutral": "entailment", "entailment": "neutral"}, "system == 'old'", "permuted"),
    ],
)
def test_different_label_encoding_is_rejected(mapping, condition, message):
    table = replace_predictions(build_identical_systems(), mapping, condition)
    with pytest.raises(harness.InputError, match=message):
        compute_contrast(table, metric="accuracy")


def test_gold_label_with_two_spellings_is_rejected():
    table = build_identical_systems()
    table.loc[table["example"] == 1, "label"] = "Neutral"
    with pytest.raises(harness.InputError, match="'Neutral' and 'neutral' differ only"):
        compute_contrast(table, metric="accuracy")


@pytest.mark.parametrize(("answer", "count"), [("I cannot say", 5), ("invalid", 40)])
@pytest.mark.parametrize("metric", ["accuracy", "f1"])
def test_invalid_answers_count_as_incorrect(metric, answer, count):
    table = build_identical_systems(("0", "1"))
    is_invalid = (table["system"] == "new") & (table["example"] < count)
    incorrect = table["label"].map({"0": "1", "1": "0"})
    expected = table.assign(prediction=table["prediction"].mask(is_invalid, incorrect))
    table.loc[is_invalid, "prediction"] = answer
    report = harness.compare(table, baseline="old", metric=metric)
    assert (
        report.comparisons["gain"].item() == compute_contrast(expected, metric=metric)["gain"] < 0
    )
    assert f"'{answer}' ({5 * count})" in report.findings[0]


@pytest.mark.parametrize("name", ["mean", "AVG", "Std.", "median", "all", "macro avg"])
@pytest.mark.parametrize(("column", "value"), [("seed", 4), ("example", 7), ("task", "b")])
def test_summary_row_is_rejected(column, value, name):
    table = pd.concat([PREDICTIONS.assign(task="a"), PREDICTIONS.assign(task="b")])
    with pytest.raises(harness.InputError, match=f"{column} '{name}' appears to be a summary"):
        compute_contrast(table.replace({column: {value: name}}), metric="accuracy")


def test_examples_named_by_words_are_not_summaries():
    words = ["mean", "all", *("a" * length for length in range(1, 119))]
    table = PREDICTIONS.assign(example=[words[n] for n in PREDICTIONS["example"]])
    expected = compute_contrast(PREDICTIONS, metric="accuracy")["p"]
    assert compute_contrast(table, metric="accuracy")["p"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["unit_id", "doc_id", "Document", "split", "dataset", "weight"])
def test_ignored_column_with_a_role_is_rejected(tmp_path, name):
    table = PREDICTIONS.assign(**{name: PREDICTIONS["example"] // 30})
    table.to_csv(tmp_path / "p.csv", index=False)
    with pytest.raises(harness.InputError, match=f"the column '{name}'"):
        compute_contrast(tmp_path / "p.csv", metric="accuracy")


def test_ignored_column_that_explains_gains_is_rejected():
    table = PREDICTIONS.assign(novel=PREDICTIONS["example"] // 30)
    noise = np.random.default_rng(0).normal(size=len(table))
    table["score"] = 10 + noise + (table["system"] == "new") * table["novel"]
    with pytest.raises(harness.InputError, match="'novel' puts 120 examples into 4 groups"):
        compute_contrast(table)
    assert compute_contrast(table.rename(columns={"novel": "unit"}))["verdict"] == "undecided"


def test_harmless_columns_are_listed_as_ignored(tmp_path):
    examples = PREDICTIONS["example"]
    table = PREDICTIONS.assign(doc_id=examples, genre=examples % 3, split="test", score=1)
    table.assign(logits=[[0.1, 0.9]] * len(table)).to_parquet(tmp_path / "p.parquet")
    report = harness.compare(tmp_path / "p.parquet", baseline="old", metric="accuracy")
    assert report.comparisons["p"].item() == compute_contrast(PREDICTIONS, metric="accuracy")["p"]
    assert report.findings[-1] == (
        "Columns used: system, seed, example, label, prediction. "
        "Columns ignored: doc_id, genre, split, score, logits."
    )


def test_constant_system_has_no_verdict_and_is_not_pooled():
    constant = PREDICTIONS.query("system == 'new'").assign(system="constant", prediction=1)
    table = pd.concat([PREDICTIONS, constant])
    table = pd.concat([table.assign(task="a"), table.assign(task="b")])
    report = harness.compare(table, baseline="old", metric="accuracy")
    assert report.comparisons["verdict"].tolist() == ["helps", "undecided"] * 2
    assert "constant prediction in every seed" in report.comparisons["note"][1]
    assert report.effects["name"].tolist() == ["new"]


def test_stuck_seeds_are_named_but_rounding_ties_are_not():
    stuck = BY_SEED.assign(score=BY_SEED["score"].mask(BY_SEED.index.isin([7, 9]), 0.5))
    assert "'new' is stuck at 0.5 in seeds 1, 3" in compute_contrast(stuck)["note"]
    rounded = BY_SEED.assign(score=[80, 80, 80, 81, 82, 81, 83, 83, 84, 85, 83, 84])
    assert compute_contrast(rounded)["note"] == "this test set only"


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (BY_SEED["score"] * np.repeat([1, 100], 6), "0 to 1 and the other on 0 to 100"),
        (BY_SEED["score"] * np.repeat([1, 100], [1, 11]), "'old', seed 0.*0 to 100"),
        (["1,204"] * 6 + ["998"] * 6, "over a thousand"),
        (["-1.204"] * 6 + ["-998"] * 6, "over a thousand"),
        (BY_SEED["score"] * 1e160, "Rescale"),
        (BY_SEED["score"] * 1e-20, "Rescale"),
    ],
)
def test_ambiguous_or_extreme_scores_are_rejected(scores, message):
    with pytest.raises(harness.InputError, match=message):
        compute_contrast(BY_SEED.assign(score=scores))


def test_three_decimals_beside_an_integer_are_decimals():
    assert compute_contrast(BY_SEED.assign(score=["1.204"] * 6 + ["2"] * 6))[
        "gain"
    ] == pytest.approx(0.796)


@pytest.mark.parametrize("factor", [100, 1000])
def test_tasks_on_different_scales_are_not_pooled(factor):
    scaled = BY_SEED.assign(task="b", score=factor * BY_SEED["score"])
    report = harness.compare(pd.concat([BY_SEED.assign(task="a"), scaled]), baseline="old")
    assert report.comparisons["verdict"].tolist() == ["helps", "helps"]
    assert report.effects.empty and "not pooled" in report.findings[0]


def test_report_without_pooled_effects_renders_control_characters(tmp_path):
    table = BY_SEED.replace("new", "\x1b[32mnew\x1b[0m\x07\x00")
    tasks = [table.assign(task=f"t{n}", score=table["score"] * 2**n) for n in range(13)]
    harness.compare(pd.concat(tasks), baseline="old", out=tmp_path / "out")
    text = read_report_text(tmp_path / "out")
    assert "new[U+0007]" in text and "U+0000" not in text


@pytest.fixture
def case_directory():
    if "HARNESS_TEST_SAMPLES" not in os.environ:
        pytest.skip("HARNESS_TEST_SAMPLES is not set")
    directory = Path(os.environ["HARNESS_TEST_SAMPLES"]).resolve().parent / "cases" / "compare"
    if not directory.is_dir():
        pytest.skip(f"{directory} does not exist")
    return directory


@pytest.mark.parametrize(
    ("name", "metric", "expected"),
    [
        ("prediction_spelling", "accuracy", "error: .*'contradictory' is no label"),
        ("negative_float", "accuracy", r"gains \[0.0\]"),
        ("hf_labels", "accuracy", "error: .*'LABEL_0' is no label"),
        ("gold_case", "accuracy", "error: .*differ only in spelling"),
        ("span_type", "typed_span_f1", "error: .*'PERSON' is no label's type"),
        ("constant_baseline", "accuracy", "constant prediction in every seed.*, 1 not tested"),
        ("mean_row", None, "error: .*seed 'mean'"),
        ("unit_id", None, "error: .*'unit_id'.*--column unit=unit_id"),
        ("collapsed_scores", None, "'base' is stuck at 50.9 in seeds 0, 1, 2, 3, 4"),
        ("scale", None, "error: .*0 to 1 and the other on 0 to 100"),
        ("tasks_units", None, "0 pooled.*scales differ"),
        ("thousands", None, "error: .*'1,204'.*over a thousand"),
        ("colour_codes", None, r"gains \[0.87\].*for “new”"),
        ("huge", None, "error: .*Rescale"),
    ],
)
def test_case_files(case_directory, name, metric, expected):
    try:
        report = harness.compare(case_directory / f"{name}.csv", baseline="base", metric=metric)
    except harness.InputError as error:
        outcome = f"error: {error}"
    else:
        gains = report.comparisons["gain"].round(2).tolist()
        outcome = f"gains {gains}, {len(report.effects)} pooled. {' '.join(report.findings)}"
    assert re.search(expected, outcome), outcome
