"""The `harness data list` command."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from harness.cli.options import Data, Json

STATUS_TITLES = {
    "present": "Present; `harness data show NAME` gives details:",
    "broken": "Cannot be read:",
    "open": "Open; `harness data fetch NAME` downloads one:",
    "licensed": "Licensed:",
}


def list_datasets(
    data: Data = None,
    check: Annotated[bool, typer.Option("--check", help="Read large data sets too.")] = False,
    as_json: Json = False,
) -> None:
    """List local and downloadable data sets. Downloads nothing."""
    from harness.data.directory import DataDirectory
    from harness.inspection.inventory import build_inventory

    directory = DataDirectory(data).path
    entries = build_inventory(directory, check)
    if as_json:
        typer.echo(json.dumps(entries, indent=2))
        return
    typer.echo(f"Data directory: {directory}{'' if directory.is_dir() else ' (no such directory)'}")
    typer.echo("\n".join(_format_entries(entries)))


def _format_entries(entries: list[dict[str, Any]]) -> Iterator[str]:
    width = max(len(entry["name"]) for entry in entries)
    for status, title in STATUS_TITLES.items():
        if matching := [entry for entry in entries if entry["status"] == status]:
            yield f"\n{title}"
        for entry in sorted(matching, key=lambda entry: entry["type"] or ""):
            yield f"  {entry['name']:{width}}  {entry['type'] or '':8}  {_format_detail(entry)}"
            for key in ("measures", "reader_groups"):
                if names := entry.get(key):
                    yield f"{'':{width + 14}}{key.replace('_', ' ')}: {', '.join(names)}"


def _format_detail(entry: dict[str, Any]) -> str:
    match entry["status"]:
        case "broken":
            return entry["fault"]
        case "open":
            return entry["terms"]
        case "licensed":
            return f"{entry['terms']}; {entry['advice']}"
    if entry["sizes"]:
        return ", ".join(f"{count:,} {unit}" for unit, count in entry["sizes"].items())
    unread = ", not read without --check" if entry["type"] in ("corpus", "task") else ""
    return f"{entry['bytes'] / 1e6:,.1f} MB{unread}"
