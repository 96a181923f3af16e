"""The `harness data show` command."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from harness.cli.options import Data, Json, Offline

SIZE_KEYS = ("readers", "texts", "sentences", "words", "rows", "fixations")
MAX_LABELS_SHOWN = 30
UNITS = {"duration": "ms", "count": "count", "binary": "0 or 1", "custom": "as given"}


def show_dataset(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A corpus, corpora pooled as A+B, or a task.")
    ],
    data: Data = None,
    trim_start: Annotated[
        bool, typer.Option(help="The setting `trim_start`, for a corpus with fixations.")
    ] = True,
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Show the statistics and cleaning notes of a corpus or task."""
    from harness.data.directory import DataDirectory
    from harness.inspection.description import describe_corpus, describe_task, is_task
    from harness.inspection.inventory import check_corpus_name

    directory = DataDirectory(data, on_demand=True)
    if is_task(directory, name):
        description = describe_task(name, directory.get_task(name))
    else:
        for corpus_name in name.split("+"):
            check_corpus_name(directory, corpus_name)
        description = describe_corpus(directory, name, trim_start)
    format_lines = _format_task if description["type"] == "task" else _format_corpus
    typer.echo(
        json.dumps(description, indent=2) if as_json else "\n".join(format_lines(description))
    )


def _format_corpus(corpus: dict[str, Any]) -> Iterator[str]:
    from harness.data.importers.corpus_output import format_reader_groups, format_unused_columns

    yield f"{corpus['name']}: {corpus['credit']}"
    yield ", ".join(f"{corpus[size]:,} {size}" for size in SIZE_KEYS) + "."
    yield f"Language: {corpus['language'] or 'not stated'}."
    if corpus["caveat"]:
        yield f"This is not the whole published corpus: it has {corpus['caveat']}."
    if corpus["reader_groups"]:
        yield format_reader_groups(corpus["reader_groups"])
    if corpus["has_surprisal"]:
        yield "It has its own surprisal, for `surprisal_model: corpus`."
    if corpus["unused_columns"]:
        yield from format_unused_columns(corpus["unused_columns"])
    yield from _format_measures(corpus["measures"])
    if corpus["views"]:
        yield "\nPercent of training words in each bin: null, then very short to very long."
        yield from _format_occupancy(corpus["views"])
    yield from _format_section("Unavailable views:", corpus["unavailable"])
    yield from _format_section(
        "Lexicon coverage of each task's test words:",
        [f"{percent:5.1f}%  {task}" for task, percent in corpus["coverage"].items()]
        + [f"{task} cannot be read. {fault}" for task, fault in corpus["task_faults"].items()],
    )
    notes = [f"{count:,} {note}" for note, count in corpus["notes"].items()]
    yield from _format_section("Dropped or cleaned:", notes or ["nothing"])


def _format_measures(measures: dict[str, dict[str, Any]]) -> Iterator[str]:
    width = max(map(len, ["Measure", *measures])) + 1
    yield f"\n{'Measure':{width}}{'values':>12}{'sum':>16}{'mean':>10}{'null':>8}  unit"
    for name, statistics in measures.items():
        count, total, kind = statistics["count"], statistics["sum"], statistics["kind"]
        mean_format = {"duration": ".1f", "custom": ".3g"}.get(kind, ".3f")
        sum_format = ",.7g" if kind == "custom" else ",.0f"
        mean = "" if statistics["mean"] is None else format(statistics["mean"], mean_format)
        numbers = f"{count:12,}{total:16{sum_format}} {mean:>9}{statistics['null_share']:8.1%}"
        yield f"{name:{width}}{numbers}  {UNITS[kind]}"


def _format_occupancy(views: list[dict[str, Any]]) -> Iterator[str]:
    """Yield one line per view, with its binning schemes side by side."""
    lines: dict[str, str] = {}
    width = max(len(view["measure"]) for view in views) + 1
    for view in views:
        key = f"{view['measure']:{width}}{view['view']:9}{view['level']:5}"
        bins = "".join(f"{percent:4.0f}" for percent in view["occupancy"])
        marker = "*" if view["near_constant"] else " "
        lines[key] = f"{lines.get(key, key)}  {bins} {marker}"
    yield (
        " " * (width + 18)
        + "".join(f"{bins:28}" for bins in dict.fromkeys(view["bins"] for view in views)).rstrip()
    )
    yield from (line.rstrip() for line in lines.values())
    if any(view["near_constant"] for view in views):
        yield "* Near constant: 90% of words have the same value."


def _format_task(task: dict[str, Any]) -> Iterator[str]:
    yield f"{task['name']}: {task['title']}, {task['credit']}"
    yield f"{task['kind'].capitalize()}, scored by {task['metric']}."
    sizes = ", ".join(f"{size:,} {split}" for split, size in task["sizes"].items())
    yield f"Examples: {sizes}. Test units: {task['test_units']:,}."
    yield f"Language: {task['language'] or 'not stated'}."
    if "dev" not in task["sizes"]:
        yield "Each seed holds its development examples out of train."
    yield f"The majority-class baseline scores {task['majority_score']:.2f}."
    if task["caveat"]:
        yield f"Note: {task['caveat']}."
    by_frequency = sorted(task["labels"].items(), key=lambda label: -label[1])
    labels = [f"{count:9,}  {label}" for label, count in by_frequency[:MAX_LABELS_SHOWN]]
    if len(by_frequency) > MAX_LABELS_SHOWN:
        labels.append(f"and {len(by_frequency) - MAX_LABELS_SHOWN:,} more, which --json lists")
    yield from _format_section("Labels in train:", labels)


def _format_section(title: str, lines: list[str]) -> list[str]:
    return [f"\n{title}", *(f"  {line}" for line in lines)] if lines else []
