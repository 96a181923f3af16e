"""The findings on how sure the verdicts are: null results, planted controls, power and scope."""

import math
from collections import Counter
from collections.abc import Iterator

import pandas as pd

from harness.analysis.collapse import THESE_MODELS, TYPICAL_RUNS, estimate_collapse_rate
from harness.analysis.comparisons import BASELINE, PRIMARY
from harness.analysis.nulls import list_uninformative_reasons, select_positive_controls
from harness.reports.formatting import (
    FormattedResults,
    capitalize_first,
    format_count,
    format_p_value,
    format_share,
    join_words,
)

MAX_REASONS = 3
MIN_REPORTED_FLOOR_RATIO = 4


def select_main_contrasts(report: FormattedResults) -> tuple[pd.DataFrame, str]:
    """Return the primary contrasts of `report`, or else those of single tasks, and their noun."""
    rows = report.single_contrasts
    primary = rows[rows["family"] == PRIMARY]
    return (primary, "primary contrast") if len(primary) else (rows, "contrast")


def describe_ruled_out_gains(report: FormattedResults) -> Iterator[str]:
    """Yield the gains that the informative null results of `report`'s main contrasts rule out."""
    rows, noun = select_main_contrasts(report)
    rows = rows[rows["rules_out_above"].notna() & (rows["scope"] != "")]
    if report.results.is_study:
        rows = rows[rows["signal"].notna()]
    kinds = {"the baseline": rows["against"] == BASELINE, "a control": rows["is_control"]}
    bounds = [
        f"{report.append_unit(report.format_upper_bound(values.max()))} over {reference} "
        f"({format_count(len(values), noun)})"
        for reference, is_selected in kinds.items()
        if len(values := rows["rules_out_above"][is_selected])
    ]
    if bounds:
        yield (
            f"By its {report.confidence} CI, each informative null result rules out gains above "
            f"{', and above '.join(bounds)}."
        )


def describe_equivalence(report: FormattedResults) -> Iterator[str]:
    """Yield the margin and the largest TOST p of `report`'s equivalent main contrasts."""
    rows = select_main_contrasts(report)[0].query("verdict == 'equivalent'")
    if len(rows):
        name = f"{'largest ' if len(rows) > 1 else ''}Holm-adjusted TOST p"
        p_value = format_p_value(rows["p_equivalent_adjusted"].max(), name)
        yield f"Equivalent means a gain within {report.margins} ({p_value})."


def describe_uninformative_nulls(report: FormattedResults) -> Iterator[str]:
    """Yield how many null results of `report`'s main contrasts are uninformative, and why."""
    rows, noun = select_main_contrasts(report)
    nulls = rows.query("null_result != '' and scope != ''")
    texts = nulls["null_result"][nulls["is_uninformative"]]
    if texts.empty:
        return
    reasons = Counter(reason for text in texts for reason in list_uninformative_reasons(text))
    listed = [
        reason if count == len(texts) else f"{reason} ({format_count(count, 'contrast')})"
        for reason, count in reasons.most_common(MAX_REASONS)
    ]
    subject = format_share(len(texts), len(nulls), noun.replace("contrast", "null result"))
    yield (
        f"{capitalize_first(subject)} {'is' if len(texts) == 1 else 'are'} uninformative, and no "
        f"evidence against a gain, because {join_words(listed)}."
    )


def describe_planted_controls(report: FormattedResults) -> Iterator[str]:
    """Yield how many of `report`'s tested planted controls beat the baseline, and by how much."""
    rows = select_positive_controls(report.results.comparisons, report.results.cells)
    if rows.empty:
        contrasts = report.contrasts
        has_nulls = contrasts["rules_out_above"].notna().any()
        if (
            report.results.is_study
            and has_nulls
            and not any(contrasts["beats_baseline_and_controls"])
        ):
            yield "No planted control checks that this design can detect a gain."
        return
    gains = rows["gain"][rows["verdict"] == "helps"]
    sizes = " to ".join(dict.fromkeys(map(report.format_signed, (gains.min(), gains.max()))))
    subject = capitalize_first(format_share(len(gains), len(rows), "planted control"))
    predicate = "were detected" if len(gains) > 1 else "was detected"
    if len(rows) == 1 and gains.empty:
        subject, predicate = "The only planted control", "was not detected"
    suffix = f", at {report.append_unit(sizes)} over the baseline" if len(gains) else ""
    yield f"{subject} (label information in place of gaze) {predicate}{suffix}."


def describe_power(report: FormattedResults) -> Iterator[str]:
    """Yield the minimum detectable effect of `report`'s undecided main contrasts, and remedies."""
    rows, noun = select_main_contrasts(report)
    rows, noun = rows[(rows["verdict"] == "undecided") & (rows["scope"] != "")], f"undecided {noun}"
    if rows.empty:
        return
    median = rows["smallest_gain"].quantile(0.5, interpolation="higher")
    size = report.append_unit(report.format_magnitude(median))
    yield (
        f"The {'median ' if len(rows) > 1 else ''}minimum detectable effect of the "
        f"{format_count(len(rows), noun) if len(rows) > 1 else noun}, at 80% power, is "
        f"{"beyond the metric's range" if math.isinf(median) else size}."
    )
    remedies = [
        remedy if count == len(rows) else f"{remedy} for {format_count(count, 'contrast')}"
        for remedy, count in rows["would_help"].value_counts().items()
        if remedy
    ]
    if remedies:
        yield f"Detecting {describe_target_gain(report)} would take {join_words(remedies)}."


def describe_target_gain(report: FormattedResults) -> str:
    """Return the phrase for the gain that `seeds_needed` is computed for."""
    if target_gain := report.metadata.target_gain:
        return f"a gain of {report.append_unit(f'{target_gain:g}')}"
    return f"a gain as small as the equivalence margin ({report.margins.replace('±', '')})"


def describe_scope(report: FormattedResults) -> Iterator[str]:
    """Yield what the verdicts of `report` cover."""
    contrasts, alpha = report.contrasts, report.metadata.alpha
    decided = contrasts.query("verdict != 'undecided'")
    if report.results.is_study and (contrasts["scope"] != "").any():
        has_primary = (contrasts["family"] == PRIMARY).any()
        family = (
            "over the primary contrasts" if has_primary else "per task, encoder, K and reference"
        )
        yield (
            "The tests cover variation over seeds and test examples, at a family-wise error rate "
            f"of {alpha:g} {family}."
        )
        if not has_primary:
            yield "No single contrast was named as primary, so each is exploratory."
    if (contrasts["scope"] == THESE_MODELS).any():
        yield (
            "Each system has one run, so the test is paired over examples. A verdict holds for "
            "these trained models and not for their methods: another seed could reverse it."
        )
    elif len(typical := decided[decided["scope"] == TYPICAL_RUNS]):
        seed_count = int(typical["seeds"].min())
        bound = estimate_collapse_rate(0, seed_count, alpha).high
        yield (
            f"A verdict for typical runs excludes any kind of degenerate run that {seed_count} "
            f"seeds did not show, whose rate could be up to {bound:.0%}."
        )
    undecided = contrasts.query("verdict == 'undecided' and scope != ''")
    is_widened = (
        undecided["seed_variance"] > MIN_REPORTED_FLOOR_RATIO * undecided["own_seed_variance"]
    )
    if is_widened.any():
        yield (
            f"The CI of {format_count(is_widened.sum(), 'undecided contrast')} is widened, "
            "because similar contrasts vary more over seeds."
        )
