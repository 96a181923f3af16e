"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from harness.data.downloads.network import enable_offline_mode


def _configure_logging(level: str | None) -> None:
    if level:
        from harness.logs import configure_logging

        configure_logging(level)


LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"] | None,
    typer.Option(
        metavar="debug|info|warning|error",
        callback=_configure_logging,
        help="Print log messages of this level and above.",
    ),
]
Data = Annotated[
    Path | None, typer.Option(envvar="HARNESS_DATA", help="The data directory (read only).")
]
Offline = Annotated[
    bool,
    typer.Option(
        "--offline",
        help="Disable downloads.",
        callback=lambda is_set: is_set and enable_offline_mode(),
    ),
]
Out = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        help="The output directory, or s3://BUCKET/NAME.",
        show_default="results/NAME",
    ),
]
Results = Annotated[str, typer.Argument(metavar="OUT", help="The --out of a sweep.")]
Address = Annotated[
    str | None,
    typer.Option(
        envvar="HARNESS_ADDRESS",
        metavar="auto|HOST:PORT",
        help="The address of a running Ray cluster. Run from one of its nodes.",
        show_default="a local cluster",
    ),
]
GpuShare = Annotated[
    float | None,
    typer.Option(
        help="The GPU fraction per fine-tuning run, or 0 to use CPUs.",
        show_default="estimated from the model size",
    ),
]
Budget = Annotated[
    float | None,
    typer.Option(
        metavar="HOURS",
        help="Train for about this long, the primary questions first. A later sweep continues.",
        show_default="no limit",
    ),
]
StudyName = Annotated[
    str,
    typer.Argument(metavar="STUDY", help="A study file, or a bundled study such as all or demo."),
]
Quick = Annotated[bool, typer.Option("--quick", help="Use the study's small version.")]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="AXIS=V1,V2", help="Replace an axis, the seeds or the allocation."
    ),
]
Only = Annotated[
    list[str] | None, typer.Option(metavar="AXIS=V1,V2", help="Keep only these cells.")
]
Yes = Annotated[
    bool,
    typer.Option("--yes", "-y", help="Skip the confirmation of work estimated at over an hour."),
]
Column = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=HEADER", help="Map a name to a column, or to several as in NAME=A+B."
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN=V1,V2", help="Keep only these rows. With !=, drop them."),
]
Encoding = Annotated[
    str, typer.Option(help="The encoding of text files that are not Unicode, such as cp1252.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Gain = Annotated[
    float | None,
    typer.Option(
        min=1e-9,
        metavar="X",
        help="The gain for which seeds_needed is computed.",
        show_default="the margin",
    ),
]
