"""The robustness section: pooled gains, worst cases and a heat map over settings."""

from collections.abc import Iterator

import pandas as pd

from harness.analysis.comparisons import BASELINE
from harness.reports.document import Block, Figure, Heading, TableCell, build_prose, refer_to_figure
from harness.reports.figures.heat_map import plot_heat_map
from harness.reports.formatting import (
    FormattedResults,
    format_number,
    format_truncation_note,
    join_nonempty,
    strip_common_setting,
)
from harness.reports.sections.front import select_front_contrasts
from harness.reports.table_parts import (
    build_gain_cell,
    build_gain_legend,
    build_table,
    describe_task_mark,
)

MAX_ROWS, MAX_COLUMNS = 40, 10
MIN_HEAT_MAP_SETTINGS = 3
"""With fewer, the forest plots show the same gains on one page."""


def build_robustness_section(report: FormattedResults) -> Iterator[Block]:
    """Yield the pooled gains and the heat map of `report`'s methods that have several settings."""
    groups = report.effects.query("kind == 'view' and all_settings > 1 and seeds > 0")
    if groups.empty:
        return
    groups = groups.sort_values("against", key=lambda against: against != BASELINE, kind="stable")
    has_real_gain = bool((groups["helps_in_at_least"] > 0).any())
    settings = strip_common_setting(report.single_contrasts)
    records: list[dict[str, TableCell | str]] = []
    for _, group in groups.iterrows():
        variant = _strip_group_name(report.contrasts["name"][group["worst"]], group["label"])
        worst_setting = settings[group["worst"]] if settings.nunique() > 1 else ""
        counts = dict.fromkeys(f"{count:,.0f}" for count in group[["settings", "all_settings"]])
        real_count = format_number(group["helps_in_at_least"], ",.0f")
        records.append(
            {
                "Method" if report.results.is_study else "System": group["label"],
                "Reference": group["reference"],
                "Worst case": join_nonempty(worst_setting, variant),
                "Worst gain": report.format_signed(group["worst_gain"]),
                "Contrasts": " of ".join(counts),
                "Pooled gain": build_gain_cell(group),
                "Real gains": f"≥ {real_count}" if group["helps_in_at_least"] > 0 else "",
                "Win rate": format_number(group["chance_better"], ".0%"),
            }
        )
    caption = (
        f"Gains in {report.unit}, pooled over this report's settings within each seed, with equal "
        "weight for each task."
    )
    worst_rows = report.contrasts.loc[groups["worst"] if settings.nunique() > 1 else []]
    legend = [
        "Real gains: a lower bound on the contrasts with a true gain, by the Bonferroni partial "
        "conjunction test."
        if has_real_gain
        else "",
        "Win rate: the share of seeds that beat the reference.",
        *build_gain_legend(report, groups),
        *describe_task_mark(report, worst_rows),
    ]
    yield Heading("Pooled gains")
    yield build_table("pooled gains", caption, records, 3, legend, file_name="effects.csv")
    if select_front_contrasts(report).empty and settings.nunique() >= MIN_HEAT_MAP_SETTINGS:
        yield from _build_heat_map(report)


def _strip_group_name(name: str, group: str) -> str:
    return join_nonempty(*(part for part in name.split(", ") if part not in group.split(", ")))


def _build_heat_map(report: FormattedResults) -> Iterator[Block]:
    rows = report.single_contrasts.query("against == @BASELINE and seeds > 0")
    rows = rows.assign(group=rows["group"].map(report.format_group))
    ranked = rows.groupby("group")["gain"].mean().sort_values(ascending=False).index
    rows = rows[rows["group"].isin(ranked[:MAX_COLUMNS])]
    variants = list(map(_strip_group_name, rows["name"], rows["group"]))
    settings = strip_common_setting(rows)
    finest = variants if settings.nunique() == 1 else list(map(join_nonempty, settings, variants))
    candidates = [pd.Series(finest, rows.index), settings, rows["task"]]
    # Use the most detailed row labels that fit MAX_ROWS without making the grid sparse.
    row_labels = settings if settings.nunique() <= MAX_ROWS else rows["task"]
    for labels in candidates:
        count, filled_count = labels.nunique(), len(set(zip(labels, rows["group"], strict=True)))
        if count <= MAX_ROWS and 1.4 * filled_count >= count * rows["group"].nunique():
            row_labels = labels
            break
    rows = rows.assign(row_labels=row_labels)[row_labels.isin(row_labels.unique()[:MAX_ROWS])]
    grid_cells = rows.groupby(["row_labels", "group"], sort=False)

    def format_annotation(grid_cell: pd.DataFrame) -> str:
        if len(grid_cell) == 1:
            return grid_cell["gain_text"].item() + grid_cell["stars"].item()
        counts = grid_cell["verdict"].value_counts()
        return report.format_signed(grid_cell["gain"].mean()) + "".join(
            f" {counts[verdict]}{mark}"
            for verdict, mark in (("helps", "↑"), ("hurts", "↓"))
            if verdict in counts
        )

    order = {"index": rows["row_labels"].unique(), "columns": rows["group"].unique()}
    gains = grid_cells["gain"].mean().unstack().reindex(**order)
    annotations = grid_cells.apply(format_annotation).unstack().reindex(**order).fillna("")
    caption = f"Mean gain over the baseline, in {report.unit}."
    if annotations.stack().str.contains("[↑↓]").any():
        caption += " ↑ and ↓ count the contrasts in a square that are better and worse."
    if annotations.stack().str.contains("*", regex=False).any():
        caption += f" Stars mark a Holm-adjusted p below {report.metadata.alpha:g}."
    if len(ranked) > MAX_COLUMNS:
        caption += f" It shows the {MAX_COLUMNS} highest of {len(ranked)} columns."
    caption += f" {format_truncation_note(row_labels.nunique(), MAX_ROWS, 'comparisons.csv')}"
    yield build_prose(f"{refer_to_figure('heat map')} shows the gains that are pooled.")
    yield Figure.from_matplotlib(
        "heat map", caption.strip(), plot_heat_map(gains, annotations, report.unit)
    )
