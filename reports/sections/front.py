"""The front page: the answer to the report's title, its evidence, a forest plot and a glossary."""

from collections.abc import Iterator

import pandas as pd

from harness.analysis.comparisons import BASELINE, PRIMARY
from harness.reports.cautions import build_cautions
from harness.reports.document import Block, Figure, Heading, Prose
from harness.reports.figures.forest import PANELS_PER_ROW, describe_forest_marks, plot_forest
from harness.reports.findings import build_evidence, build_summary
from harness.reports.formatting import (
    FormattedResults,
    format_count,
    format_number,
    strip_common_setting,
)
from harness.reports.glossary import build_glossary
from harness.reports.sections.contrast_tables import build_primary_contrasts_section
from harness.reports.table_parts import describe_shared_gaze

MAX_FRONT_ARMS = 12
MAX_FRONT_BASELINES = 4
MAX_DESCRIPTION_LENGTH = 600


def build_front_page_section(report: FormattedResults) -> Iterator[Block]:
    """Yield the title, answer, cautions, evidence, summary plot and glossary of `report`."""
    metadata, results = report.metadata, report.results
    scope = [
        format_count(report.run_count, "run"),
        format_count(len(metadata.seeds), "seed"),
        format_count(len(report.contrasts), "contrast"),
    ]
    question = "Does gaze help?" if results.is_study else f"What beats {report.table.baseline}?"
    yield Prose([question, f"{metadata.name}: {', '.join(scope)}"], "title")
    answer, *details = build_summary(report)
    yield Prose([answer], "answer")
    if details:
        yield Prose(details)
    if cautions := build_cautions(report):
        yield Prose(cautions, "caution")
    if evidence := build_evidence(report):
        yield Heading("Evidence")
        yield Prose(evidence, "bullets")
    yield from build_primary_contrasts_section(report, on_front_page=True)
    if figure := build_summary_figure(report):
        yield figure
    if results.is_study:
        yield Prose([*_describe_study(report), *build_glossary(report)], "note")
    yield Prose([], "contents")


def _describe_study(report: FormattedResults) -> Iterator[str]:
    sentences = [report.metadata.description[:MAX_DESCRIPTION_LENGTH].strip()]
    rows = report.baselines[report.baselines["seeds"] > 0]
    if 0 < len(rows) <= MAX_FRONT_BASELINES:
        scores = (
            f"{format_number(score, '.2f')} on {setting}"
            for score, setting in zip(rows["score"], strip_common_setting(rows), strict=True)
        )
        block = f" ({rows['block'].iloc[0]})" if rows["block"].nunique() == 1 else ""
        sentences.append(f"The baseline{block} scores {'; '.join(scores)}.")
    sentences.append(describe_shared_gaze(report, report.contrasts))
    if any(sentences):
        yield " ".join(filter(None, sentences))


def select_front_contrasts(report: FormattedResults) -> pd.DataFrame:
    """Return the contrasts in the front page's plot: all, those of the primary arms, or none."""
    rows = report.contrasts[report.contrasts["seeds"] > 0]
    primary = rows[rows["arms"].isin(rows["arms"][rows["family"] == PRIMARY])]
    for candidates in (rows, primary):
        if 0 < candidates["arms"].nunique() <= MAX_FRONT_ARMS:
            return candidates[candidates["against"].isin(_select_references(candidates))]
    return rows[:0]


def fits_front_page(report: FormattedResults) -> bool:
    """Return whether the front page's plot shows every contrast of `report` that has a seed."""
    return len(select_front_contrasts(report)) == int((report.contrasts["seeds"] > 0).sum())


def _select_references(rows: pd.DataFrame) -> list[str]:
    """Return the references that get a panel: the baseline, then primary and common ones."""
    ranks = pd.DataFrame(
        {"baseline": rows["against"] == BASELINE, "primary": rows["family"] == PRIMARY, "count": 1}
    )
    totals = ranks.groupby(rows["against"], sort=False).sum()
    return list(totals.sort_values(list(ranks), ascending=False).index[:PANELS_PER_ROW])


def build_summary_figure(report: FormattedResults) -> Figure | None:
    """Return the front page's forest plot, or None if no contrast of `report` has a seed.

    It shows the contrasts of `select_front_contrasts`, or else each method's pooled gains.
    """
    rows, notes = select_front_contrasts(report), []
    if len(rows):
        candidates = report.contrasts[report.contrasts["arms"].isin(rows["arms"])]
        is_complete = (
            rows["arms"].nunique() == report.contrasts.query("seeds > 0")["arms"].nunique()
        )
        subject = f"each {'' if is_complete else 'primary '}{report.arm_title.lower()}"
        if rows["block"].nunique() == 1 and report.results.is_study:
            shared = "setting" if rows["setting"].nunique() == 1 else "block"
            subject += f" ({rows[shared].iloc[0]})"
        rows = rows.assign(section=strip_common_setting(rows))
    else:
        candidates = report.effects.query("kind == 'view' and seeds > 0")
        if candidates.empty:
            return None
        references = _select_references(candidates)
        ranked = candidates[candidates["against"] == references[0]].sort_values("gain")["name"]
        rows = candidates[
            candidates["against"].isin(references)
            & candidates["name"].isin(ranked[-MAX_FRONT_ARMS:])
        ]
        rows = rows.assign(name=rows["label"], section="")
        subject = f"each {'method' if report.results.is_study else 'system'}, pooled over settings"
        if len(ranked) > MAX_FRONT_ARMS:
            notes.append(f"These are the {MAX_FRONT_ARMS} highest of {len(ranked)}.")
    if (count := candidates.query("seeds > 0")["against"].nunique()) > PANELS_PER_ROW:
        notes.append(f"These are {PANELS_PER_ROW} of {count} references.")
    caption = [f"Mean gain of {subject}, with its {report.confidence} CI.", *notes]
    caption.append(describe_forest_marks(rows))
    return Figure.from_matplotlib("summary", " ".join(caption), plot_forest(rows, report.unit))
