"""The commands that read a sweep's output: status, report, ui and export."""

import json
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import Data, Gain, Json, Offline, Results
from harness.cli.terminal import print_report

MAX_ERRORS_SHOWN = 10


def print_status(out: Results, as_json: Json = False) -> None:
    """Show a sweep's progress and the errors of failed runs."""
    from harness.store.output import Output
    from harness.store.status import get_status

    status = get_status(Output(out))
    if as_json:
        typer.echo(json.dumps(vars(status), indent=2))
        return
    lines = [
        f"{status.study}: {status.done:,} of {status.runs:,} runs done, {status.failed:,} failed, "
        f"{status.missing:,} missing. Complete seeds: {status.whole_seeds:,} of {status.seeds:,}."
    ]
    if status.skipped:
        lines.append(f"Staged allocation skipped {status.skipped:,}.")
    if status.pending:
        lines.append(f"Staged allocation has yet to decide about {status.pending:,}.")
    if status.running_on:
        lines.append(f"A sweep is running on {status.running_on}: {status.progress}.")
    elif status.done + status.skipped < status.runs:
        lines.append("No sweep is running. Rerun the sweep command to resume.")
    if status.checkpointed:
        lines.append(f"Runs with a checkpoint to resume from: {status.checkpointed:,}.")
    for error, run_ids in list(status.errors.items())[:MAX_ERRORS_SHOWN]:
        lines.append(f"{len(run_ids):,} failed, such as {run_ids[0]}: {error}")
    if status.errors:
        lines.append(f"Each traceback is in {out.rstrip('/')}/store/failures.")
    typer.echo("\n".join(lines))


def rebuild_report(
    out: Results,
    gain: Gain = None,
    plan: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="A plan id from --list, or a prefix of one.", show_default="latest"
        ),
    ] = None,
    list_only: Annotated[
        bool, typer.Option("--list", help="List the stored plans, latest last. Write nothing.")
    ] = False,
) -> None:
    """Rebuild the report and the CSV files from the stored runs."""
    from harness.api import list_plans, load_report

    if list_only:
        typer.echo("\n".join(map(str, list_plans(out))))
        return
    print_report(load_report(out, write=True, gain=gain, plan=plan))


def start_ui(
    out: Results,
    port: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=65535,
            metavar="N",
            help="The TCP port.",
            show_default="first free port from 5000",
        ),
    ] = None,
) -> None:
    """Browse runs or tuning trials in MLflow. The server listens on loopback only."""
    from harness.store.output import Output
    from harness.tracking.ui import serve_ui

    serve_ui(Output(out), port, typer.echo)


def export_model(
    out: Results,
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A run_id from runs.csv, or a prefix of one.")
    ],
    target: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new or empty directory for the model.")
    ],
    data: Data = None,
    offline: Offline = False,
) -> None:
    """Retrain a stored run, and save its model for use elsewhere."""
    from harness.export import export_run

    score = export_run(out, run, target, data)
    typer.echo(
        f"Saved to {target}. It reproduces the recorded predictions, and scores {score:.2f}."
    )
    if (target / "tagger.py").is_file():
        typer.echo(f"To tag words, use the class Tagger in {target / 'tagger.py'}.")
    if (target / "adapter").is_dir():
        typer.echo(f"The adapter is merged into it, and is by itself in {target / 'adapter'}.")
