"""The answer to the report's title: whether gaze helps, or which systems beat the baseline."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum

import pandas as pd

from harness.analysis.collapse import THESE_MODELS, TYPICAL_RUNS
from harness.analysis.comparisons import BASELINE, PRIMARY
from harness.analysis.results import AVERAGE
from harness.reports.formatting import (
    FormattedResults,
    capitalize_first,
    format_count,
    format_share,
    join_nonempty,
    join_words,
)

MAX_NAMED_SYSTEMS = 5
CANNOT_TELL = "This study cannot tell"


class Outcome(Enum):
    """What all the contrasts of one arm show. A value is a predicate, singular and plural."""

    HELPS = (
        "beats both the baseline and all its controls",
        "beat both the baseline and all their controls",
    )
    WORSE = "is worse than the baseline", "are worse than the baseline"
    EQUIVALENT = "is equivalent to the baseline", "are equivalent to the baseline"
    EXPLAINED = (
        "beats the baseline, but is equivalent to or worse than a control",
        "beat the baseline, but are equivalent to or worse than a control",
    )
    MATCHED = (
        "is equivalent to or worse than a control",
        "are equivalent to or worse than a control",
    )
    UNRESOLVED = (
        "beats the baseline, but is undecided against a control",
        "beat the baseline, but are undecided against a control",
    )
    UNINFORMATIVE_CONTROL = (
        "beats the baseline, but has an uninformative null result against a control",
        "beat the baseline, but have uninformative null results against a control",
    )
    UNCONTROLLED = (
        "beats the baseline, but lacks a control that would attribute the gain to gaze",
        "beat the baseline, but lack a control that would attribute the gain to gaze",
    )
    UNDECIDED = "is undecided against the baseline", "are undecided against the baseline"
    UNINFORMATIVE = "has an uninformative null result", "have uninformative null results"
    UNTESTED = "has no verdict", "have no verdict"

    def get_predicate(self, count: int) -> str:
        """Return the predicate for a subject of `count` arms. "None" takes the singular."""
        return self.value[count > 1]


NEGATIVE = {Outcome.WORSE, Outcome.EQUIVALENT, Outcome.EXPLAINED, Outcome.MATCHED}
"""The outcomes that rule out a gain from gaze, or one as large as the equivalence margin."""
UNATTRIBUTED = {Outcome.UNINFORMATIVE_CONTROL, Outcome.UNCONTROLLED}
"""The outcomes with a gain over the baseline that no informative control has tested."""
BEATS_BASELINE = {Outcome.HELPS, Outcome.EXPLAINED, Outcome.UNRESOLVED, *UNATTRIBUTED}
NO_EVIDENCE = {Outcome.UNINFORMATIVE, Outcome.UNTESTED, *UNATTRIBUTED}


def select_gaze_contrasts(report: FormattedResults) -> pd.DataFrame:
    """Return the contrasts of `report`'s gaze arms with the baseline and with their controls."""
    rows = report.contrasts
    return rows[rows["signal"].notna() & ((rows["against"] == BASELINE) | rows["is_control"])]


def select_answer_contrasts(report: FormattedResults) -> tuple[pd.DataFrame, str]:
    """Return the gaze contrasts on which the answer rests, and the noun for one of their arms.

    They are those of the arms with a primary contrast. Without any, they are those of single tasks,
    unless gaze helps only in an average over tasks.
    """
    rows = select_gaze_contrasts(report)
    is_primary = rows["arms"].isin(report.contrasts["arms"][report.contrasts["family"] == PRIMARY])
    if is_primary.any():
        return rows[is_primary], "primary gaze arm"
    is_average, is_winner = rows["task"] == AVERAGE, rows["beats_baseline_and_controls"]
    if is_winner.any() and is_average[is_winner].all():
        return rows[is_average], "task average"
    return rows[~is_average], "gaze arm"


def classify_arms(contrasts: pd.DataFrame) -> pd.DataFrame:
    """Return the `contrasts` against the baseline, with the `outcome` of each one's arm."""
    controls = contrasts[contrasts["is_control"]]
    is_matched = (controls["verdict"] == "hurts") | _is_informative_equivalence(controls)
    is_uninformative = controls["is_uninformative"]
    is_unresolved = (controls["verdict"] != "helps") & (controls["scope"] != "") & ~is_uninformative
    arms = contrasts[contrasts["against"] == BASELINE]
    beats_baseline = arms["verdict"] == "helps"
    has_match = arms["arms"].isin(controls["arms"][is_matched])
    has_undecided = arms["arms"].isin(controls["arms"][is_unresolved])
    has_uninformative = arms["arms"].isin(controls["arms"][is_uninformative])
    conditions = {  # the first that holds decides
        Outcome.HELPS: arms["beats_baseline_and_controls"],
        Outcome.WORSE: arms["verdict"] == "hurts",
        Outcome.EXPLAINED: beats_baseline & has_match,
        Outcome.UNRESOLVED: beats_baseline & has_undecided,
        Outcome.UNINFORMATIVE_CONTROL: beats_baseline & has_uninformative,
        Outcome.UNCONTROLLED: beats_baseline,
        Outcome.EQUIVALENT: _is_informative_equivalence(arms),
        Outcome.MATCHED: has_match,
        Outcome.UNTESTED: arms["scope"] == "",
        Outcome.UNINFORMATIVE: arms["is_uninformative"],
    }
    outcomes = [
        next((name for name, holds in conditions.items() if holds[index]), Outcome.UNDECIDED)
        for index in arms.index
    ]
    return arms.assign(outcome=pd.Series(outcomes, arms.index, object))


def _is_informative_equivalence(rows: pd.DataFrame) -> pd.Series:
    return (rows["verdict"] == "equivalent") & ~rows["is_uninformative"]


def select_pooled_winners(report: FormattedResults) -> pd.DataFrame:
    """Return the pooled gains over the baseline that also beat every control of their arms."""
    planned = report.results.comparisons.query("is_control and not is_synthetic")
    effects = report.effects.query("kind == 'view' and verdict == 'helps'")
    wins = set(zip(effects["name"], effects["against"], effects["all_settings"], strict=True))
    rows = effects[effects["against"] == BASELINE]
    controls = {name: set(group) for name, group in planned.groupby("group")["against"]}
    is_winner = [
        name in controls and all((name, control, size) in wins for control in controls[name])
        for name, size in zip(rows["name"], rows["all_settings"], strict=True)
    ]
    return rows[pd.Series(is_winner, rows.index, bool) & (rows["all_settings"] > 1)]


def build_answer(report: FormattedResults) -> str:
    """Return the one sentence that answers the title of `report`."""
    lead, claim = _answer_study(report) if report.results.is_study else _answer_table(report)
    return f"{join_nonempty(lead, *_list_qualifiers(report))}: {claim}."


def _list_qualifiers(report: FormattedResults) -> Iterator[str]:
    metadata, done_count = report.metadata, report.results.status_counts["done"]
    if metadata.simulation is not None:
        yield "on simulated data"
    if done_count < report.run_count:
        yield f"from {done_count:,} of {format_count(report.run_count, 'run')}"
    if metadata.only:
        yield "in a filtered part of the study"
    if metadata.known_faults:
        yield "from runs with known faults"


def _answer_study(report: FormattedResults) -> tuple[str, str]:
    contrasts, noun = select_answer_contrasts(report)
    if contrasts.empty:
        return CANNOT_TELL, "it has no arm with both gaze and a control"
    arms = classify_arms(contrasts)
    counts, total = Counter(arms["outcome"]), len(arms)
    adverb = "typically " if (_select_decided(contrasts)["scope"] == TYPICAL_RUNS).any() else ""

    def describe_outcome(outcome: Outcome) -> str:
        predicate = outcome.get_predicate(counts[outcome])
        if outcome in NEGATIVE | BEATS_BASELINE:
            predicate = _insert_adverb(predicate, adverb)
        return f"{format_share(counts[outcome], total, noun)} {predicate}"

    if counts[Outcome.HELPS]:
        return _choose_positive_lead(report, contrasts, arms), describe_outcome(Outcome.HELPS)
    lead = _choose_negative_lead(report, contrasts, arms)
    if counts[Outcome.UNTESTED] == total:
        return lead, f"no {noun} has a verdict"
    if len(counts) == 1:
        return lead, describe_outcome(*counts)
    for outcome in (Outcome.UNCONTROLLED, Outcome.UNINFORMATIVE_CONTROL):
        if lead == CANNOT_TELL and counts[outcome]:
            return lead, describe_outcome(outcome)
    beaten = "both the baseline and all its controls" if BEATS_BASELINE & {*counts} else None
    return lead, f"{format_share(0, total, noun)} is shown to beat {beaten or 'the baseline'}"


def _select_decided(contrasts: pd.DataFrame) -> pd.DataFrame:
    return contrasts[contrasts["verdict"] != "undecided"]


def _insert_adverb(predicate: str, adverb: str) -> str:
    verb, _, rest = predicate.partition(" ")
    return f"{verb} {adverb}{rest}" if verb in ("is", "are") else adverb + predicate


def _choose_positive_lead(
    report: FormattedResults, contrasts: pd.DataFrame, arms: pd.DataFrame
) -> str:
    """Return the first words of an answer in which some of `arms` show that gaze helps."""
    winners = arms["arms"][arms["outcome"] == Outcome.HELPS]
    is_primary = report.contrasts["family"][report.contrasts["arms"].isin(winners)] == PRIMARY
    if (arms["arms"].map(len) > 1).all():
        lead = "Only on average over tasks"
    elif len(winners) == len(arms):
        lead = "Yes"
    elif not is_primary.any() and arms["family"].nunique() > 1:
        lead = "Yes in some exploratory contrasts"  # Holm's correction does not span families
    else:
        lead = "Yes in some cases"
    is_small = winners.isin(contrasts["arms"][contrasts["is_small"]]).all()
    return f"{lead}, but by less than the equivalence margin" if is_small else lead


def _choose_negative_lead(
    report: FormattedResults, contrasts: pd.DataFrame, arms: pd.DataFrame
) -> str:
    """Return the first words of an answer in which none of `arms` shows that gaze helps."""
    outcomes = set(arms["outcome"])
    if select_gaze_contrasts(report)["beats_baseline_and_controls"].any():
        return "Only in exploratory contrasts"
    if len(select_pooled_winners(report)):
        return "Only when settings are pooled"
    if outcomes <= NEGATIVE:
        is_worse = arms["arms"].isin(contrasts["arms"][contrasts["verdict"] == "hurts"])
        return "No" if is_worse.all() else "Not by as much as the equivalence margin"
    if outcomes <= NO_EVIDENCE or outcomes & UNATTRIBUTED:
        return CANNOT_TELL
    if outcomes & NEGATIVE and Outcome.UNRESOLVED not in outcomes:
        return "No evidence that it does"
    return "Undecided"


def describe_outcomes(report: FormattedResults) -> Iterator[str]:
    """Yield the outcomes and gains of a study's arms that its answer leaves out."""
    contrasts, noun = select_answer_contrasts(report)
    arms = classify_arms(contrasts)
    counts = Counter(arms["outcome"])
    if len(counts) > 1:
        parts = [
            f"{counts[outcome]:,} {outcome.get_predicate(counts[outcome])}"
            for outcome in Outcome
            if counts[outcome] and outcome != Outcome.HELPS
        ]
        yield f"Of the {format_count(len(arms), noun)}, {'; '.join(parts)}."
    controls = contrasts[contrasts["is_control"]]
    beats_controls = (controls["verdict"] == "helps").groupby(controls["arms"]).transform("all")
    is_partial = arms["arms"].isin(controls["arms"][beats_controls]) & (arms["verdict"] != "helps")
    if count := int((is_partial & ~arms["controls_left_out"].astype(bool)).sum()):
        predicate = "beats all its" if count == 1 else "beat all their"
        subject = capitalize_first(format_share(count, len(arms), noun))
        yield f"{subject} {predicate} controls, but not the baseline."
    yield from describe_gains(report, arms)
    if not counts[Outcome.HELPS]:
        for _, row in select_pooled_winners(report).nlargest(1, "gain").iterrows():
            yield (
                f"Pooled over its settings, “{row['label']}” {Outcome.HELPS.get_predicate(1)}, "
                f"with a gain over the baseline of {report.format_estimate(row)}."
            )
    others = classify_arms(select_gaze_contrasts(report).drop(contrasts.index))
    for is_average, rows in others.groupby(others["task"] == AVERAGE):
        count = int((rows["outcome"] == Outcome.HELPS).sum())
        other_noun = "task average" if is_average else "exploratory gaze arm"
        if count or (len(rows) > 1 and (rows["scope"] != "").any()):
            subject = capitalize_first(format_share(count, len(rows), other_noun))
            yield f"{subject} {Outcome.HELPS.get_predicate(count)}."
        if count and not counts[Outcome.HELPS]:
            yield from describe_gains(report, rows, f"{other_noun}s")


def describe_gains(report: FormattedResults, arms: pd.DataFrame, group: str = "") -> Iterator[str]:
    """Yield the largest significant gain of `arms` over the baseline, or else their range.

    An arm that also beats its controls comes before one that does not. `group` names `arms`, if
    the answer does not rest on them.
    """
    significant, winners = (
        arms[arms["verdict"] == "helps"],
        arms[arms["beats_baseline_and_controls"]],
    )
    if significant.empty:
        gains = arms["gain"][arms["scope"] != ""]
        if len(gains) > 1:
            low, high = report.format_signed(gains.min()), report.format_signed(gains.max())
            yield f"Mean gains over the baseline range from {low} to {report.append_unit(high)}."
        elif len(gains):
            estimate = report.format_estimate(arms.loc[gains.index].iloc[0])
            yield f"The gain over the baseline is {estimate}."
        return
    candidates = winners if len(winners) else significant
    row, contrasts = candidates.loc[candidates["gain"].idxmax()], report.contrasts
    subject = "The largest significant gain" if len(arms) > 1 else "The gain"
    if len(candidates) < len(significant):
        subject = "Where the controls are beaten too, the largest gain"
    if group:
        subject = f"Among {group}, {subject[0].lower()}{subject[1:]}"
    setting = f" on {row['setting']}" if contrasts["setting"].nunique() > 1 else ""
    controls = contrasts[contrasts["is_control"] & contrasts["arms"].isin([row["arms"]])]
    suffix = ""
    if len(gains := controls["gain"].dropna()):
        control = "its strongest control" if len(gains) > 1 else "its control"
        suffix = f", which gains {report.format_signed(gains.min())} over {control}"
    yield (
        f"{subject} over the baseline is {report.format_estimate(row)}, for "
        f"“{row['name']}”{setting}{suffix}."
    )


def _answer_table(report: FormattedResults) -> tuple[str, str]:
    arms, baseline = report.contrasts.query("against == @BASELINE"), report.table.baseline
    decided, total = _select_decided(arms), arms["name"].nunique()
    adverb = "typically " if (decided["scope"] == TYPICAL_RUNS).any() else ""
    suffix = ", for these trained models" if (decided["scope"] == THESE_MODELS).any() else ""
    tasks = arms["task"].nunique()
    win_counts = arms["name"][arms["verdict"] == "helps"].value_counts()
    if len(win_counts):
        names = [
            f"{name} (on {count:,} of {tasks:,} tasks)" if tasks > 1 else str(name)
            for name, count in win_counts.head(MAX_NAMED_SYSTEMS).items()
        ]
        if len(win_counts) > MAX_NAMED_SYSTEMS:
            names.append(f"{len(win_counts) - MAX_NAMED_SYSTEMS:,} more")
        verb = "beats" if len(win_counts) == 1 else "beat"
        subject = format_share(len(win_counts), total, "system") if total > 1 else "it"
        return join_words(names), f"{subject} {adverb}{verb} {baseline}{suffix}"
    if len(decided) < len(arms):
        is_tested = (arms["scope"] != "").any()
        claim = f"no system is shown to beat {baseline}"
        return ("Undecided", claim) if is_tested else ("Not tested", "no contrast has a verdict")
    relations = {"hurts": "worse than", "equivalent": "equivalent to"}
    relation = " or ".join(text for name, text in relations.items() if name in {*arms["verdict"]})
    lead = "Nothing" if relation == relations["hurts"] else "Nothing, by as much as the margin"
    subject = f"{format_share(total, total, 'system')} {'is' if total == 1 else 'are'}"
    return lead, f"{subject} {adverb}{relation} {baseline}{suffix}"
