"""The commands that take a study: sweep, plan and tune."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import (
    Address,
    Budget,
    Data,
    GpuShare,
    Json,
    LogLevel,
    Offline,
    Only,
    Out,
    Quick,
    Set,
    StudyName,
    Yes,
)
from harness.cli.plan_costs import format_costs, format_run_counts
from harness.cli.terminal import confirm_start, format_power, print_report


def sweep_study(
    study: StudyName,
    data: Data = None,
    out: Out = None,
    quick: Quick = False,
    replace: Set = None,
    only: Only = None,
    offline: Offline = False,
    address: Address = None,
    gpu_share: GpuShare = None,
    budget: Budget = None,
    yes: Yes = False,
    log_level: LogLevel = None,
) -> None:
    """Train a study's missing runs, and write the report."""
    from harness.api import Interrupted, load_study

    loaded_study = load_study(study, data=data, quick=quick, set=replace or (), only=only or ())
    try:
        report = loaded_study.sweep(
            out, yes=yes or confirm_start, address=address, gpu_share=gpu_share, budget=budget
        )
    except Interrupted as interruption:
        if interruption.report:
            print_report(interruption.report)
        raise typer.Exit(130) from None
    print_report(report)
    has_failed = (report.runs["status"] == "failed").any()
    if has_failed or not (report.is_complete or budget):
        raise typer.Exit(1)


def print_plan(
    study: StudyName,
    data: Data = None,
    out: Out = None,
    quick: Quick = False,
    replace: Set = None,
    only: Only = None,
    offline: Offline = False,
    address: Address = None,
    gpu_share: GpuShare = None,
    as_json: Json = False,
) -> None:
    """Show a study's cells, runs and estimated cost. Trains nothing."""
    from harness.api import load_study

    summary = load_study(study, data=data, quick=quick, set=replace or (), only=only or ()).plan(
        out, address=address, gpu_share=gpu_share
    )
    if as_json:
        typer.echo(json.dumps(asdict(summary), indent=2))
        return
    lines = [
        f"{summary.study}: {summary.cells:,} cells, {summary.seeds:,} seeds, "
        f"{summary.contrasts:,} contrasts.",
        f"Study file: {summary.file}",
        f"Gaze corpora: {', '.join(summary.corpora) or 'none'}.",
        format_run_counts(summary),
        *(f"Left out ({count:,}): {reason}." for reason, count in summary.left_out.items()),
        *summary.data_notes,
    ]
    lines += format_costs(summary, "on the whole cluster" if address else "here")
    lines += format_power(summary)
    typer.echo("\n".join(lines))


def tune_study(
    study: StudyName,
    data: Data = None,
    out: Annotated[
        Path | None, typer.Option(help="The output directory.", show_default="results/NAME-tune")
    ] = None,
    quick: Quick = False,
    replace: Set = None,
    offline: Offline = False,
    address: Address = None,
    gpu_share: GpuShare = None,
    yes: Yes = False,
    log_level: LogLevel = None,
) -> None:
    """Tune hyperparameters on development data. Writes a study file with the best values."""
    from harness.api import load_study

    result = load_study(study, data=data, quick=quick, set=replace or ()).tune(
        out, yes=yes or confirm_start, address=address, gpu_share=gpu_share
    )
    if result.study_file is None:
        typer.echo("Some trials failed, so no study is written. Rerun the command to retry them.")
        raise typer.Exit(1)
    winners = result.trials[result.trials["winner"]].drop(columns=["cell", "pruned", "winner"])
    typer.echo(
        winners.dropna(axis=1, how="all").to_string(
            index=False, na_rep="", float_format="{:.4g}".format
        )
    )
    arguments = [str(result.study_file), *(["--data", str(data)] if data else [])]
    typer.echo(f"Next: harness sweep {shlex.join(arguments)}")
