"""Reader of the per-sample logs that lm-evaluation-harness writes with `--log_samples`."""

import glob
import json
import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from harness.data.files import read_lines
from harness.data.scores.checks import is_unit_name
from harness.data.scores.options import COLUMNS, InputOptions
from harness.data.scores.source_table import SourceTable, convert_frame, select_rows
from harness.data.tables.json_lines import read_records
from harness.data.tables.selection import Selection
from harness.data.tables.table import Table
from harness.errors import InputError

SAMPLES_NAME = re.compile(
    r"samples_(?P<task>.+)_(?P<date>\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?)\.jsonl(?:\.gz)?"
)
SEED_KEYS = ("random_seed", "numpy_seed", "torch_seed", "fewshot_seed")
TEXT_KEYS = ("doc", "arguments", "resps", "filtered_resps", "metrics")
SAMPLE_KEYS = ("doc_id", "target", "filter", "doc_hash", "prompt_hash", "target_hash", *TEXT_KEYS)
"""Every other key of a sample is a metric."""


def is_log_source(path: Path) -> bool:
    """Return whether `path` is a directory, which may have logs, or is named like a log."""
    return path.is_dir() or bool(SAMPLES_NAME.fullmatch(path.name))


def read_logs(directory: Path, options: InputOptions, *, lower_is_better: bool) -> SourceTable:
    """Read every log under `directory` as one table of per-example scores.

    Raises InputError if there is no log, the metric or filter is ambiguous, the metric is not a
    mean in the direction of `lower_is_better`, or the runs have different documents.
    """
    paths = sorted(p for p in directory.rglob("samples_*") if SAMPLES_NAME.fullmatch(p.name))
    if not paths:
        raise InputError(
            f"{directory} is not a directory with samples_TASK_DATE.jsonl files. Give a table, or "
            "the directory that has every system's output of `lm_eval --log_samples`."
        )
    selection, tables, read_summary = options.selection, [], cache(_read_summary)
    for path in paths:
        task, date = SAMPLES_NAME.findall(path.name)[0]
        summary = read_summary(path.parent, date)
        frame = _read_samples(path)
        metrics = [name for name in frame if name not in SAMPLE_KEYS and name[:4] != "doc."]
        frame = frame.assign(task=task, date=date, **_describe_run(directory, path, summary))
        known: dict[str, Any] = dict.fromkeys([*COLUMNS, "filter", "doc_hash"], ())
        known |= {name: () for name in frame if name[:4] == "doc." and is_unit_name(name)}
        known |= {"example": ["doc_id"], "score": metrics if len(metrics) == 1 else []}
        table = selection.read_columns(path, known, read=partial(convert_frame, frame))
        table = select_rows(table, selection)
        if not table.cells.empty:
            metric = _get_metric(table, metrics, selection)
            _check_metric(path, metric, summary.get("configs", {}).get(task, {}), lower_is_better)
            table = table.assign(score=table.cells["score"].replace({"True": "1", "False": "0"}))
        notes = {note.replace(f" of {path.name}", ""): n for note, n in table.notes.items()}
        tables.append(replace(table, notes=notes))
    selection.check_options_matched()
    table = Table.concatenate(tables)
    if table.cells.empty:
        raise InputError(f"{directory}: --where matches 0 rows. Relax its conditions.")
    header = dict.fromkeys(name for part in tables for name in part.header)
    table = replace(table, cells=table.cells.fillna(""), header=list(header))
    selection.require_columns(table, ["example"])
    _check_samples(table, options)
    cells = table.cells
    return SourceTable(
        replace(table, cells=cells[[name for name in COLUMNS if name in table]]),
        selection,
        lambda names: {name: cells[name] for name in names if name[:4] == "doc." and name in cells},
    )


def _read_samples(path: Path) -> pd.DataFrame:
    """Return the scalars of each sample, with its document's fields as `doc.NAME`."""
    rows = {}
    for line_number, record in read_records(path):
        document = record["doc"] if isinstance(record.get("doc"), dict) else {}
        rows[line_number] = {key: record[key] for key in record if key not in TEXT_KEYS} | {
            f"doc.{key}": value for key, value in document.items() if isinstance(value, str | int)
        }
    if not rows:
        raise InputError(f"{path} has no samples. Remove it, or run that evaluation again.")
    return pd.DataFrame(list(rows.values()), list(rows), dtype=object)


def _read_summary(directory: Path, date: str) -> dict[str, Any]:
    """Return the aggregated results of the evaluation at `date`, or {} if they are absent."""
    path = min(directory.glob(f"[!.]*_{glob.escape(date)}.json"), default=None)
    try:
        return dict(json.loads("\n".join(read_lines(path)))) if path else {}
    except (TypeError, ValueError):
        raise InputError(f"{path} is not a JSON object. Copy it again.") from None


def _describe_run(root: Path, path: Path, summary: dict[str, Any]) -> dict[str, str]:
    """Return the columns that identify the run of the log `path`."""
    config, parents = summary.get("config") or {}, path.relative_to(root).parts[:-1]
    seeds = [str(config[key]) for key in SEED_KEYS if key in config] or ["0"]
    return {
        "system": summary.get("model_name") or path.absolute().parent.name,
        "seed": seeds[0] if len(set(seeds)) == 1 else "/".join(seeds),
        "model_args": str(config.get("model_args", "")),
        **{f"directory{depth}": name for depth, name in enumerate(parents, start=1)},
    }


def _get_metric(table: Table, metrics: list[str], selection: Selection) -> str:
    if "score" not in table:
        raise InputError(
            f"{table.path} has the metrics {', '.join(metrics)}. Choose with --column "
            "score=METRIC. If it is repeated, each task uses the first that it has."
        )
    requested = selection.columns.get("score", metrics)
    return next((name for name in requested if name in table.header), requested[0])


def _check_metric(path: Path, metric: str, config: dict[str, Any], lower_is_better: bool) -> None:
    entries = config.get("metric_list") or []
    entry: dict[str, Any] = next((entry for entry in entries if entry.get("metric") == metric), {})
    # The per-sample value of `perplexity` is a log-likelihood.
    aggregation = entry.get("aggregation") or ("perplexity" if metric == "perplexity" else "mean")
    if aggregation not in ("mean", "nanmean"):
        raise InputError(
            f"{path}: '{metric}' is not aggregated by a mean over samples. "
            "Choose another metric with --column score=METRIC."
        )
    if entry.get("higher_is_better") is lower_is_better:
        action = "Omit" if lower_is_better else "Pass"
        raise InputError(
            f"{path}: '{metric}' has higher_is_better: {lower_is_better}. {action} "
            "--lower-is-better."
        )


def _check_samples(table: Table, options: InputOptions) -> None:
    cells = table.cells
    if "filter" in table:
        keys = [cells[name] for name in ("task", "system")]
        first = cells["filter"].groupby(keys).transform("first")
        table.raise_on_invalid_rows(
            cells["filter"] != first,
            lambda row: (
                f"{row['task']} has the filters {first[row.name]} and {row['filter']}. Drop one "
                f"with --where 'filter!={row['filter']}'."
            ),
        )
    table.raise_on_invalid_rows(
        cells.duplicated(["task", "system", "seed", "example"]),
        lambda row: (
            f"a second evaluation of '{row['system']}' on {row['task']} with the same seeds. Name "
            "the systems with --column system=model_args or system=directory1, or keep one "
            "with --where date=DATE."
        ),
    )
    if "doc_hash" in table and not options.is_unchecked("doc_hash"):
        hashes = cells["doc_hash"].replace("", None)
        first = hashes.groupby([cells["task"], cells["example"]]).transform("first")
        table.raise_on_invalid_rows(
            hashes.notna() & (hashes != first),
            lambda row: (
                f"document {row['example']} of {row['task']} has another doc_hash in an earlier "
                "log. If only its form differs, pass --ignore doc_hash."
            ),
        )
