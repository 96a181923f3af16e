"""The `harness data add` command."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.data import task_options as task
from harness.cli.options import Encoding


def add_dataset(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name that studies refer to.")],
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE", help="Word and fixation tables, a task's files, or hf:DATASET."
        ),
    ],
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=HEADER", help="Map a column name: reader=subject, or text=story+page."
        ),
    ] = None,
    measure: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=COLUMN", help="Make a numeric column a measure: n400=N400."),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=V1,V2", help="Keep only these rows. With !=, drop them."),
    ] = None,
    mend: Annotated[
        bool, typer.Option("--mend", help="Repair and count a corpus's invalid rows, if few.")
    ] = False,
    reader_from_filename: Annotated[
        bool, typer.Option("--reader-from-filename", help="Each file's name is its reader's.")
    ] = False,
    reader_pattern: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="Its first group in a file's path is the reader."),
    ] = None,
    data_frame: Annotated[
        list[str] | None, typer.Option(help="A data frame to read from an R file with several.")
    ] = None,
    first_pass_as_given: Annotated[
        bool, typer.Option("--first-pass-as-given", help="Use first_pass as Early, unchanged.")
    ] = False,
    kind: Annotated[
        str | None, typer.Option(help="The task kind: tagging, classification or regression.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(help="The task's metric, if not its kind's default.")
    ] = None,
    positive: Annotated[str | None, typer.Option(help="The positive label of f1.")] = None,
    split: task.Split = None,
    split_seed: task.SplitSeed = None,
    test_fraction: task.TestFraction = None,
    relabel: task.Relabel = None,
    label_names: task.LabelNames = None,
    encoding: Encoding = "utf-8",
    credit: Annotated[str, typer.Option(help="The source and license terms, for reports.")] = "",
    language: Annotated[
        str | None, typer.Option(help="The ISO 639 code, such as en or da.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the data set added under this name.")
    ] = False,
    data: Annotated[
        Path | None, typer.Option(envvar="HARNESS_DATA", help="The data directory to write to.")
    ] = None,
) -> None:
    """Validate and import a custom gaze corpus or task."""
    from harness.data.directory import DataDirectory
    from harness.data.importers.add import add_data
    from harness.data.importers.corpus import CorpusOptions
    from harness.data.tables.selection import Selection
    from harness.gaze.reading_times import compute_reading_times

    selection = Selection.parse(column or (), where or (), encoding)
    task_options = {
        "kind": kind,
        "metric": metric,
        "positive": positive,
        "split": split,
        "split_seed": split_seed,
        "test_fraction": test_fraction,
        "relabel": relabel,
        "label_names": label_names,
    }
    lines = add_data(
        DataDirectory(data).path,
        name,
        files,
        selection,
        task_options,
        mend=mend,
        replace=replace,
        credit=credit,
        language=language,
        corpus_options=CorpusOptions(
            reader_from_filename,
            reader_pattern,
            tuple(data_frame or ()),
            first_pass_as_given,
            tuple(measure or ()),
        ),
        check=compute_reading_times,
    )
    typer.echo("\n".join(lines))
