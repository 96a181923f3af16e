"""The `harness data` commands."""

import typer

from harness.cli.data.add import add_dataset
from harness.cli.data.fetch import fetch_datasets
from harness.cli.data.listing import list_datasets
from harness.cli.data.show import show_dataset

app = typer.Typer(help="List, inspect, download and add corpora and tasks.", no_args_is_help=True)
app.command("list")(list_datasets)
app.command("show")(show_dataset)
app.command("fetch")(fetch_datasets)
app.command("add")(add_dataset)
