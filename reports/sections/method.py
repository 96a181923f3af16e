"""The Method section, which is also written as LaTeX for a paper, and its references."""

from collections.abc import Iterator

from harness.reports.document import Block, Heading, Prose
from harness.reports.formatting import FormattedResults
from harness.reports.method import data, hyperparameters, models, statistics

METHOD_HEADING, REFERENCES_HEADING = Heading("Method"), Heading("References")
_STATISTICS = (
    statistics.describe_design,
    statistics.describe_variance,
    statistics.describe_verdicts,
)
_SUBSECTIONS = {
    "Data": (data.describe_tasks, data.describe_corpora, data.describe_preprocessing),
    "Models": (models.describe_encoders, models.describe_methods, models.describe_controls),
    "Training": (hyperparameters.describe_training,),
    "Statistical analysis": _STATISTICS,
}
"""By title, the functions that yield the sentences of each paragraph."""


def build_method_section(report: FormattedResults) -> Iterator[Block]:
    """Yield the data, models, training and tests that `report` used, and the works they cite."""
    yield METHOD_HEADING
    is_study = report.results.is_study
    for title, describers in (_SUBSECTIONS if is_study else {"": _STATISTICS}).items():
        if title:
            yield Heading(title, 2)
        paragraphs = [" ".join(describe(report)) for describe in describers]
        if title == "Training" and report.metadata.known_faults:
            faults = ", ".join(report.metadata.known_faults)
            paragraphs.append(
                f"Some runs are from an earlier version, whose known faults ({faults}) depart from "
                "this description."
            )
        yield Prose([paragraph for paragraph in paragraphs if paragraph])
        if title == "Training":
            yield hyperparameters.build_hyperparameter_table(report)
    yield REFERENCES_HEADING
    yield Prose([], "bibliography")
