"""The provenance section: data sources, checksums, software versions and the study file."""

from collections.abc import Iterator

from harness.analysis.metadata import CorpusMetadata, TaskMetadata
from harness.reports.document import Block, Heading, Prose, Table
from harness.reports.formatting import FormattedResults, format_count
from harness.reports.published import TASKS

MAX_STUDY_LINES = 130
EARLY_TITLES = {"first_pass": "gaze duration", "selective_go_past": "selective go-past time"}
GECO_COLUMNS = {
    "first_pass": "WORD_GAZE_DURATION",
    "selective_go_past": "WORD_SELECTIVE_GO_PAST_TIME",
}


def build_provenance_section(report: FormattedResults) -> Iterator[Block]:
    """Yield the data sources, checksums, software versions and study file of `report`."""
    metadata, rows = report.metadata, []
    for name, task in metadata.tasks.items():
        size = _describe_sizes(task)
        if task.caveat:
            prefix = "not the official split, with " if name in TASKS else ""
            size += f"; {prefix}{task.caveat}"
        title = metadata.get_display_name("task", name, task.title)
        rows.append([title, size, task.credit, task.checksum[:12]])
    for name, corpus in metadata.corpora.items():
        sizes = [
            format_count(getattr(corpus, f"{noun}s"), noun) for noun in ("reader", "text", "word")
        ]
        notes = [f"{count:,} {note}" for note, count in corpus.notes.items()]
        if early := _describe_early(name, corpus):
            notes.insert(0, early)
        title = metadata.get_display_name("corpus", name)
        rows.append(
            [title, "; ".join([", ".join(sizes), *notes]), corpus.credit, corpus.checksum[:12]]
        )
    rows += [
        [name, "", credit, checksum[:12]] for name, (credit, checksum) in metadata.resources.items()
    ]
    yield Heading("Provenance")
    caption = "The size, source and checksum of each task, gaze corpus and pretrained resource."
    yield Table("data", caption, [["Data", "Size", "Source and terms", "Checksum"]], rows, 3)
    machines = sorted(report.results.runs["machine"].dropna().unique())
    versions = ", ".join(f"{name} {version}" for name, version in metadata.versions.items())
    yield Prose(
        [
            *(f"Trained with {machine}." for machine in machines),
            f"Planned with {versions}.",
        ],
        "note",
    )
    yield Heading("The study as it was run", 2)
    lines = metadata.study_file.splitlines()
    if len(lines) > MAX_STUDY_LINES:
        lines[MAX_STUDY_LINES:] = ["# study.yaml has the rest."]
    yield Prose(lines, "code")


def _describe_early(name: str, corpus: CorpusMetadata) -> str:
    """A manifest without the key `early` is from a version that read only first-pass times."""
    titles, columns = [], corpus.early
    if columns is None:
        columns = ["first_pass"] if name == "geco" else []
    for column in columns:
        suffix = f" ({GECO_COLUMNS[column]})" if name == "geco" else ""
        titles.append(EARLY_TITLES[column] + suffix)
    return f"early is {' or, with early: paper, '.join(titles)}" if titles else ""


def _describe_sizes(task: TaskMetadata) -> str:
    train, dev, test = task.sizes
    parts = [
        f"{test:,} test examples in {format_count(task.test_units, 'unit')}",
        f"{train:,} train and {dev:,} dev with all labels",
    ]
    if (drawn := task.drawn_sizes) and drawn != [[train], [dev]]:
        trains, devs = (" or ".join(f"{size:,}" for size in sizes) for sizes in drawn)
        parts.append(f"runs here draw {trains} train and {devs} dev")
    return "; ".join(parts)
