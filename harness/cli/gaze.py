"""The `harness gaze` commands."""

import sys
from typing import Annotated

import typer

from harness.cli.options import Data, Json, Offline
from harness.errors import InputError

app = typer.Typer(help="Predict reading measures for any text.", no_args_is_help=True)


@app.command("predict")
def print_predictions(
    text: Annotated[
        str, typer.Argument(metavar="TEXT", help="Any text, or - to read standard input.")
    ],
    corpus: Annotated[
        str, typer.Option(metavar="NAME", help="The gaze corpus, or several joined by +.")
    ] = "auto",
    measure: Annotated[
        str, typer.Option(metavar="NAME", help="The reading measure, or several joined by +.")
    ] = "early",
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="SETTING=VALUE", help="Override a setting: target=bins."),
    ] = None,
    as_json: Json = False,
    data: Data = None,
    offline: Offline = False,
) -> None:
    """Print each word's predicted measure as CSV.

    Values are in SDs from the mean of the corpus's words. The predictor is trained at first use,
    and cached.
    """
    from harness.gaze_api import build_predictions
    from harness.reports.tables import render_csv

    settings = {"corpus": corpus, "measure": measure}
    for option in overrides or ():
        name, separator, value = option.partition("=")
        if not separator:
            raise InputError(f"--set {option}: write it as SETTING=VALUE, such as target=bins.")
        settings[name.strip().lower()] = value
    predictions = build_predictions(
        _read_standard_input() if text == "-" else text,
        settings,
        data,
        lambda epoch, loss: typer.echo(f"Training, epoch {epoch}: loss {loss:.3f}", err=True),
    ).round(4)
    if as_json:
        typer.echo(predictions.to_json(orient="records", indent=2))
    else:
        typer.echo(render_csv(predictions), nl=False)


def _read_standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"Standard input is not UTF-8, at byte {error.start}.") from None
