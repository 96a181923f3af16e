"""The `harness compare` command."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import Column, Encoding, Gain, Where
from harness.cli.terminal import print_report


def compare_systems(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A table of scores or predictions, or a directory of lm-evaluation-harness logs.",
        ),
    ],
    baseline: Annotated[str, typer.Option(help="The system that the others are compared with.")],
    control: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[SYSTEM=]CONTROL",
            help="A control that SYSTEM, or every system, must also beat. Repeatable.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The output directory.", show_default="results/FILE")
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            help="For predictions: accuracy, f1, macro_f1, matthews, spearman, span_f1 or "
            "typed_span_f1."
        ),
    ] = None,
    positive: Annotated[
        str | None, typer.Option(help="The positive label of f1.", show_default="1")
    ] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="Treat lower scores as better, as for a loss.")
    ] = False,
    margin: Annotated[
        float | None, typer.Option(help="The equivalence margin: smaller gains are negligible.")
    ] = None,
    gain: Gain = None,
    alpha: Annotated[float, typer.Option(help="The significance level.")] = 0.05,
    column: Column = None,
    where: Where = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Do not check this unused column. Repeatable."),
    ] = None,
    encoding: Encoding = "utf-8",
    decimal_mark: Annotated[
        str | None, typer.Option(metavar=".|,", help="The decimal mark, if 1,204 is ambiguous.")
    ] = None,
) -> None:
    """Analyze external scores or predictions, and write a report."""
    from harness import api
    from harness.report_writer import choose_compare_directory

    print_report(
        api.compare(
            file,
            baseline=baseline,
            control=control or (),
            out=out or choose_compare_directory(file if file.name else file.absolute()),
            metric=metric,
            positive=positive,
            lower_is_better=lower_is_better,
            margin=margin,
            gain=gain,
            alpha=alpha,
            column=column or (),
            where=where or (),
            ignore=ignore or (),
            encoding=encoding,
            decimal_mark=decimal_mark,
        )
    )
