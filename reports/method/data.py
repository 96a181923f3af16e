"""The Method section's description of the tasks, the corpora and their preprocessing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import pandas as pd

from harness.analysis.metadata import CorpusMetadata, TaskMetadata
from harness.analysis.metrics import METRICS
from harness.registries.aggregations import AGGREGATIONS
from harness.registries.measures import MEASURES, get_measure, split_measures
from harness.reports.document import cite_source
from harness.reports.formatting import FormattedResults, format_count, join_words
from harness.reports.names import list_values, split_reader_selection
from harness.reports.published import TASKS

CREDIT_SOURCES = {
    "(Berzak et al. 2022)": "berzak-etal-2022-celer",
    "(Berzak et al. 2025)": "berzak-etal-2025-onestop",
    "(Cop et al. 2017)": "cop-etal-2017-presenting",
    "(Frank et al. 2013)": "frank-etal-2013-reading",
    "(Kennedy et al. 2003)": "kennedy-etal-2003-dundee",
    "(Luke & Christianson 2018)": "luke-christianson-2018-provo",
    "(Siegelman et al. 2022)": "siegelman-etal-2022-expanding",
    "(Tjong Kim Sang & Buchholz 2000)": "tjong-kim-sang-buchholz-2000-introduction",
    "(Wang et al. 2018)": "wang-etal-2018-glue",
}
"""The bibliography key for each citation in the credit of a built-in corpus or task."""
DEFAULT_CREDIT = "the user's own files"
"""What a manifest has for data without a credit."""
EWT = "Universal Dependencies English Web Treebank"
VIEW_DEFINITIONS = {
    "mean": "the mean of the readers' values",
    "median": "the median of the readers' values",
    "variance": "the sample variance of the readers' values",
    "union": "the set of all readers' values",
}
BIN_DEFINITIONS = {
    "quantile": "five bins of equal frequency",
    "paper": "five bins at \N{MINUS SIGN}1, \N{MINUS SIGN}0.5, 0.5 and 1 standard deviations",
}


def describe_tasks(report: FormattedResults) -> Iterator[str]:
    """Yield sentences on the sizes, metrics and sources of `report`'s tasks."""
    metadata = report.metadata
    tasks = {
        metadata.get_display_name("task", name, task.title): task
        for name, task in metadata.tasks.items()
    }
    titles_by_sample = defaultdict(list)
    for title, task in tasks.items():
        train, dev, test = task.sizes
        sizes = f"{train:,} training, {dev:,} development"
        if not task.has_dev_split:
            sizes = f"{train + dev:,} training"
        yield (
            f"The task {title} has {sizes} and {test:,} test examples"
            f"{_format_caveat(task.caveat)}, and is scored by {METRICS[task.metric].title}."
        )
        if sample := _describe_sample(task):
            titles_by_sample[sample].append(title)
    for sample, titles in titles_by_sample.items():
        yield f"Each seed draws {sample} {join_words(titles)}."
    yield from _describe_sources(tasks)
    credits = [task.credit for name, task in metadata.tasks.items() if name in TASKS]
    if any(credit.startswith("GLUE (") for credit in credits):
        yield (
            "A GLUE task is tested on its public development set, and our development examples are "
            "held out from its training set."
        )
    if any(credit.startswith("CoNLL-2000 (") for credit in credits):
        klerke = cite_source("klerke-plank-2019-glance", "citet")
        yield f"Chunk tags are reduced to B and I, following {klerke}."


def _describe_sample(task: TaskMetadata) -> str:
    """Return what a seed draws from `task`, up to the task's title, or "" if it draws nothing."""
    splits = zip(("training", "development"), task.drawn_sizes, task.sizes, strict=False)
    samples = join_words(
        f"{join_words((f'{size:,}' for size in sizes), 'or')} {split}"
        for split, sizes, full_size in splits
        if list(sizes) != [full_size] or not task.has_dev_split
    )
    source = "from" if task.has_dev_split else "from the training set of"
    return f"{samples} examples {source}" if samples else ""


def describe_corpora(report: FormattedResults) -> Iterator[str]:
    """Yield sentences on the sizes and sources of `report`'s gaze corpora."""
    metadata = report.metadata
    corpora = {metadata.get_display_name("corpus", n): c for n, c in metadata.corpora.items()}
    for title, corpus in corpora.items():
        sizes = f"{format_count(corpus.texts, 'text')} with {format_count(corpus.words, 'word')}"
        readers = f", read by {corpus.readers:,} readers" if corpus.readers > 1 else ""
        yield f"The gaze corpus {title} has {sizes}{readers}{_format_caveat(corpus.caveat)}."
    yield from _describe_sources(corpora)
    if any("+" in str(name) for name in list_values(report.results.cells, "corpus")):
        yield "Corpora whose names are joined by + are pooled."
    if corpora:
        yield "Of every ten texts of a corpus, the first and the last are held out."
    if any("in the test set of" in note for corpus in corpora.values() for note in corpus.notes):
        yield "Gaze sentences that occur in a task's test set are removed for that task."


def describe_preprocessing(report: FormattedResults) -> Iterator[str]:
    """Yield sentences on the readers, measures, views and bins of `report`'s arms."""
    cells, get_name = report.results.cells, report.metadata.get_display_name
    if selections := [value for value in list_values(cells, "readers") if value != "all"]:
        subsets = (get_name("readers", value, _describe_readers(value)) for value in selections)
        scope = "Some arms use" if "all" in list_values(cells, "readers") else "Arms use"
        yield f"{scope} a subset of the readers: {join_words(subsets, 'or')}."
    values = list_values(cells, "measure")
    if not values:
        return
    names = dict.fromkeys(name for value in values for name in split_measures(value))
    definitions = [f"{get_name('measure', name)} ({_define_measure(name)})" for name in names]
    verb = "measure is" if len(definitions) == 1 else "measures are"
    yield f"The reading {verb} {join_words(definitions)}."
    if any("+" in value for value in values):
        yield "Measures whose names are joined by + are used together."
    if any("selective_go_past" in (c.early or ()) for c in report.metadata.corpora.values()):
        scope = "In some arms, the" if len(list_values(cells, "early")) > 1 else "The"
        yield f"{scope} selective go-past time replaces the first-pass time where a corpus has it."
    views = [
        f"{VIEW_DEFINITIONS.get(view) or AGGREGATIONS[view].description} "
        f"(the view {get_name('view', view)})"
        for view in list_values(cells, "view")
    ]
    kinds = {get_measure(name).kind for name in names}
    if "duration" in kinds:
        yield "A duration of zero, as for a skipped word, is a missing value."
    yield "Values are standardized by each reader's mean and SD in the training texts."
    if kinds & {"binary", "custom"}:
        yield "Any measure whose only values are 0 and 1 has one mean and SD for all readers."
    yield f"A word is represented by {join_words(views, 'or')}."
    yield from _describe_targets(cells[cells["measure"].notna()])


def _describe_targets(cells: pd.DataFrame) -> Iterator[str]:
    if bins := [BIN_DEFINITIONS[name] for name in list_values(cells, "bins")]:
        yield f"Values are cut into {' or into '.join(bins)}, and a sixth bin marks no value."
        measures = list_values(cells[cells["view"] == "union"], "measure")
        kinds = {get_measure(name).kind for value in measures for name in split_measures(value)}
        if kinds & {"count", "binary", "custom"}:
            yield "One reader's count, up to five, or binary value has a bin of its own instead."
    if "continuous" in list_values(cells, "target"):
        subject = "Arms with a continuous target use" if bins else "Arms use"
        yield (
            f"{subject} the standardized values without binning, clipped at 5 SD. A missing "
            "duration gets the lowest value, and any other missing value the mean."
        )


def _describe_readers(selection: str) -> str:
    group, count, draw = split_reader_selection(selection)
    if not count:
        return f"the group {group}"
    sample = f"{'a fixed sample of ' if draw else 'samples, drawn by the seed, of '}{count}"
    return f"{sample} from {f'the group {group} of ' if group else ''}each corpus"


def _format_caveat(caveat: str) -> str:
    return f" ({caveat})" if caveat else ""


def _define_measure(name: str) -> str:
    return MEASURES[name].description if name in MEASURES else "a column of the corpus"


def _describe_sources(entries: Mapping[str, TaskMetadata | CorpusMetadata]) -> Iterator[str]:
    """Yield each distinct credit of `entries`, which are by title. A user's credit is verbatim."""
    titles_by_credit = defaultdict(list)
    for title, entry in entries.items():
        if not entry.credit.startswith(DEFAULT_CREDIT):
            titles_by_credit[entry.credit].append(title)
    for credit, titles in titles_by_credit.items():
        cited = credit.replace(f"{EWT},", f"{EWT} {cite_source('silveira-etal-2014-gold')},")
        for citation, key in CREDIT_SOURCES.items():
            cited = cited.replace(citation, cite_source(key))
        yield f"Source of {join_words(titles)}: {cited.removesuffix('.')}."
