"""The `harness cluster` commands."""

from pathlib import Path
from typing import Annotated

import typer

from harness.errors import InputError

app = typer.Typer(help="Check a cluster file for AWS.", no_args_is_help=True)


@app.command()
def check(
    file: Annotated[Path, typer.Argument(help="The file for `ray up`.")] = Path("ray_cluster.yaml"),
) -> None:
    """Find mistakes in a cluster file before they cost money. Contacts nothing."""
    from harness.cluster.config_check.capacity import summarize_capacity
    from harness.cluster.config_check.check import find_problems
    from harness.cluster.config_check.cluster_file import ClusterFile

    if not file.exists():
        raise InputError(f"Cannot read {file}: no such file. Name one, or run this in the clone.")
    cluster = ClusterFile(file)
    if problems := find_problems(cluster):
        count = f"{len(problems)} problem{'s' if len(problems) > 1 else ''}"
        raise InputError("\n  ".join([f"{file} has {count}.", *problems]))
    typer.echo("\n".join([f"{file} has no problems.", *summarize_capacity(cluster)]))
    typer.echo("Not checked, as only AWS knows: the group's rules, the roles, the image, quotas.")
