"""The scanpath section: metrics of the generated scanpaths, for interpreting a null result."""

from collections.abc import Iterator

from harness.analysis.scanpath_metrics import READER_SCANPATH_METRICS, SCANPATH_METRICS
from harness.reports.document import Block, Heading
from harness.reports.formatting import FormattedResults, format_number, join_nonempty
from harness.reports.table_parts import build_table, describe_task_mark
from harness.reports.tables import build_paths_table

COLUMNS = {
    "Fixations per word": ".2f",
    "Skips": ".0%",
    "Regressions": ".0%",
    "NLL": ".2f",
    "Histogram NLL": ".2f",
    "Similarity": ".2f",
}
"""The format of each column, by header."""
MODEL_STATISTICS = ("generator_bits", "histogram_bits", "path_similarity")


def build_scanpath_metrics_section(report: FormattedResults) -> Iterator[Block]:
    """Yield a table of the scanpath metrics of `report`'s readers, arms and controls."""
    paths = build_paths_table(report.results)
    if paths.empty:
        return
    readers = paths[["corpus", *READER_SCANPATH_METRICS]].dropna().drop_duplicates().to_numpy()
    rows = [
        (
            f"Readers of {report.metadata.get_display_name('corpus', name)}",
            *values,
            None,
            None,
            None,
        )
        for name, *values in readers
    ]
    rows += [
        (name, *paths.loc[index][[*SCANPATH_METRICS, *MODEL_STATISTICS]])
        for index, name in _build_cell_names(report).items()
        if index in paths.index
    ]
    if not rows:
        return
    records = [
        {"Scanpaths": str(name)}
        | dict(zip(COLUMNS, map(format_number, values, COLUMNS.values()), strict=True))
        for name, *values in rows
    ]
    caption = (
        "The scanpaths that runs read on their task's training text in their last round, and "
        "those of readers on the corpus's development texts. Skips are words never fixated, and "
        "regressions are moves to an earlier word."
    )
    legends = {
        "generator_bits": "NLL: the generator's negative log-likelihood of a reader's step on the "
        "development texts, in bits, before a task tunes it. Its epoch was chosen on those texts.",
        "histogram_bits": "Histogram NLL: the same for the corpus's histogram of jumps.",
        "path_similarity": "Similarity: 0 for trivial scanpaths, and 1 for those of other readers.",
    }
    legend = [text for column, text in legends.items() if paths[column].notna().any()]
    legend += describe_task_mark(report, paths)
    yield Heading("The scanpaths")
    yield build_table("scanpath metrics", caption, records, 1, legend, file_name="paths.csv")


def _build_cell_names(report: FormattedResults) -> dict[int, str]:
    """Name each arm's cell, then its controls'. A shared control is named after its first arm."""
    names: dict[int, str] = {}
    for row in report.single_contrasts.sort_values("arms", kind="stable").itertuples():
        names[row.arms[0]] = join_nonempty(row.setting, row.name)
        if row.is_control:
            names.setdefault(row.references[0], join_nonempty(row.setting, row.name, row.reference))
    return names
