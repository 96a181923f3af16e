"""The command-line interface (CLI). Commands import lazily, so that --help is fast."""

import io
import signal
import sys
from typing import Annotated

import typer

from harness.cli import cluster, compare, data, gaze, merge, results, scanpath, study
from harness.cli.options import LogLevel
from harness.errors import InputError, SweepStopped

app = typer.Typer(
    help="Test whether human eye movements help an NLP model. Start with `harness sweep demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # the rich layout shows `<bool>` after flags, as if they took a value
)
app.command("sweep")(study.sweep_study)
app.command("plan")(study.print_plan)
app.command("tune")(study.tune_study)
app.command("status")(results.print_status)
app.command("report")(results.rebuild_report)
app.command("merge")(merge.merge_outputs)
app.command("ui")(results.start_ui)
app.command("compare")(compare.compare_systems)
app.command("export")(results.export_model)
app.add_typer(data.app, name="data")
app.add_typer(gaze.app, name="gaze")
app.add_typer(scanpath.app, name="scanpath")
app.add_typer(cluster.app, name="cluster")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"gaze-harness {version('gaze-harness')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    log_level: LogLevel = None,
) -> None:
    pass


def main() -> None:
    """Run the CLI. The exit code is 2 for InputError and 1 for SweepStopped."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # handle SIGTERM like Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):  # names may be in any script, whatever the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, SweepStopped) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
