"""Tables with a row for each contrast, and its test."""

from collections.abc import Iterator

import pandas as pd

from harness.analysis.comparisons import BASELINE, PRIMARY
from harness.reports.document import Block, Heading, Table
from harness.reports.findings import select_average_contrasts
from harness.reports.formatting import FormattedResults, strip_common_setting
from harness.reports.table_parts import (
    MDE_LEGEND,
    build_marked_cell,
    build_table,
    build_test_cells,
    build_test_legend,
    describe_shared_gaze,
)

MAX_ROWS = 150
MAX_FRONT_PAGE_CONTRASTS = 6


def build_contrast_tables_section(report: FormattedResults) -> Iterator[Block]:
    """Yield the tests of `report`'s primary contrasts, task averages and arms against arms."""
    contrasts = report.contrasts
    yield from build_primary_contrasts_section(report, on_front_page=False)
    if report.results.is_study:
        is_other = ~contrasts["against"].isin([BASELINE, "eda"]) & ~contrasts["is_control"]
        tables = {
            "Averages over tasks": select_average_contrasts(contrasts),
            "Arms against other arms": contrasts[is_other & (contrasts["family"] != PRIMARY)],
        }
    else:
        tables = {"All contrasts": contrasts}
    for title, rows in tables.items():
        if len(rows):
            yield Heading(title)
            yield build_contrast_table(report, title, rows)


def build_primary_contrasts_section(
    report: FormattedResults, *, on_front_page: bool
) -> Iterator[Block]:
    """Yield the primary contrasts, if `on_front_page` matches their location: front if few."""
    title, rows = "Primary contrasts", report.contrasts[report.contrasts["family"] == PRIMARY]
    if len(rows) and on_front_page == (len(rows) <= MAX_FRONT_PAGE_CONTRASTS):
        if not on_front_page:
            yield Heading(title)
        yield build_contrast_table(report, title, rows)


def build_contrast_table(report: FormattedResults, title: str, contrasts: pd.DataFrame) -> Table:
    """Return the table of `contrasts`, named `title`. What all rows share is in the caption."""
    has_one_setting, has_one_reference = contrasts[["setting", "against"]].nunique() == 1
    has_one_block = contrasts["block"].nunique() == 1
    records = [
        {
            "Task" if has_one_block else "Setting": "" if has_one_setting else setting,
            report.arm_title: row["name"],
            "Reference": "" if has_one_reference else row["reference"],
            "Gain": build_marked_cell(row),
            **build_test_cells(report, row),
            "MDE": report.format_magnitude(row["smallest_gain"]),
        }
        for setting, (_, row) in zip(
            strip_common_setting(contrasts), contrasts.iterrows(), strict=True
        )
    ]
    first = contrasts.iloc[0]
    reference = "the reference"
    if has_one_reference:
        reference = "the baseline" if first["against"] == BASELINE else first["reference"]
    shared = first["setting"] if has_one_setting else first["block"] if has_one_block else ""
    suffix = f" ({shared})" if shared and report.results.is_study else ""
    seeds = "to".join(dict.fromkeys(f" {n} " for n in contrasts["seeds"].agg(["min", "max"])))
    seed_note = f", over{seeds}seeds" if contrasts["seeds"].max() > 1 else ""
    caption = f"{title}{suffix}: the mean gain in {report.unit} over {reference}{seed_note}."
    legend = [
        "" if first["is_synthetic"] else describe_shared_gaze(report, contrasts),
        *build_test_legend(report, contrasts),
        MDE_LEGEND if contrasts["smallest_gain"].notna().any() else "",
    ]
    return build_table(title.lower(), caption, records, 3, legend, max_rows=MAX_ROWS)
