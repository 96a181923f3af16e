"""Gaze view tables in the layout of Klerke & Plank's Tables 2 and 3."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from harness.analysis.comparisons import BASELINE
from harness.analysis.metrics import METRICS
from harness.registries.aggregations import AGGREGATIONS
from harness.reports.document import Block, Table, TableCell, build_prose
from harness.reports.formatting import (
    FormattedResults,
    format_departures,
    format_truncation_note,
    join_nonempty,
)
from harness.reports.names import format_setting
from harness.reports.published import KLERKE, KLERKE_BASELINES, KLERKE_COLUMNS
from harness.reports.table_parts import (
    Row,
    build_band_row,
    build_gain_cell,
    build_gain_legend,
    build_score_cell,
)

MAX_TABLES, MAX_ROWS = 12, 36
Column = tuple[str, str]
"""A method and a measure."""


def select_contrasts(contrasts: pd.DataFrame) -> pd.DataFrame:
    """Return the `contrasts` that compare views on the paper's tasks, methods and measures."""
    pairs = zip(contrasts["method"], contrasts["measure"], strict=True)
    has_column = pd.Series([pair in KLERKE_COLUMNS for pair in pairs], contrasts.index, bool)
    is_gaze = contrasts["signal"] == "gaze"
    rows = contrasts[has_column & is_gaze & contrasts["task"].isin(list(KLERKE))]
    view_counts = rows.groupby(["key", "method", "measure"])["view"].transform("nunique")
    return rows[rows["key"].isin(rows["key"][view_counts > 1])]


def build_tables(report: FormattedResults, contrasts: pd.DataFrame) -> Iterator[Block]:
    """Yield a table for each setting of `contrasts`. A task's largest has the published scores."""
    examples = contrasts["baseline"].map(report.results.cells["examples"]).astype(int)
    largest_keys = set(contrasts["key"][examples.groupby(contrasts["task"]).idxmax()])
    settings = list(contrasts.groupby("key", sort=False))
    for key, rows in settings[:MAX_TABLES]:
        yield _build_table(report, rows, include_published=key in largest_keys)
    if len(settings) > MAX_TABLES:
        yield build_prose(format_truncation_note(len(settings), MAX_TABLES, "comparisons.csv"))


def _build_table(
    report: FormattedResults, contrasts: pd.DataFrame, *, include_published: bool
) -> Table:
    arms, metadata = contrasts[contrasts["against"] == BASELINE], report.metadata
    first, present = arms.iloc[0], set(zip(arms["method"], arms["measure"], strict=True))
    columns = [column for column in KLERKE_COLUMNS if column in present]
    rows = _build_rows(report, arms, columns)
    caption = [
        f"{first['setting']}: mean test {METRICS[metadata.tasks[first['task']].metric].title} and "
        "gain over the baseline, in the layout of Klerke & Plank (2019).",
        _describe_baselines(arms),
        format_truncation_note(len(rows), MAX_ROWS, "comparisons.csv"),
    ]
    del rows[MAX_ROWS:]
    for reference, controls in contrasts[contrasts["is_control"]].groupby("reference", sort=False):
        rows.append(build_band_row(f"Gain over the {reference} control", 2 + len(columns)))
        rows += _build_rows(report, controls, columns)[:MAX_ROWS]
    if include_published:
        title = f"Klerke & Plank's scores, with a baseline of {KLERKE_BASELINES[first['task']]}"
        rows.append(build_band_row(title, 2 + len(columns)))
        rows += [
            [
                corpus,
                format_setting(metadata, "view", view),
                *(f"{scores[KLERKE_COLUMNS.index(column)]:.2f}" for column in columns),
            ]
            for (corpus, view), scores in KLERKE[first["task"]].items()
        ]
        caption.append(_describe_departures(report, arms))
    groups = [
        TableCell([format_setting(metadata, "method", method)], span=count)
        for method, count in Counter(method for method, _ in columns).items()
    ]
    measures = [format_setting(metadata, "measure", measure) for _, measure in columns]
    header: list[Row] = [["", "", *groups], ["Corpus", "View", *measures]]
    legend = build_gain_legend(report, contrasts)
    return Table(f"views {first['key']}", " ".join(filter(None, caption)), header, rows, 2, legend)


def _build_rows(
    report: FormattedResults, contrasts: pd.DataFrame, columns: list[Column]
) -> list[Row]:
    cells: dict[tuple[str, int, str], dict[Column, TableCell]] = {}
    for _, row in contrasts.iterrows():
        key = (row["corpus"], list(AGGREGATIONS).index(row["view"]), row["variant"])
        cell = build_gain_cell(row) if row["is_control"] else build_score_cell(row, stacked=False)
        cells.setdefault(key, {})[row["method"], row["measure"]] = cell
    views = [format_setting(report.metadata, "view", view) for view in AGGREGATIONS]
    return [
        [
            format_setting(report.metadata, "corpus", corpus),
            join_nonempty(views[view], variant),
            *(cells[corpus, view, variant].get(column, "") for column in columns),
        ]
        for corpus, view, variant in sorted(cells)
    ]


def _describe_baselines(arms: pd.DataFrame) -> str:
    most_complete = (
        arms[arms["seeds"] > 0]
        .sort_values(["choices", "seeds"])
        .drop_duplicates("choices", keep="last")
    )
    scores = [
        f"{score:.2f} as the best of {choices} reruns, for arms that choose among {choices} lambdas"
        if choices > 1
        else f"{score:.2f}"
        for score, choices in zip(
            most_complete["reference_score"], most_complete["choices"], strict=True
        )
    ]
    return f"The baseline scores {'; '.join(scores)}." if scores else ""


def _describe_departures(report: FormattedResults, arms: pd.DataFrame) -> str:
    cells = report.results.cells.loc[[indices[0] for indices in arms["arms"]]]
    cell, corpora = cells.iloc[0], ", ".join(sorted(set(cells["corpus"])))
    geco_cells = cells[cells["corpus"].map(lambda corpus: "geco" in corpus.split("+"))]
    geco = report.metadata.corpora.get("geco")
    geco_early = (geco.early if geco else None) or ()
    follows_paper = "selective_go_past" in geco_early and (geco_cells["early"] == "paper").all()
    bins = cells.reindex(columns=["bins"])["bins"]  # NaN with a continuous target
    quantifier = "some " if bins.nunique(dropna=False) > 1 else ""
    departures = {
        f"the corpora are {corpora}, not Dundee and GECO": set(cells["corpus"])
        != {"dundee", "geco"},
        "GECO's early is gaze duration, not selective go-past time": (
            not geco_cells.empty and not follows_paper
        ),
        f"it trains on {cell['examples']:,} sentences, not all": cell["k"] != "full",
        f"the encoder is {cell['encoder']}": cell["encoder"] != "bilstm",
        f"the vectors are {cell.get('vectors')}, not Polyglot": cell["encoder"] == "bilstm",
        "layers have other sizes": cell["encoder"] == "bilstm"
        and (cell["hidden"], cell["char_width"]) != ({"pos": 150, "chunk": 100}[cell["task"]], 64),
        f"{quantifier}bins are quantiles": (bins == "quantile").any(),
        f"{quantifier}targets are continuous": bins.isna().any(),
        "the amount of gaze per epoch is fixed": (
            cells.get("ratio", pd.Series()).dropna() != "paper"
        ).any(),
        "it uses Adam on batches": cell["optimiser"] != "sgd",
        f"{len(report.metadata.seeds)} seeds are run, not 3": len(report.metadata.seeds) != 3,
    }
    return format_departures(departures)
