"""The scores section: each arm's test score and gains, in a paper's layout or a general one."""

from collections.abc import Iterator

import pandas as pd

from harness.analysis.comparisons import BASELINE
from harness.analysis.metrics import METRICS
from harness.analysis.results import AVERAGE
from harness.reports.document import Block, Heading, Table
from harness.reports.formatting import (
    FormattedResults,
    format_count,
    format_number,
    format_truncation_note,
)
from harness.reports.sections import deng, klerke
from harness.reports.table_parts import (
    Row,
    build_band_row,
    build_gain_cell,
    build_gain_legend,
    describe_shared_gaze,
)

MAX_ARMS = 100


def build_scores_section(report: FormattedResults) -> Iterator[Block]:
    """Yield the scores of the study `report`. Only a paper's own grid gets that paper's layout."""
    contrasts = report.contrasts
    rows = contrasts[contrasts["against"].isin([BASELINE, "eda"]) | contrasts["is_control"]]
    if not rows["seeds"].any():
        return
    view_rows, scanpath_rows = klerke.select_contrasts(rows), deng.select_contrasts(rows)
    yield Heading("Scores")
    if len(others := rows.drop([*view_rows.index, *scanpath_rows.index])):
        yield _build_general_table(report, others)
    yield from klerke.build_tables(report, view_rows)
    yield from deng.build_tables(report, scanpath_rows)


def _build_general_table(report: FormattedResults, contrasts: pd.DataFrame) -> Table:
    """Return a table with a row for each arm, and a column of gains for each reference."""
    all_arms = contrasts["arms"].unique()
    contrasts = contrasts[contrasts["arms"].isin(all_arms[:MAX_ARMS])]
    references = sorted(contrasts["against"].unique(), key=lambda against: against != BASELINE)
    body: list[Row] = []
    for setting, rows in contrasts.groupby("setting", sort=False):
        task = rows["task"].iloc[0]
        metric = "" if task == AVERAGE else METRICS[report.metadata.tasks[task].metric].title
        body.append(
            build_band_row(f"{setting} ({metric})" if metric else f"{setting}", 2 + len(references))
        )
        cells = {(row["arms"], row["against"]): build_gain_cell(row) for _, row in rows.iterrows()}
        for choices, arms in rows[rows["against"] == BASELINE].groupby("choices"):
            score = format_number(arms["reference_score"][arms["seeds"].idxmax()], ".2f")
            label = BASELINE if choices == 1 else f"{BASELINE}, best of {choices}"
            body.append([label, score, *[""] * len(references)])
            body += [
                [
                    arm["name"],
                    format_number(arm["score"], ".2f"),
                    *(cells.get((arm["arms"], against), "") for against in references),
                ]
                for _, arm in arms.iterrows()
            ]
    header = ["Arm", "Score", *(f"vs. {report.format_reference(name)}" for name in references)]
    sentences = [
        f"Each arm's mean test score over {format_count(contrasts['seeds'].max(), 'seed')}, and "
        "its gain in points over each reference.",
        format_truncation_note(len(all_arms), MAX_ARMS, "comparisons.csv"),
    ]
    legend = [describe_shared_gaze(report, contrasts), *build_gain_legend(report, contrasts)]
    if (contrasts["choices"] > 1).any():
        legend.append(
            "Best of n: chosen from n runs on development data, as the arms after it are."
        )
    caption = " ".join(filter(None, sentences))
    return Table("scores", caption, [header], body, legend=list(filter(None, legend)))
