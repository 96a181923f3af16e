"""Hugging Face datasets as task sources, and the class names that their Parquet files store."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from harness.data.downloads.network import get_download_restriction
from harness.data.tables.header import normalize_column_name
from harness.data.tasks.splitting import SplitOptions
from harness.errors import InputError, format_error_cause

PREFIX = "hf:"


def is_dataset(source: Path) -> bool:
    """Return whether `source` is `hf:NAME[:CONFIGURATION]` or a directory from `save_to_disk`."""
    is_saved = any((source / name).is_file() for name in ("dataset_dict.json", "state.json"))
    return is_saved or str(source).startswith(PREFIX)


@contextmanager
def open_sources(sources: Sequence[Path], options: SplitOptions) -> Iterator[dict[str, Path]]:
    """Yield the file of each split in `sources`. A dataset's are temporary Parquet files.

    Raises InputError if a dataset cannot be loaded, or `options` cannot assign the splits.
    """
    if not any(map(is_dataset, sources)):
        names = options.assign_splits(list(map(str, sources)))
        yield {split: Path(name) for split, name in names.items()}
        return
    if len(sources) > 1:
        raise InputError("A Hugging Face dataset has all the splits. Give no other file.")
    dataset = _load_dataset(sources[0])
    with tempfile.TemporaryDirectory(prefix="harness-dataset-") as directory:
        paths = {}
        for split, name in options.assign_splits(list(dataset), may_omit=True).items():
            paths[split] = Path(directory, f"{sources[0].name}[{name}].parquet")
            dataset[name].to_parquet(paths[split])
        try:
            yield paths
        except InputError as error:
            raise InputError(str(error).replace(f"{directory}/", "")) from None


def _load_dataset(source: Path) -> dict[str, Any]:
    import datasets

    datasets.disable_progress_bars()
    name, _, configuration = str(source).removeprefix(PREFIX).partition(":")
    restriction = None if source.is_dir() or Path(name).is_dir() else get_download_restriction()
    was_offline = datasets.config.HF_HUB_OFFLINE
    datasets.config.HF_HUB_OFFLINE = was_offline or bool(restriction)
    try:
        if source.is_dir():
            dataset = datasets.load_from_disk(source)
        else:
            dataset = datasets.load_dataset(name, configuration or None)
    except Exception as error:  # datasets propagates whatever the network or the Hub raises
        if restriction:
            raise InputError(
                f"{source} is not in the Hugging Face cache, and downloads are off ({restriction})."
            ) from error
        raise InputError(
            f"{source} could not be loaded ({format_error_cause(error)}). Give hf:OWNER/NAME, "
            "hf:OWNER/NAME:CONFIGURATION, or a directory from `save_to_disk`."
        ) from error
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline
    return dataset if isinstance(dataset, dict) else {"train": dataset}


def read_class_names(path: Path, column: str) -> list[str]:
    """Return the names of the `ClassLabel` feature `column` in `path`, or [] if it has none."""
    try:
        features = json.loads(parquet.read_schema(path).metadata[b"huggingface"])["info"][
            "features"
        ]
    except (pa.ArrowException, OSError, LookupError, TypeError, ValueError):
        return []
    by_name = {normalize_column_name(name): feature for name, feature in features.items()}
    feature = features.get(column) or by_name.get(normalize_column_name(column), {})
    # A list of classes is stored as [feature] or as {"feature": feature}.
    feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
    is_class = isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    return list(map(str, feature.get("names") or ())) if is_class else []
