"""The sections on power and variance, and on cross-checks."""

import math
from collections.abc import Iterator

import pandas as pd

from harness.analysis.cross_checks import CROSS_CHECKS
from harness.analysis.power import MAX_SEEDS, MORE_SEEDS
from harness.reports.document import Block, Figure, Heading, build_prose, refer_to_figure
from harness.reports.figures.charts import plot_variance_bars
from harness.reports.formatting import FormattedResults, format_number
from harness.reports.table_parts import MDE_LEGEND, build_table, describe_task_mark
from harness.reports.verdict_scope import describe_target_gain

MIN_SHOWN_SHARE = 0.005


def build_variance_power_section(report: FormattedResults) -> Iterator[Block]:
    """Yield `report`'s minimum detectable effects by setting, and its variance decomposition."""
    rows = report.single_contrasts[report.single_contrasts["smallest_gain"].notna()]
    if rows.empty:
        return
    yield Heading("Power and variance")
    has_settings = report.results.is_study or rows["setting"].nunique() > 1
    references = rows["reference"].where(~rows["is_control"], "controls")
    has_other_variance = bool(rows[["example_variance", "draw_variance"]].any(axis=None))
    records = [
        {"Setting": str(setting) if has_settings else "", "Reference": str(reference)}
        | _format_power_cells(report, group)
        | ({} if has_other_variance else {"Seed variance": ""})
        for (setting, reference), group in rows.groupby(["setting", references], sort=False)
    ]
    legend = [MDE_LEGEND]
    if has_other_variance:
        legend.append("Seed variance: the share of a gain's variance that is due to seeds.")
    if rows["seeds_needed"].notna().any():
        legend.append(f"Seeds needed: to detect {describe_target_gain(report)} at that power.")
    legend += describe_task_mark(report, rows)
    caption = f"Power, in {report.unit}: the median over each setting's contrasts."
    yield build_table("power", caption, records, 2, legend)
    variance = report.results.variance
    if len(sources := variance[variance["share"] >= MIN_SHOWN_SHARE]) > 1:
        caption = (
            "The sources of variance in one run's gain over the baseline. A factor's share is what "
            "it adds to the factors before it."
        )
        yield build_prose(f"{refer_to_figure('variance')} shows why gains vary from run to run.")
        yield Figure.from_matplotlib("variance", caption, plot_variance_bars(sources))


def _format_power_cells(report: FormattedResults, rows: pd.DataFrame) -> dict[str, str]:
    required_seeds = rows["seeds_needed"].quantile(0.5, interpolation="higher")
    if math.isinf(required_seeds):
        remedy = rows["would_help"][rows["seeds_needed"] == math.inf].mode().iloc[0]
        seeds = f"over {MAX_SEEDS:,}" if remedy == MORE_SEEDS else f"needs {remedy}"
    else:
        seeds = format_number(required_seeds, ",.0f")
    return {
        "Seeds": f"{rows['seeds'].median():.0f}",
        "MDE": report.format_magnitude(rows["smallest_gain"].quantile(0.5, interpolation="higher")),
        "Seed variance": f"{(rows['seed_variance'] / rows['se'] ** 2).median():.0%}",
        "Seeds needed": seeds,
    }


def build_cross_checks_section(report: FormattedResults) -> Iterator[Block]:
    """Yield the number of `report`'s contrasts that each test finds significant."""
    rows = report.single_contrasts[report.single_contrasts["seeds"] > 1]
    alpha = report.metadata.alpha
    tests = {
        "p_adjusted": "The default test, Holm-adjusted",
        "p": "The default test, not adjusted",
        **CROSS_CHECKS,
    }
    records = [
        {"Test": title, f"p < {alpha:g}": f"{(rows[name] < alpha).sum():,} of {len(rows):,}"}
        for name, title in tests.items()
        if rows[name].notna().any()
    ]
    if records:
        yield Heading("Cross-checks")
        caption = (
            "The contrasts that other tests find significant. Only the default test decides "
            "verdicts."
        )
        if rows["p_bootstrap"].notna().any():
            caption += (
                " A paired t test ignores the choice of test examples, and a paired bootstrap that "
                "of seeds, so both find too much."
            )
        if rows["draw_variance"].any():
            caption += " Only the default test allows for the variance between permutations."
        yield build_table("cross-checks", caption, records)
