"""Report assembly: the order of the sections, and rendering to PDF, CSV and LaTeX files."""

from collections.abc import Iterator

from harness.analysis.results import Results
from harness.reports.bibliography import render_bibliography
from harness.reports.contents import Contents
from harness.reports.document import Block
from harness.reports.figures.style import apply_style
from harness.reports.formatting import FormattedResults
from harness.reports.latex import render_latex_section
from harness.reports.latex_table import render_latex_table
from harness.reports.pdf import render_pdf
from harness.reports.sections import (
    allocation,
    baselines,
    collapse,
    contrast_tables,
    contrasts,
    effects,
    front,
    gaze,
    method,
    nulls,
    paths,
    provenance,
    robustness,
    scores,
    variance_power,
)
from harness.reports.tables import build_csv_tables, render_csv

REPORT_FILE_NAMES = (
    *("report.pdf", "study.yaml", "method.tex", "method.bib"),
    *("runs.csv", "comparisons.csv", "effects.csv", "baselines.csv"),
    *("variance.csv", "errors.csv", "views.csv", "paths.csv"),
)
_OPENING_SECTIONS = (front.build_front_page_section, contrast_tables.build_contrast_tables_section)
_UNCERTAINTY_SECTIONS = (
    nulls.build_planted_section,
    nulls.build_null_results_section,
    variance_power.build_variance_power_section,
    variance_power.build_cross_checks_section,
    collapse.build_collapse_section,
)
TABLE_SECTIONS = (
    *_OPENING_SECTIONS,
    robustness.build_robustness_section,
    contrasts.build_forest_plots_section,
    *_UNCERTAINTY_SECTIONS,
    method.build_method_section,
)
STUDY_SECTIONS = (
    *_OPENING_SECTIONS,
    scores.build_scores_section,
    effects.build_main_effects_section,
    robustness.build_robustness_section,
    contrasts.build_forest_plots_section,
    contrasts.build_error_analysis_section,
    *_UNCERTAINTY_SECTIONS,
    allocation.build_allocation_section,
    gaze.build_gaze_data_section,
    paths.build_scanpath_metrics_section,
    baselines.build_baselines_section,
    method.build_method_section,
    provenance.build_provenance_section,
)


def render_report_files(results: Results) -> Iterator[tuple[str, bytes]]:
    """Yield the relative path and content of each report file for `results`."""
    for name, frame in build_csv_tables(results).items():
        if len(frame) or name == "comparisons":
            yield f"{name}.csv", render_csv(frame)
    if results.is_study:
        yield "study.yaml", results.metadata.study_file.encode()
    report = FormattedResults(results)
    with apply_style():
        sections = STUDY_SECTIONS if results.is_study else TABLE_SECTIONS
        blocks: list[Block] = [block for section in sections for block in section(report)]
    footer_suffix = "" if results.metadata.simulation is None else " · simulated data"
    contents = Contents(blocks, results.metadata.name)
    yield "report.pdf", render_pdf(contents, results.metadata.name + footer_suffix)
    start, stop = blocks.index(method.METHOD_HEADING), blocks.index(method.REFERENCES_HEADING)
    yield "method.tex", render_latex_section(blocks[start:stop], contents).encode()
    yield "method.bib", render_bibliography(blocks).encode()
    for entry in contents.figures:
        yield f"figures/{entry.stem}.pdf", entry.block.pdf
    for table_entry in contents.tables:
        yield f"tables/{table_entry.stem}.tex", render_latex_table(table_entry, contents).encode()
