"""The options of `harness data add` that split and relabel a task."""

from typing import Annotated

import typer

Split = Annotated[
    list[str] | None,
    typer.Option(
        metavar="SPLIT=NAME",
        help="The file or dataset split to use as train, dev or test: test=validation.",
    ),
]
SplitSeed = Annotated[
    int | None,
    typer.Option(help="The seed that draws a test set from a single file.", show_default="0"),
]
TestFraction = Annotated[
    float | None,
    typer.Option(help="The fraction of a single file to draw for testing.", show_default="0.2"),
]
Relabel = Annotated[
    list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename a label or a span type.")
]
LabelNames = Annotated[
    str | None, typer.Option(metavar="A,B,...", help="The names of the labels 0, 1 and so on.")
]
