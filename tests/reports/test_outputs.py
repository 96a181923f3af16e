import re
import shutil

import pandas as pd
import pytest
from pypdf import PdfReader

from harness.report_writer import write_report_to_directory
from harness.reports import published
from harness.reports.cautions import build_cautions
from harness.reports.findings import build_findings
from harness.reports.formatting import VERDICT_LABELS, FormattedResults
from harness.results import load_results
from harness.store.store import Store
from harness.study.manifest_builder import build_manifest
from harness.study.power import estimate_power
from harness.sweep.run_executor import RunExecutor
from tests.support.builders import build_plan, read_report_text

MARKUP_NAME = "=A1 #x $y_z$ <b>"
GRID = {"method": "lexicon", "corpus": MARKUP_NAME, "signal": ["gaze", "permuted"]}


def run_and_report(plan, output_directory, run_count):
    store = Store(output_directory)
    store.write_manifest(build_manifest(plan))
    store.write_test_labels(plan.inputs.data.get_task("toy"))
    for run in plan.runs[:run_count]:
        store.write_record(
            RunExecutor(run.spec, None, print).execute_run(
                plan.inputs.objects, "cpu", may_resume=False
            )
        )
    results = load_results(store)
    write_report_to_directory(results, output_directory)
    text = read_report_text(output_directory)
    return results, re.sub(r"[\s\u200b]", "", text).replace("\N{MINUS SIGN}", "-")


@pytest.fixture
def data(tmp_path, simulated):
    directory = shutil.copytree(simulated.path, tmp_path / "data")
    (directory / "planted").rename(directory / MARKUP_NAME)
    return directory


def test_pdf_matches_csv_and_escapes_names(tmp_path, data):
    grid = GRID | {"bins": ["paper", "quantile"]}
    plan = build_plan(
        tmp_path, grid, seeds=6, simulation=None, data=data, primary=[{"bins": "paper"}]
    )
    results, text = run_and_report(plan, tmp_path / "out", len(plan.runs))
    rows = pd.read_csv(tmp_path / "out/comparisons.csv")
    assert set(rows["corpus"]) == {f"'{MARKUP_NAME}"}
    assert MARKUP_NAME.replace(" ", "") in text
    assert "binspaper" in text and "binsquantile" in text and "simulated" not in text
    for row in rows[rows["against"] == "baseline"].itertuples():
        stars = "*" * sum(row.p_adjusted < level for level in (0.05, 0.01, 0.001))
        dagger = "†" if row.beats_baseline_and_controls else ""
        assert stars
        assert (
            f"{row.score:.2f}{row.gain:+.2f}{stars}{dagger}[{row.low:+.2f},{row.high:+.2f}]" in text
        )
    latex = "".join(path.read_text() for path in (tmp_path / "out/tables").iterdir())
    assert r"=A1 \#x \$y\_z\$ \textless{}b\textgreater{}" in latex
    best = (
        rows[rows["beats_baseline_and_controls"] & (rows["against"] == "baseline")]
        .nlargest(1, "gain")
        .iloc[0]
    )
    assert f"is{best['gain']:+.2f}points(95%CI[{best['low']:+.2f},{best['high']:+.2f}]" in text
    (pooled,) = (
        pd.read_csv(tmp_path / "out/effects.csv").query("against == 'baseline'").itertuples()
    )
    assert f"[{pooled.low:+.2f},{pooled.high:+.2f}]≥{pooled.helps_in_at_least:.0f}" in text
    assert not any(page.images for page in PdfReader(tmp_path / "out/report.pdf").pages)
    for sentence in build_findings(FormattedResults(results)):
        assert re.sub(r"\s", "", sentence).replace("\N{MINUS SIGN}", "-") in text


def test_front_page_marks_equivalent_primary_contrasts(tmp_path):
    grid = {"method": "lexicon", "corpus": ["planted", "noise"], "bins": "paper"}
    keys = {"margins": {"accuracy": 90}, "primary": [{"against": "baseline"}]}
    plan = build_plan(tmp_path, grid, seeds=5, **keys)
    results, _ = run_and_report(plan, tmp_path / "out", len(plan.runs))
    page = read_report_text(tmp_path / "out", pages=1).replace("\N{MINUS SIGN}", "-")
    rows = pd.read_csv(tmp_path / "out/comparisons.csv")
    assert "helps" in set(rows["verdict"])
    assert (rows["p_equivalent_adjusted"] < 0.05).all() and set(rows["margin"]) == {90}
    for row in rows.itertuples():
        assert re.search(
            re.escape(f"{row.gain:+.2f}") + rf"\**≈.*? {VERDICT_LABELS[row.verdict]}", page
        )
    assert "within ±90 for accuracy" in page
    assert "runs here draw 32 train" in read_report_text(tmp_path / "out")
    constant = pd.read_csv(tmp_path / "out/views.csv")["near_constant"].sum()
    assert constant and f"In {constant} of 2 arms" in " ".join(
        build_cautions(FormattedResults(results))
    )


def test_primary_effect_matches_csv(tmp_path):
    grid = {"method": "lexicon", "corpus": "planted", "view": ["mean", "union"]}
    grid["signal"] = ["gaze", "permuted"]
    plan = build_plan(tmp_path, grid, seeds=5, primary=[{"effect": "local minus global"}])
    _, text = run_and_report(plan, tmp_path / "partial", 2)
    assert "unionminusmeanisnottested,asitsarmslackseeds" in text
    _, text = run_and_report(plan, tmp_path / "out", len(plan.runs))
    (row,) = pd.read_csv(tmp_path / "out/effects.csv").query("family == 'primary'").itertuples()
    assert f"at{row.gain:+.2f}points(95%CI[{row.low:+.2f},{row.high:+.2f}]" in text
    ids = [run.spec.id for run in plan.runs]
    planned, early = (estimate_power(plan, Store(tmp_path / "out"), {*ids[:n]}) for n in (25, 10))
    assert planned["primary: local minus global"].smallest_gain == pytest.approx(row.smallest_gain)
    assert planned.keys() - early.keys() == {"toy, bilstm, k=32, against permuted"}

    pairs = pd.read_csv(tmp_path / "out/comparisons.csv").query("against == 'permuted'")
    gains = pairs.set_index("view")["gain"]
    effects = pd.read_csv(tmp_path / "out/effects.csv").query("kind == 'main effect'")
    (control_effect,) = effects.query("against == 'permuted'").itertuples()
    assert control_effect.gain == pytest.approx(gains["union"] - gains["mean"])
    assert [control_effect.first_gain, control_effect.second_gain] == pytest.approx(
        gains[["union", "mean"]].tolist()
    )
    assert f"at{control_effect.gain:+.2f}points(95%CI[{control_effect.low:+.2f}," in text

    scores = pd.read_csv(tmp_path / "out/runs.csv").query("method == 'none'")["test_score"]
    (baseline,) = pd.read_csv(tmp_path / "out/baselines.csv").itertuples()
    assert [baseline.score, baseline.sd] == pytest.approx([scores.mean(), scores.std()])
    assert f"{baseline.score:.2f}{baseline.sd:.2f}{baseline.majority_score:.2f}" in text


@pytest.mark.parametrize("run_count", [0, 1, 2, 4])
def test_partial_sweep_has_caution_and_no_verdict(tmp_path, data, run_count):
    plan = build_plan(tmp_path, GRID, seeds=5, simulation=None, data=data)
    results, text = run_and_report(plan, tmp_path / "out", run_count)
    assert f"{15 - run_count} are missing" in build_cautions(FormattedResults(results))[0]
    assert "Theseresultsarepartial" in text
    assert set(results.comparisons["verdict"]) == {"undecided"}


def test_diverged_run_is_reported(tmp_path):
    divergent = {"optimiser": "sgd", "learning_rate": 100, "clip": 1e9, "noise": 0, "hidden": 1}
    results, text = run_and_report(
        build_plan(tmp_path, {"method": "none"} | divergent), tmp_path / "out", 1
    )
    assert results.runs["degenerate"].all()
    assert "constantprediction" in text


def test_model_selection_ignores_test_labels(tmp_path, data):
    def run_study(directory_name):
        grid = {"method": "auxiliary", "corpus": "noise", "lambda": [0.01, 0.03, 0.1], "epochs": 3}
        plan = build_plan(tmp_path, grid, seeds=4, simulation=None, data=data)
        return run_and_report(plan, tmp_path / directory_name, len(plan.runs))[0]

    before, test_file = run_study("before"), data / "toy/test.conllu"
    test_file.write_text(test_file.read_text().replace("NOUN", "X").replace("DET", "NOUN"))
    after = run_study("after")
    assert after.comparisons["chosen"].item() == before.comparisons["chosen"].item()
    assert after.runs[["dev_score", "best_epoch"]].equals(before.runs[["dev_score", "best_epoch"]])
    assert (after.runs["test_score"] != before.runs["test_score"]).all()


def test_report_removes_only_stale_report_files(tmp_path):
    output_directory = tmp_path / "out"
    plan = build_plan(tmp_path, {"method": "lexicon", "corpus": "noise"}, seeds=2)
    run_and_report(plan, output_directory, len(plan.runs))
    (output_directory / "figures/mine.pdf").write_text("mine")
    run_and_report(build_plan(tmp_path, {"method": "none"}), output_directory, 1)
    assert [path.name for path in (output_directory / "figures").iterdir()] == ["mine.pdf"]
    assert not (output_directory / "errors.csv").exists()


def test_published_averages_equal_row_means():
    tables = [*published.DENG.values(), published.DENG_PLACEMENTS, published.DENG_ORDERS]
    for *scores, average in (row for table in tables for row in table.values()):
        assert sum(scores) / len(scores) == pytest.approx(average, abs=0.011)
