"""The `harness data fetch` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import Json, Offline, Quick, Set


def fetch_datasets(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME",
            help="A data set such as provo, glue, pos or glove, a bundled study or a study file.",
        ),
    ],
    data: Annotated[
        Path | None, typer.Option(envvar="HARNESS_DATA", help="The data directory to write to.")
    ] = None,
    quick: Quick = False,
    replace: Set = None,
    offline: Offline = False,
    as_json: Json = False,
) -> None:
    """Download data sets, or a study's data and encoders."""
    from harness.study.fetching import fetch_all

    outcomes = []
    for outcome in fetch_all(names, data, quick=quick, replace=replace or ()):
        outcomes.append(outcome)
        if outcome.problem:
            typer.echo(f"{outcome.name}: {outcome.problem}", err=True)
        elif not as_json:
            typer.echo(f"{outcome.name}: {outcome.status}, in {outcome.path}")
            if outcome.terms:
                typer.echo(f"  Terms: {outcome.terms}.\n  Cite: {outcome.citation}.")
    if as_json:
        typer.echo(json.dumps([vars(outcome) for outcome in outcomes], indent=2))
    elif not outcomes:
        typer.echo("Nothing to fetch: the study's data is simulated.")
    if missing := [outcome.name for outcome in outcomes if outcome.problem]:
        typer.echo(f"Error: still missing: {', '.join(missing)}.", err=True)
        raise typer.Exit(2)
