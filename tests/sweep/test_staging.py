"""Staged allocation and budgets, from a plan to its report, on stored records with set scores."""

import re
import zlib
from dataclasses import replace

import numpy as np
import pytest

from harness import api
from harness.analysis.metrics import METRICS
from harness.analysis.multiple_testing import PERMUTED_MISSING
from harness.analysis.staged_results import CONTROL_SKIPPED, STOPPED
from harness.cli.plan_costs import format_costs, format_estimate, format_run_counts
from harness.cluster.resources import Capacity, NodeType
from harness.errors import InputError
from harness.reports.formatting import FormattedResults
from harness.reports.sections.allocation import build_allocation_section
from harness.results import load_results
from harness.store.output import Output
from harness.store.status import get_status
from harness.store.store import Store
from harness.study.loader import load_study
from harness.study.manifest_builder import build_manifest
from harness.study.plan import make_plan
from harness.sweep.plan_summary import summarize_plan
from harness.sweep.rounds import Rounds
from harness.sweep.workload import SECONDS_PER_RECORD
from tests.support.builders import build_plan, build_record, write_study

CAPACITY = Capacity([NodeType({"CPU": 1})])
GRID = {
    "method": "lexicon",
    "corpus": ["noise", "lengths", "planted"],
    "view": ["mean", "union"],
    "signal": ["gaze", "permuted"],
}
PRIMARY = [{"corpus": "planted", "view": "union", "against": "baseline"}]
DEV_GAINS = {"noise": -50, "lengths": 5, "planted": -50}
"""Of an arm and its control alike. A loss this large is settled by the first seeds."""


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    directory = tmp_path_factory.mktemp("staged")
    return build_plan(directory, GRID, seeds=10, allocation="staged", primary=PRIMARY)


class InProcessSweep:
    """Runs the rounds of `plan`, storing records with set scores, on a simulated clock."""

    def __init__(self, plan, directory, budget_hours=None, test_seed=0):
        self.plan, self.store, self.seconds, self._test_seed = plan, Store(directory), 0, test_seed
        self._task = plan.inputs.data.get_task("toy")
        manifest = build_manifest(plan, budget_hours)
        self.store.create()
        self.store.write_test_labels(self._task)
        self.store.write_manifest(manifest)
        self.messages = []
        self.rounds = Rounds(plan, manifest, CAPACITY, self.messages.append)

    def write_record(self, spec):
        params, gold = spec.get_params(), self._task.test.gold
        rng = np.random.default_rng([zlib.crc32(spec.id.encode()), self._test_seed])
        predictions = np.where(rng.random(len(gold.labels)) < 0.2, 0, gold.labels)
        noise = (-1) ** spec.seed * (params.get("signal") == "gaze")
        dev_score = 60.0 + DEV_GAINS.get(params.get("corpus"), 0) + noise
        test_score = METRICS[self._task.metric].score(gold, predictions)
        scores = {"dev_score": dev_score, "test_score": test_score}
        versions = {spec.method.name: spec.method.version}
        self.store.write_record(
            build_record(spec.id, predictions, params=params, part_versions=versions, **scores)
        )

    def run_rounds(self, slowdown=1, max_run_count=None, failing_id=None):
        """Return the ids that were trained. Runs take `slowdown` times their estimate."""
        trained, done = [], self.store.list_run_ids()
        for workload in self.rounds.iterate_workloads(self.store, done, lambda: self.seconds):
            self.seconds += slowdown * workload.estimate_run_seconds(SECONDS_PER_RECORD)
            for spec in workload.specs:
                if len(trained) == max_run_count:
                    return trained
                trained.append(spec.id)
                if spec.id == failing_id:
                    self.store.write_failure(spec.id, "ValueError: failed")
                else:
                    self.write_record(spec)
        return trained


@pytest.fixture(scope="module")
def finished(plan, tmp_path_factory):
    directory = tmp_path_factory.mktemp("out")
    sweep = InProcessSweep(plan, directory)
    trained = sweep.run_rounds()
    return directory, trained, load_results(sweep.store)


def test_skipped_runs_are_not_missing(plan, finished):
    directory, trained, results = finished
    report, status = api.Report.from_results(results, None), get_status(Output(directory))
    # The baseline, the primary arm, two promising arms and their controls, and three stopped arms.
    assert len(trained) == len(set(trained)) == 10 + 10 + 2 * 20 + 3 * 5
    assert report.runs["status"].value_counts().to_dict() == {"done": 75, "skipped": 55}
    assert (status.done, status.skipped, status.missing, status.pending) == (75, 55, 0, 0)
    assert report.is_complete
    text = " ".join(report.findings)
    assert "skipped 55 of 130 runs" in text
    assert not any(part in text for part in ("partial", "No verdict", "No test is made"))
    summary = summarize_plan(plan, Store(directory), CAPACITY)
    assert format_run_counts(summary) == "130 distinct runs: 75 done, 55 skipped, 0 to train."
    assert format_costs(summary, "here") == []


def test_report_gives_stop_reasons(finished):
    results = finished[2]
    rows = results.comparisons.set_index(["corpus", "view", "against"])
    assert rows.loc[("noise", "mean", "baseline"), ["seeds", "note"]].tolist() == [5, STOPPED]
    skipped = rows.loc["noise", "mean", "permuted"]
    assert (skipped["note"], skipped["verdict"]) == (CONTROL_SKIPPED, "undecided")
    assert (skipped["family_size"], skipped["beats_baseline_and_controls"]) == (6, False)
    *_, table = build_allocation_section(FormattedResults(results))
    assert [row[1:] for row in table.rows] == [
        ["baseline", "3", "3", "0"],
        ["controls", "2", "0", "4"],
    ]


def test_pooled_effects_ignore_which_cells_continued(plan, finished, tmp_path):
    study = plan.source.study.model_copy(update={"allocation": "whole", "seeds": list(range(5))})
    first_seeds = InProcessSweep(make_plan(replace(plan.source, study=study)), tmp_path)
    assert len(first_seeds.run_rounds()) == 65
    expected, results = load_results(first_seeds.store), finished[2]
    assert set(results.effects["against"]) == {"baseline"}
    columns = ["name", "settings", "seeds", "gain"]
    expected_effects = expected.effects.query("against == 'baseline'").reset_index()
    assert results.effects[columns].equals(expected_effects[columns])
    assert results.variance.iloc[0].tolist()[:2] == pytest.approx(
        expected.variance.iloc[0].tolist()[:2]
    )


def test_decisions_ignore_test_scores(plan, finished, tmp_path):
    sweep = InProcessSweep(plan, tmp_path, test_seed=1)
    assert sweep.run_rounds() == finished[1]
    run_id = finished[1][0]
    other = Store(finished[0]).read_record(run_id)
    assert sweep.store.read_record(run_id).test_score != other.test_score


def test_interrupted_sweep_resumes_to_same_runs(plan, finished, tmp_path):
    sweep = InProcessSweep(plan, tmp_path)
    trained = sweep.run_rounds(max_run_count=20)
    status = get_status(Output(tmp_path))
    assert (status.done, status.missing, status.pending, status.skipped) == (20, 25, 85, 0)
    trained += sweep.run_rounds(max_run_count=30)
    assert trained + sweep.run_rounds() == finished[1]


def test_stored_run_that_is_not_required_stays_skipped(plan, finished, tmp_path):
    sweep = InProcessSweep(plan, tmp_path)
    for run in plan.runs:
        sweep.write_record(run.spec)
    assert sweep.run_rounds() == []
    assert load_results(sweep.store).runs["status"].equals(finished[2].runs["status"])


def test_failed_run_is_retried_by_next_sweep(plan, finished, tmp_path):
    sweep, failing_id = InProcessSweep(plan, tmp_path), finished[1][1]
    assert sweep.run_rounds(failing_id=failing_id) == finished[1]
    assert get_status(Output(tmp_path)).failed == 1
    assert sweep.run_rounds() == [failing_id]


@pytest.mark.parametrize("slowdown", [0.3, 3])
def test_budget_is_spent_on_primary_contrast_first(plan, finished, tmp_path, slowdown):
    run_seconds = summarize_plan(plan, Store(tmp_path), CAPACITY).most.total.cpu_hours * 3600 / 130
    budget_seconds = 32 * slowdown * (run_seconds + SECONDS_PER_RECORD)
    sweep = InProcessSweep(plan, tmp_path, budget_seconds / 3600)
    trained = sweep.run_rounds(slowdown)
    assert sweep.seconds == pytest.approx(budget_seconds, rel=0.15)
    report = api.load_report(tmp_path)
    seeds = report.comparisons["seeds"]
    assert seeds[report.comparisons["family"] == "primary"].tolist() == [10]
    assert 10 + seeds.sum() == len(trained) and (~seeds.isin([0, 5, 10])).sum() <= 1
    assert not report.is_complete and any("had a budget" in line for line in report.findings)
    trained += InProcessSweep(plan, tmp_path).run_rounds()
    assert sorted(trained) == sorted(finished[1])
    assert len(api.list_plans(tmp_path)) == 1


def test_budget_below_one_seed_trains_nothing(plan, tmp_path):
    sweep = InProcessSweep(plan, tmp_path, 1e-9)
    assert sweep.run_rounds() == []
    needed_hours = float(re.search(r"--budget of (\S+) or more", sweep.messages[-1])[1])
    assert InProcessSweep(plan, tmp_path, needed_hours).run_rounds()


def test_first_budget_round_times_one_seed(plan, tmp_path):
    sweep = InProcessSweep(plan, tmp_path, 12)
    workload = next(sweep.rounds.iterate_workloads(sweep.store, ()))
    assert [spec.method.name for spec in workload.specs] == ["none", "lexicon"]


def test_bundled_study_drops_unmatched_primary_entry():
    source = load_study("demo")
    entries = [{"corpus": ["absent"]}, {"corpus": ["noise"]}]
    study = source.study.model_copy(update={"primary": entries, "seeds": [0]})
    plan = make_plan(replace(source, study=study))
    assert plan.source.study.primary == entries[1:]
    assert "are dropped: 1 of 2." in plan.data_notes[-1]


@pytest.mark.parametrize("budget", [0, -1, float("nan"), float("inf")])
def test_invalid_budget_is_rejected(tmp_path, budget):
    with pytest.raises(InputError, match="--budget takes a positive number"):
        api.load_study(write_study(tmp_path, GRID)).sweep(tmp_path / "out", budget=budget)


def test_allocation_option_keeps_run_ids(plan):
    source = load_study(plan.source.path, replace="allocation=whole")
    assert [run.spec.id for run in make_plan(source).runs] == [run.spec.id for run in plan.runs]
    assert "allocation" not in source.to_yaml() and "allocation: staged" in plan.source.to_yaml()
    with pytest.raises(InputError, match="'whole' or 'staged'"):
        load_study(plan.source.path, replace="allocation=some")


def test_plan_gives_least_and_most_cost(plan, tmp_path):
    summary = summarize_plan(plan, Store(tmp_path), CAPACITY)
    assert format_run_counts(summary) == "130 distinct runs: 0 done, 45 to 130 to train."
    for costs in (summary.least, summary.most):
        assert list(costs.breakdown) == ["task", "encoder", "method"]
        for parts in costs.breakdown.values():
            hours = sum(cost.cpu_hours for cost in parts.values())
            assert hours == pytest.approx(costs.total.cpu_hours)
    rows = [line.split()[:5] for line in format_costs(summary, "here")]
    assert ["method", "lexicon", "35", "to", "120"] in rows


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0, "0"),
        (0.004, "<0.01"),
        (0.0349, "0.035"),
        (9.97, "10"),
        (303.2, "300"),
        (12345, "12,000"),
    ],
)
def test_estimates_are_rounded(value, expected):
    assert format_estimate(value) == expected


def test_control_is_not_tested_without_its_permuted_control(tmp_path):
    grid = {"method": "lexicon", "corpus": ["noise", "lengths"], "signal": ["gaze", "surface"]}
    sweep = InProcessSweep(build_plan(tmp_path, grid, seeds=6), tmp_path / "out")
    for run in sweep.plan.runs:
        params = run.spec.get_params()
        if (params.get("corpus"), params.get("signal")) != ("noise", "permuted"):
            sweep.write_record(run.spec)
    results = load_results(sweep.store)
    pooled = results.effects[results.effects["against"] == "surface"]
    assert pooled[["note", "verdict"]].to_numpy().tolist() == [[PERMUTED_MISSING, "undecided"]]
    rows = results.comparisons.set_index(["corpus", "against"])
    untested, tested = rows.loc["noise", "surface"], rows.loc["lengths", "surface"]
    assert (untested["note"], untested["verdict"]) == (PERMUTED_MISSING, "undecided")
    assert untested[["low", "high", "p", "p_equivalent"]].isna().all()
    assert np.isfinite([untested["gain"], tested["p"], tested["low"]]).all()
