"""The names of the main effects, and the findings on them."""

from collections.abc import Iterator

import pandas as pd

from harness.analysis.comparisons import BASELINE, PRIMARY
from harness.analysis.converged_effects import DEPENDS_ON_DEGENERATE_RUNS
from harness.analysis.effects import DIFFERENCES, K_TREND, LAMBDA_TREND
from harness.reports.formatting import EFFECT_LABELS, FormattedResults, format_verdict, join_words

TREND_AXES = {K_TREND: "K", LAMBDA_TREND: "lambda"}


def get_side_names(report: FormattedResults, name: str) -> list[str]:
    """Return the names of the two sides of the difference `name`, by the study's axis values."""
    axis, get_signs = DIFFERENCES[name]
    used = set(report.results.cells[axis].dropna())
    return [
        join_words(
            report.metadata.get_display_name(axis, value)
            for value, sign in get_signs().items()
            if sign == side and value in used
        )
        for side in (1, -1)
    ]


def format_effect_name(report: FormattedResults, name: str) -> str:
    """Return the title of the main effect `name`."""
    if name in TREND_AXES:
        return f"slope per tenfold {TREND_AXES[name]}"
    sides = get_side_names(report, name)
    return " minus ".join(sides) if all(sides) else name


def describe_primary_effects(report: FormattedResults) -> Iterator[str]:
    """Yield a paragraph for each primary main effect of `report`."""
    effects = _select_tested_effects(report)
    for name in report.metadata.primary_effects:
        rows = [row for _, row in effects[effects["name"] == name].iterrows()]
        title = format_effect_name(report, name)
        if not rows or rows[0]["family"] != PRIMARY:
            reason = "the study is filtered" if report.metadata.only else "its arms lack seeds"
            yield f"The primary effect {title} is not tested, as {reason}."
            continue
        sentences = [f"Primary effect: {_describe_effect(report, rows[0])}."]
        sentences += [
            f"With gains taken over the {row['reference']} control, {title} is "
            f"{_format_effect_verdict(row)}, at {report.format_estimate(row)}."
            for row in rows[1:]
        ]
        yield " ".join(sentences)


def describe_exploratory_effects(report: FormattedResults) -> Iterator[str]:
    """Yield the main effects of `report` that are significant and not primary."""
    effects = _select_tested_effects(report)
    is_exploratory = (effects["against"] == BASELINE) & (effects["family"] != PRIMARY)
    for _, row in effects[is_exploratory & effects["verdict"].isin(["helps", "hurts"])].iterrows():
        yield f"Exploratory effect: {_describe_effect(report, row)}."


def _select_tested_effects(report: FormattedResults) -> pd.DataFrame:
    effects = report.effects[report.effects["kind"] == "main effect"]
    return effects[effects["note"].isin(["", DEPENDS_ON_DEGENERATE_RUNS])]


def _format_effect_verdict(row: pd.Series) -> str:
    verdict = format_verdict(row, EFFECT_LABELS | {"equivalent": "equivalent to zero"})
    if row["note"] == DEPENDS_ON_DEGENERATE_RUNS:
        return f"{verdict} once degenerate runs are left out"
    if row["is_small"] and row["verdict"] != "equivalent":
        return f"{verdict} but within the equivalence margin"
    return verdict


def _describe_effect(report: FormattedResults, row: pd.Series) -> str:
    """A difference comes with both its gains, since the larger one may be a loss."""
    verdict, estimate = _format_effect_verdict(row), report.format_estimate(row)
    if row["name"] in TREND_AXES:
        axis = TREND_AXES[row["name"]]
        return f"the change in gain per tenfold {axis} is {verdict}, at {estimate}"
    first, second = get_side_names(report, row["name"])
    first_gain, second_gain = map(report.format_signed, row[["first_gain", "second_gain"]])
    losses = ", so both lose" if max(row["first_gain"], row["second_gain"]) < 0 else ""
    return (
        f"the mean gain over the baseline is {first_gain} for {first} and {second_gain} for "
        f"{second}{losses}; the difference is {verdict}, at {estimate}"
    )
