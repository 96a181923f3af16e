"""The main effects section, with the curves over K and lambda."""

from collections.abc import Iterator

from harness.analysis.comparisons import BASELINE, PRIMARY
from harness.reports.document import Block, Figure, Heading, build_prose, refer_to_figure
from harness.reports.figures.charts import plot_curves
from harness.reports.formatting import EFFECT_LABELS, FormattedResults, join_nonempty
from harness.reports.main_effects import format_effect_name
from harness.reports.table_parts import (
    MDE_LEGEND,
    build_marked_cell,
    build_table,
    build_test_cells,
    build_test_legend,
)


def build_main_effects_section(report: FormattedResults) -> Iterator[Block]:
    """Yield the table of `report`'s main effects and the plot of its curves, if it has any."""
    effects = report.effects[report.effects["seeds"] > 0]
    tested = effects[effects["kind"] == "main effect"]
    points = effects[effects["kind"].isin(["k", "lambda"])]
    if tested.empty:
        return
    yield Heading("Main effects")
    sentences = []
    if (tested["against"] != BASELINE).any():
        sentences.append(
            "A main effect against the baseline includes all that the arms add, such as weights "
            "and text. Against a control, it leaves out all that the control keeps."
        )
    if ((tested["name"] == "type minus token") & (tested["against"] == "permuted")).any():
        lexicon, auxiliary = map(report.format_reference, ("lexicon", "auxiliary"))
        sentences.append(
            f"The {report.format_reference('permuted')} control keeps word frequency for {lexicon} "
            f"and not for {auxiliary}, which can favour {auxiliary} in that comparison."
        )
    if len(points):
        sentences.append(f"{refer_to_figure('curves')} shows the gains behind each slope.")
    if sentences:
        yield build_prose(" ".join(sentences))
    records = [
        {
            "Effect": format_effect_name(report, row["name"])
            + (" (primary)" if row["family"] == PRIMARY else ""),
            "Reference": row["reference"],
            "Gains": join_nonempty(*map(report.format_signed, row[["first_gain", "second_gain"]])),
            "Estimate": build_marked_cell(row),
            **build_test_cells(report, row, EFFECT_LABELS),
            "MDE": report.format_magnitude(row["smallest_gain"]),
        }
        for _, row in tested.iterrows()
    ]
    legend = [
        "Gains: those of the two sides over the reference." if tested["first_gain"].any() else "",
        *build_test_legend(report, tested),
        MDE_LEGEND if tested["smallest_gain"].notna().any() else "",
    ]
    caption = "Main effects, in points: how the gain differs between arms that are otherwise alike."
    yield build_table("main effects", caption, records, 2, legend, file_name="effects.csv")
    if len(points):
        caption = f"Pooled gains over the baseline, with {report.confidence} CIs."
        if (points["kind"] == "lambda").any():
            caption += " Each lambda's runs are paired with baseline runs, with no selection."
        figure = plot_curves(points.assign(name=points["label"]))
        yield Figure.from_matplotlib("curves", caption, figure)
