"""The findings: the answer and its evidence as text, for the first page and the terminal."""

from collections.abc import Iterator

import pandas as pd

from harness.analysis.collapse import THESE_MODELS, TYPICAL_RUNS
from harness.analysis.comparisons import BASELINE, PRIMARY
from harness.analysis.nulls import UNINFORMATIVE
from harness.analysis.results import AVERAGE, NOT_TESTED
from harness.reports.allocation_notes import describe_skipped_runs
from harness.reports.answer import build_answer, describe_gains, describe_outcomes
from harness.reports.formatting import (
    VERDICT_LABELS,
    FormattedResults,
    format_count,
    format_share,
    format_verdict,
    join_words,
)
from harness.reports.main_effects import describe_exploratory_effects, describe_primary_effects
from harness.reports.verdict_scope import (
    describe_equivalence,
    describe_planted_controls,
    describe_power,
    describe_ruled_out_gains,
    describe_scope,
    describe_uninformative_nulls,
    select_main_contrasts,
)

MAX_LISTED_COLUMNS = 30
MAX_LISTED_REFERENCES = 4
SCOPE_SUFFIXES = {
    THESE_MODELS: ", for these trained models only",
    TYPICAL_RUNS: ", for typical runs",
}


def build_findings(report: FormattedResults) -> list[str]:
    """Return the findings of `report` as paragraphs. The first is the one-sentence answer."""
    return [*build_summary(report), *build_evidence(report)]


def build_summary(report: FormattedResults) -> list[str]:
    """Return the answer of `report`, then any paragraph on its arms' outcomes and their bounds."""
    if report.results.is_study:
        sentences = [*describe_outcomes(report)]
    else:
        sentences = [*_describe_systems(report)]
    sentences += describe_ruled_out_gains(report)
    return [build_answer(report), *_join_sentences(sentences)]


def build_evidence(report: FormattedResults) -> list[str]:
    """Return the paragraphs that support the answer of `report`, and say how sure it is."""
    if not report.contrasts["seeds"].any():
        return [*describe_planted_controls(report)]
    return [
        *describe_primary_effects(report),
        *_join_sentences([*_describe_verdict_counts(report)]),
        *_describe_task_averages(report),
        *_describe_most_robust_group(report),
        *describe_exploratory_effects(report),
        *describe_planted_controls(report),
        *describe_uninformative_nulls(report),
        *_join_sentences([*describe_power(report)]),
        *describe_skipped_runs(report),
        *_join_sentences([*describe_scope(report)]),
        *_describe_columns(report),
    ]


def _join_sentences(sentences: list[str]) -> list[str]:
    return [" ".join(sentences)] if sentences else []


def _describe_columns(report: FormattedResults) -> Iterator[str]:
    if report.results.is_study:
        return
    used, ignored = report.table.used_columns, report.table.ignored_columns
    names = [name[:40] if name.isprintable() else repr(name[:40]) for name in ignored]
    if len(names) > MAX_LISTED_COLUMNS:
        names[MAX_LISTED_COLUMNS:] = [f"and {len(names) - MAX_LISTED_COLUMNS:,} more"]
    yield f"Columns used: {', '.join(used)}. Columns ignored: {', '.join(names) or 'none'}."


def select_average_contrasts(contrasts: pd.DataFrame) -> pd.DataFrame:
    """Return the `contrasts` that average over the largest number of tasks."""
    rows = contrasts[(contrasts["task"] == AVERAGE) & (contrasts["arms"].map(len) > 1)]
    sizes = rows["arms"].map(len)
    return rows[sizes == sizes.max()]


def _describe_systems(report: FormattedResults) -> Iterator[str]:
    arms = report.contrasts.query("against == @BASELINE")
    yield from describe_gains(report, arms)
    if report.contrasts["is_control"].any():
        controlled = arms["arms"].isin(report.contrasts["arms"][report.contrasts["is_control"]])
        cases = format_count(controlled.sum(), "case")
        win_count = arms["beats_baseline_and_controls"].sum()
        yield f"A system beats both the baseline and its controls in {win_count:,} of {cases}."


def _describe_verdict_counts(report: FormattedResults) -> Iterator[str]:
    main, noun = select_main_contrasts(report)
    yield f"{_format_subject(main, noun)}: {_format_counts_by_reference(main)}."
    yield from describe_equivalence(report)
    if len(others := report.single_contrasts.drop(main.index)):
        subject = _format_subject(others, "exploratory contrast")
        yield f"{subject}: {_format_counts_by_reference(others)}."


def _describe_task_averages(report: FormattedResults) -> Iterator[str]:
    if len(rows := select_average_contrasts(report.contrasts)):
        subject = _format_subject(rows, "task average")
        yield f"{subject}: {_format_counts_by_reference(rows)}."


def _format_subject(rows: pd.DataFrame, noun: str) -> str:
    """Return the start of a sentence on the verdicts of `rows`, with their narrowest scope."""
    scopes = set(rows["scope"][rows["verdict"] != "undecided"])
    suffix = next((text for scope, text in SCOPE_SUFFIXES.items() if scope in scopes), "")
    title = "Verdicts" if len(rows) > 1 else "Verdict"
    return f"{title} of {format_share(len(rows), len(rows), noun)}{suffix}"


def _format_counts_by_reference(rows: pd.DataFrame) -> str:
    is_baseline = rows["against"] == BASELINE
    references = rows["reference"].mask(is_baseline, "the baseline")
    if references.nunique() > MAX_LISTED_REFERENCES:
        references = references.where(is_baseline, "other arms")
        references = references.mask(rows["is_control"], "controls")
    groups = sorted(rows.groupby(references, sort=False), key=lambda g: g[0] != "the baseline")
    return "; ".join(f"against {name}, {_format_verdict_counts(group)}" for name, group in groups)


def _format_verdict_counts(rows: pd.DataFrame) -> str:
    counts = rows["verdict"].where(rows["scope"] != "", NOT_TESTED).value_counts()
    labels = VERDICT_LABELS | {NOT_TESTED: NOT_TESTED}
    return join_words(f"{counts[name]:,} {text}" for name, text in labels.items() if name in counts)


def _describe_most_robust_group(report: FormattedResults) -> Iterator[str]:
    """A pooled gain is exploratory, so it is left out if there are primary contrasts."""
    groups = report.effects.query(
        "kind == 'view' and against == @BASELINE and all_settings > 1 and note == ''"
    )
    if report.results.is_study:  # EDA is a comparison method, and has no gaze
        gaze_groups = report.contrasts["group"][report.contrasts["signal"].notna()]
        groups = groups[groups["name"].isin(gaze_groups)]
    if groups.empty or (report.contrasts["family"] == PRIMARY).any():
        return
    best = groups.sort_values(["helps_in_at_least", "gain"], ascending=False).iloc[0]
    name, estimate = f"“{best['label']}”", report.format_estimate(best)
    contrasts = format_count(int(best["all_settings"]), "contrast")
    if best["helps_in_at_least"]:
        yield (
            f"Tested together, {name} beats the baseline in at least "
            f"{best['helps_in_at_least']:.0f} of its {contrasts}, with a pooled gain of {estimate}."
        )
    elif best["verdict"] == "helps" or not report.metadata.primary_effects:
        rank = "the highest mean gain" if len(groups) > 1 else "a mean gain"
        rows = report.effects[
            (report.effects["kind"] == "view") & (report.effects["name"] == best["name"])
        ]
        rows = rows[rows["note"] == ""]
        references = rows["reference"].mask(rows["against"] == BASELINE, "the baseline")
        verdicts = ", and ".join(
            f"{verdict} against {join_words(names)}"
            for verdict, names in references.groupby(
                rows.apply(_format_pooled_verdict, axis=1), sort=False
            )
        )
        yield (
            f"Pooled over its {contrasts}, {name} has {rank} over the baseline, {estimate}, and is "
            f"{verdicts}."
        )


def _format_pooled_verdict(row: pd.Series) -> str:
    return UNINFORMATIVE if row["is_uninformative"] else format_verdict(row)
