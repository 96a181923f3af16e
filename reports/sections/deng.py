"""Scanpath tables in the layout of Deng et al.'s Tables 1 to 4: a column per task."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import pandas as pd

from harness.analysis.comparisons import BASELINE
from harness.analysis.results import AVERAGE
from harness.reports import published
from harness.reports.document import Block, Table, TableCell, build_prose
from harness.reports.formatting import FormattedResults, format_count, format_departures
from harness.reports.table_parts import (
    Row,
    build_band_row,
    build_gain_cell,
    build_gain_legend,
    build_score_cell,
)

PAPER_TERMS = {
    "Baseline": BASELINE,
    "+EDA": "eda",
    "+SP": "scanpath",
    "+Shuffle SP": "permuted",
    "+Random Shuffle": "random",
    "+Pos Emb": "position embeddings",
}
"""The report's name for each term in the paper's row labels."""
PAPER_ENCODERS = {"bert-base-cased": "BERT", "roberta-base": "RoBERTa"}
MAX_ROWS = 60


def select_contrasts(contrasts: pd.DataFrame) -> pd.DataFrame:
    """Return the scanpath and EDA `contrasts` on GLUE tasks, if there is a scanpath among them."""
    is_glue = contrasts["task"].isin(published.GLUE_ORDER)
    rows = contrasts[is_glue & contrasts["method"].isin(["scanpath", "eda"])]
    return rows if (rows["method"] == "scanpath").any() else rows[:0]


def build_tables(report: FormattedResults, contrasts: pd.DataFrame) -> Iterator[Block]:
    """Yield tables of `contrasts` from `select_contrasts`, with the published scores."""
    if contrasts.empty:
        return
    if departures := _describe_departures(report, contrasts):
        yield build_prose(f"The scanpath tables follow Deng et al. (2024). {departures}")
    arms, controls = contrasts[contrasts["against"] == BASELINE], contrasts[contrasts["is_control"]]
    has_placement = arms.get("placement", pd.Series("last", arms.index)).fillna("last") != "last"
    placement_arms, is_full = arms[has_placement], arms["k"] == "full"
    in_placement_table = (
        (arms["method"] == "scanpath")
        & arms["block"].isin(placement_arms["block"])
        & arms["tasks"].isin(placement_arms["tasks"])
    )
    tables = (
        (
            "scanpaths few labels",
            "Scanpaths with few labels, as in Table 1 of Deng et al. (2024)",
            arms[~has_placement & ~is_full],
            _build_main_paper_rows,
        ),
        (
            "scanpaths full data",
            "Scanpaths with all labels, as in Table 2 of Deng et al. (2024)",
            arms[~has_placement & is_full],
            _build_main_paper_rows,
        ),
        (
            "scanpath placements",
            "Placements of the scanpath branch, as in Table 3 of Deng et al. (2024)",
            arms[in_placement_table],
            _create_ablation_builder(
                published.DENG_PLACEMENTS, has_full_data=is_full[has_placement].any()
            ),
        ),
        (
            "scanpath controls",
            "Scanpaths against their controls, as in Table 4 of Deng et al. (2024)",
            pd.concat([arms[arms["arms"].isin(controls["arms"])], controls]),
            _create_ablation_builder(
                published.DENG_ORDERS, has_full_data=(controls["k"] == "full").any()
            ),
        ),
        (
            "scanpaths eda",
            "Scanpaths against data augmentation",
            contrasts[contrasts["against"] == "eda"],
            None,
        ),
    )
    for name, title, rows, build_paper_rows in tables:
        if len(rows):
            yield _build_table(report, name, title, rows, build_paper_rows)


PaperRowBuilder = Callable[[pd.Series, list[str], bool], Iterator[Row]]
"""Yields published rows, given a block's first contrast, the columns and whether it is last."""


def _build_table(
    report: FormattedResults,
    name: str,
    title: str,
    rows: pd.DataFrame,
    build_paper_rows: PaperRowBuilder | None,
) -> Table:
    is_single = rows["task"] != AVERAGE
    # Only the average over all of a block's tasks belongs under their columns.
    task_counts = rows[is_single].groupby("block")["task"].nunique()
    rows = rows[is_single | (rows["arms"].map(len) == rows["block"].map(task_counts))]
    columns = [task for task in (*report.metadata.tasks, AVERAGE) if task in set(rows["task"])]
    body: list[Row] = []
    first = rows.iloc[0]
    reference = "the baseline" if first["against"] == BASELINE else first["reference"]
    caption = f"{title}: mean test scores, and each arm's gain in points over {reference}."
    if rows["is_control"].any():
        caption += " Under each control's score is the arm's gain over that control."
    blocks = list(rows.groupby("block", sort=False))
    for number, (block, block_rows) in enumerate(blocks, start=1):
        if len(body) > MAX_ROWS:
            caption += " The table is cut short here; comparisons.csv has the rest."
            break
        body += [build_band_row(str(block), 1 + len(columns))]
        body += _build_study_rows(report, block_rows, columns)
        if build_paper_rows and (block_rows["method"] == "scanpath").any():
            body += build_paper_rows(block_rows.iloc[0], columns, number == len(blocks))
    titles = ["Average" if task == AVERAGE else report.format_task_title(task) for task in columns]
    legend = build_gain_legend(report, rows)
    if (rows["choices"] > 1).any():
        legend.append(
            "Best of n: chosen from n runs on development data, as the arms after it are."
        )
    return Table(name, caption, [["Model", *titles]], body, legend=legend)


def _build_study_rows(
    report: FormattedResults, rows: pd.DataFrame, columns: list[str]
) -> Iterator[Row]:
    def build_row(
        label: str, contrasts: pd.DataFrame, build_cell: Callable[[pd.Series], TableCell | str]
    ) -> Row:
        by_task = {
            row["task"]: row for _, row in contrasts.sort_values("seeds", kind="stable").iterrows()
        }
        return [label, *(build_cell(by_task[task]) if task in by_task else "" for task in columns)]

    def format_reference(row: pd.Series) -> str:
        return f"{row['reference_score']:.2f}" if row["seeds"] else "not run"

    for (against, choices), group in rows[~rows["is_control"]].groupby(["against", "choices"]):
        reference = report.format_reference(str(against))
        label = reference if choices == 1 else f"{reference}, best of {choices}"
        yield build_row(label, group, format_reference)
        for name, arm in group.groupby("name", sort=False):
            yield build_row(str(name), arm, partial(build_score_cell, stacked=True))
            controls = rows[rows["is_control"] & rows["arms"].isin(arm["arms"])]
            for control, control_rows in controls.groupby("reference", sort=False):
                yield build_row(f"{control} control", control_rows, format_reference)
                yield build_row(f"gain over {control}", control_rows, build_gain_cell)


def _build_main_paper_rows(contrast: pd.Series, columns: list[str], is_last: bool) -> Iterator[Row]:
    model, k = "RoBERTa" if "roberta" in contrast["encoder"].lower() else "BERT", contrast["k"]
    if (model, k) in published.DENG:
        title = f"Deng et al.: {model}, {'full data' if k == 'full' else f'K = {k:,}'}"
        yield from _build_paper_rows(title, published.DENG[model, k], published.GLUE_ORDER, columns)


def _create_ablation_builder(
    scores: Mapping[str, Sequence[float]], *, has_full_data: bool
) -> PaperRowBuilder:
    """The published ablations use full data, so they are shown only if `has_full_data`."""

    def build_rows(contrast: pd.Series, columns: list[str], is_last: bool) -> Iterator[Row]:
        if is_last and has_full_data:
            title = "Deng et al.: BERT, full data"
            yield from _build_paper_rows(title, scores, published.ABLATION_ORDER, columns)

    return build_rows


def _build_paper_rows(
    title: str, scores: Mapping[str, Sequence[float]], order: Sequence[str], columns: list[str]
) -> Iterator[Row]:
    shown_tasks = set(order) & set(columns) - (set() if set(order) == set(columns) else {AVERAGE})
    if shown_tasks:
        yield build_band_row(title, 1 + len(columns))
        for name, row in scores.items():
            texts = {task: f"{row[order.index(task)]:.2f}" for task in shown_tasks}
            label = ", ".join(PAPER_TERMS.get(term, term) for term in name.split(", "))
            yield [label, *(texts.get(task, "") for task in columns)]


def _describe_departures(report: FormattedResults, contrasts: pd.DataFrame) -> str:
    arms = contrasts[contrasts["method"] == "scanpath"]
    cells = report.results.cells.loc[[indices[0] for indices in arms["arms"]]]
    other_encoders = sorted(
        {name for name in cells["encoder"] if name.rpartition("/")[2] not in PAPER_ENCODERS}
    )
    paper_epochs = cells["k"].map(lambda k: 20 if k == "full" else 10)
    epochs = sorted(set(cells["epochs"][cells["epochs"] != paper_epochs]))
    corpora, lambda_count = sorted(set(cells["corpus"])), arms["choices"].min()
    departures = {
        f"generators are trained on {' or '.join(corpora)}, not CELER": corpora != ["celer"],
        f"it uses {' and '.join(other_encoders)}": other_encoders,
        f"it trains for {' or '.join(map(str, epochs))} epochs, and the paper says 10 with few "
        "labels and 20 with all": epochs,
        "it trains LoRA adapters, not all weights": "lora" in set(cells.get("adapter", ())),
        "generators have other sizes": (
            (cells["generator_layers"] != 8) | (cells["generator_width"] != 128)
        ).any(),
        "generators get added cues": cells["generator_cues"].any(),
        f"an arm has {format_count(lambda_count, 'lambda')}, not the best of seven": lambda_count
        < 7,
        "splits marked ‡ differ": any(
            task.caveat
            for name, task in report.metadata.tasks.items()
            if name in published.GLUE_ORDER
        ),
        "the baseline is tuned as much as the arm": (arms["choices"] > 1).any(),
        "full-data runs choose on held-out training rows": (cells["k"] == "full").any(),
    }
    return format_departures(departures)
