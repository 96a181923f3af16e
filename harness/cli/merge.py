"""The `harness merge` command."""

from typing import Annotated

import typer

from harness.cli.options import Data, Offline
from harness.cli.terminal import print_report


def merge_outputs(
    outs: Annotated[
        list[str], typer.Argument(metavar="OUT", help="The --out of each sweep. Only read.")
    ],
    out: Annotated[
        str, typer.Option(metavar="DIR", help="The output directory, or s3://BUCKET/NAME.")
    ],
    data: Data = None,
    keep_first: Annotated[
        bool,
        typer.Option("--keep-first", help="Of conflicting records, keep the earlier input's."),
    ] = False,
    offline: Offline = False,
) -> None:
    """Merge sweeps that ran different parts of one study."""
    from harness.api import merge

    print_report(merge(outs, out=out, data=data, keep_first=keep_first))
