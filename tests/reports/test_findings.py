"""The answer on page one, for each kind of outcome, and the evidence that follows it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import harness
from harness.analysis.comparisons import PRIMARY
from harness.analysis.results import AVERAGE
from harness.reports.answer import build_answer
from harness.reports.cautions import build_cautions
from harness.reports.findings import build_findings
from harness.reports.formatting import FormattedResults
from tests.reports.simulated_results import simulate_report

HELPS = {"gain": 2, "controls": {"permuted": 0}}
WORSE = {"gain": -2, "controls": {"permuted": -2}}
EQUIVALENT = {"controls": {"permuted": 0}}
EXPLAINED = {"gain": 2, "controls": {"permuted": 0, "surprisal": 2}}
UNRESOLVED = {"gain": 3, "sd": 1.5, "controls": {"permuted": 3}}
UNDECIDED = {"sd": 2, "controls": {"permuted": 0}}
PLANTED = {"signal": "planted", "strength": 1.0, "measure": None, "view": None}
ONLY = "the only gaze arm"


def name_corpora(arms):
    return [{"corpus": f"c{index}"} | arm for index, arm in enumerate(arms)]


@pytest.mark.parametrize(
    ("arms", "expected"),
    [
        ([HELPS], f"Yes: {ONLY} typically beats both the baseline and all its controls."),
        ([HELPS, WORSE], "Yes in some cases: 1 of the 2 gaze arms typically beats both"),
        ([HELPS | {"gain": 0.25}], "Yes, but by less than the equivalence margin: "),
        ([WORSE, WORSE], "No: both gaze arms are typically worse than the baseline."),
        (
            [EQUIVALENT],
            f"Not by as much as the equivalence margin: {ONLY} is typically equivalent to the",
        ),
        (
            [EXPLAINED],
            f"Not by as much as the equivalence margin: {ONLY} typically beats the baseline, but "
            "is equivalent to or worse than a control.",
        ),
        (
            [{"gain": 2, "controls": {"permuted": 4}}],
            f"No: {ONLY} typically beats the baseline, but",
        ),
        (
            [{"sd": 2, "controls": {"permuted": 9}}],
            f"No: {ONLY} is typically equivalent to or worse than a control.",
        ),
        ([UNRESOLVED], f"Undecided: {ONLY} typically beats the baseline, but is undecided against"),
        ([UNDECIDED], f"Undecided: {ONLY} is undecided against the baseline."),
        (
            [WORSE, UNDECIDED],
            "No evidence that it does: none of the 2 gaze arms is shown to beat the baseline.",
        ),
        (
            [WORSE, UNRESOLVED],
            "Undecided: none of the 2 gaze arms is shown to beat both the baseline",
        ),
        (
            [EXPLAINED | {"method": "predicted", "predictor_advantage": -0.1}],
            f"This study cannot tell: {ONLY} typically beats the baseline, but has an "
            "uninformative null result against a control.",
        ),
        ([HELPS, UNDECIDED | {"signal": "residual"}], "Yes in some exploratory contrasts: 1 of"),
        (
            [{"gain": 2}, {"gain": -2}],
            "This study cannot tell: 1 of the 2 gaze arms typically beats the baseline, but lacks",
        ),
        (
            [EQUIVALENT, PLANTED | {"corpus": "c0"}],
            f"This study cannot tell: {ONLY} has an uninformative null result.",
        ),
        (
            [EQUIVALENT | {"method": "predicted", "predictor_advantage": -0.1}],
            f"This study cannot tell: {ONLY} has an uninformative null result.",
        ),
        (
            [{"gain": 2, "method": "eda", "signal": None}],
            "This study cannot tell: it has no arm with both gaze and a control.",
        ),
        (
            [UNDECIDED | {"primary": True}, HELPS],
            "Only in exploratory contrasts: the only primary gaze arm is undecided against",
        ),
        ([HELPS | {"primary": True}, WORSE], "Yes: the only primary gaze arm typically beats"),
    ],
)
def test_answer_matches_outcomes(arms, expected):
    assert build_findings(simulate_report(*name_corpora(arms)))[0].startswith(expected)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"simulation": 0}, "Yes, on simulated data: "),
        ({"missing_count": 2}, "Yes, from 28 of 30 runs: "),
        ({"only": {"view": ["mean"]}}, "Yes, in a filtered part of the study: "),
        ({"known_faults": {"fault": "a fault"}}, "Yes, from runs with known faults: "),
        ({"seeds": 4}, "This study cannot tell: no gaze arm has a verdict."),
        ({"missing_count": 10}, "This study cannot tell, from 20 of 30 runs: "),
    ],
)
def test_answer_states_its_limits(options, expected):
    assert build_findings(simulate_report(HELPS, **options))[0].startswith(expected)


@pytest.mark.parametrize(
    ("control_gain", "lead"), [(0, "Only when settings are pooled"), (1.2, "Undecided")]
)
def test_answer_counts_pooled_gain_only_if_it_beats_controls(control_gain, lead):
    arm = {"gain": 1.2, "sd": 2, "controls": {"permuted": control_gain}}
    findings = build_findings(simulate_report(*name_corpora([arm] * 6), seeds=8))
    assert findings[0].startswith(f"{lead}: all 6 gaze arms are undecided")


def test_answer_rests_on_arm_whose_primary_reference_is_another_arm():
    results = simulate_report(*name_corpora([UNDECIDED, HELPS])).results
    versus = results.comparisons[:1].assign(against="eda", family=PRIMARY)
    comparisons = pd.concat([results.comparisons, versus], ignore_index=True)
    answer = build_answer(FormattedResults(replace(results, comparisons=comparisons)))
    assert answer.startswith("Only in exploratory contrasts: the only primary gaze arm is")


def test_answer_says_that_only_task_average_wins():
    results = simulate_report(UNDECIDED, HELPS | {"task": "u"}).results
    singles, average = results.comparisons[:2], results.comparisons[2:]
    average = average.assign(task=AVERAGE, arms=[(2, 4)] * 2)
    comparisons = pd.concat([singles, average])
    answer = build_answer(FormattedResults(replace(results, comparisons=comparisons)))
    assert answer.startswith("Only on average over tasks: the only task average typically beats")


def test_equivalence_of_degenerate_runs_is_uninformative():
    findings = build_findings(simulate_report(EQUIVALENT, degenerate=True))
    assert findings[0] == f"This study cannot tell: {ONLY} has an uninformative null result."
    assert any("because every run on one side is degenerate" in text for text in findings)


def test_caution_explains_untested_contrast():
    cautions = build_cautions(simulate_report({"sd": 0, "controls": {"permuted": 0}}))
    assert any("1 contrast whose gain has zero variance" in text for text in cautions)


def test_skipped_runs_do_not_make_answer_partial():
    results = simulate_report(WORSE, missing_count=10).results
    staged = replace(
        results,
        runs=results.runs.replace({"status": {"missing": "skipped"}}),
        comparisons=results.comparisons.assign(stop_reason=["", "stopped"]),
    )
    findings = build_findings(FormattedResults(staged))
    assert findings[0] == f"No: {ONLY} is typically worse than the baseline."
    assert any("skipped 10 of 30 runs" in paragraph for paragraph in findings)


def test_summary_gives_gain_of_arm_that_beats_its_controls():
    summary = build_findings(simulate_report(*name_corpora([HELPS, UNRESOLVED])))[1]
    assert "the controls are beaten too, the largest gain over the baseline is +2.00" in summary
    assert "for “lexicon, c0”, which gains +2.00 over its control" in summary


def test_summary_notes_arm_that_beats_only_its_controls():
    summary = build_findings(simulate_report({"gain": -1, "controls": {"permuted": -3}}))[1]
    assert "The only gaze arm beats all its controls, but not the baseline." in summary


def test_equivalence_has_tost_p_bound_and_planted_control():
    report = simulate_report(EQUIVALENT, PLANTED | {"gain": 3})
    text, row = " ".join(build_findings(report)), report.contrasts.iloc[0]
    assert "within ±0.5 for accuracy (largest Holm-adjusted TOST p < 0.0001)" in text
    assert f"rules out gains above {np.ceil(100 * row['high']) / 100:.2f} points over the" in text
    assert "was detected, at +3.00 points over the baseline" in text


def test_uninformative_null_has_reason_and_no_bound():
    text = " ".join(build_findings(simulate_report(EQUIVALENT, PLANTED)))
    assert "Both null results are uninformative" in text
    assert "because the planted control was not detected" in text
    assert "rules out" not in text


def test_primary_effect_follows_answer_and_names_both_losses():
    arms = [WORSE, {"view": "union", "gain": -1, "controls": {"permuted": -1}}]
    answer, _, effect, *_ = build_findings(
        simulate_report(*arms, primary_effects=["local minus global"])
    )
    assert answer == "No: both gaze arms are typically worse than the baseline."
    assert "is -1.00 for union and -2.00 for mean, so both lose" in effect.replace(
        "\N{MINUS SIGN}", "-"
    )
    assert "permuted control, union minus mean is typically equivalent to zero" in effect


@pytest.mark.parametrize(
    ("gains", "options", "expected"),
    [
        ({"a": 2, "b": 0}, {}, "a: 1 of the 2 systems typically beats old."),
        ({"a": -2}, {}, "Nothing: the only system is typically worse than old."),
        ({"a": 0, "b": -2}, {}, "Undecided: no system is shown to beat old."),
        ({"a": 0}, {"margin": 1}, "Nothing, by as much as the margin: the only system is"),
        ({"a": 2}, {"lower_is_better": True}, "Nothing: the only system is typically worse"),
    ],
)
def test_compare_answer_names_winners(gains, options, expected):
    noise = np.random.default_rng(0).normal(0, 0.2, (3, 8))
    scores = 80 + noise - noise.mean(axis=1, keepdims=True)
    table = pd.concat(
        pd.DataFrame({"system": name, "seed": range(8), "score": scores[index] + gain})
        for index, (name, gain) in enumerate(({"old": 0} | gains).items())
    )
    findings = harness.compare(table, baseline="old", **options).findings
    assert any(paragraph.startswith(expected) for paragraph in findings)
