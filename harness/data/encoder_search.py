"""Lookup of a pretrained encoder by Hugging Face name or path: safetensors, no remote code."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.data.digests import compute_files_checksum
from harness.data.downloads.network import is_offline
from harness.data.encoder_files import (
    DECODER_ARCHITECTURES,
    FILE_PATTERNS,
    EncoderFiles,
    list_encoder_files,
)
from harness.errors import InputError
from harness.hashing import compute_checksum

OWNERS = {
    "albert": "albert",
    "bert": "google-bert",
    "camembert": "almanach",
    "distilbert": "distilbert",
    "distilgpt2": "distilbert",
    "distilroberta": "distilbert",
    "gpt2": "openai-community",
    "roberta": "FacebookAI",
    "xlm": "FacebookAI",
    "xlnet": "xlnet",
}
"""The Hub redirects a name with no owner, such as bert-base-cased, by its first word."""
DECODER_VERSION = 1
"""Part of a decoder's checksum. Increment it when a change alters only decoders' results."""


def find_encoder(name: str, data_directory: Path) -> EncoderFiles:
    """Resolve `name` as a path, then relative to `data_directory`, then on the Hub.

    Raises InputError if the encoder is missing, incomplete or unsupported.
    """
    for directory in (Path(name).expanduser(), data_directory / name):
        if (directory / "config.json").is_file():
            return _validate_encoder(
                name, directory.resolve(), compute_files_checksum(list_encoder_files(directory))
            )
    directory = _download_snapshot(name)
    return _validate_encoder(name, directory, compute_checksum(directory.name))


def _has_weights(directory: Path) -> bool:
    index = directory / "model.safetensors.index.json"
    shards = set(json.loads(index.read_bytes())["weight_map"].values()) if index.is_file() else ()
    return all((directory / name).is_file() for name in shards or ["model.safetensors"])


def _has_tokenizer(directory: Path) -> bool:
    return any(any(directory.glob(name)) for name in ("tokenizer.json", "vocab.*", "*.model"))


def _list_equivalent_names(name: str) -> list[str]:
    """Return `name`, then any other name of its model. The cache keeps each name separately."""
    short_name = name.rpartition("/")[2]
    owner = OWNERS.get(short_name.partition("-")[0])
    names = [short_name, f"{owner}/{short_name}"]
    return list(dict.fromkeys([name, *names])) if owner and name in names else [name]


def _download_snapshot(name: str) -> Path:
    from huggingface_hub import snapshot_download

    def get_snapshot(repository: str, is_cache_only: bool) -> Path:
        filters: dict[str, Any] = {"allow_patterns": FILE_PATTERNS, "ignore_patterns": "*/*"}
        return Path(snapshot_download(repository, local_files_only=is_cache_only, **filters))

    # A cached copy comes first, so that a resumed sweep uses the same revision and needs
    # no network.
    for repository in _list_equivalent_names(name):
        with suppress(OSError, ValueError):
            path = get_snapshot(repository, is_cache_only=True)
            if (path / "config.json").is_file() and _has_weights(path) and _has_tokenizer(path):
                return path
    try:
        return get_snapshot(name, is_cache_only=is_offline())
    except Exception as error:  # the client propagates whatever the network or the Hub raises
        if is_offline():
            raise InputError(
                f"The encoder '{name}' is not `bilstm`, a directory with a config.json, or in the "
                "Hugging Face cache, and downloads are off (--offline or HF_HUB_OFFLINE). Check "
                "the name, or run once with downloads on."
            ) from error
        raise InputError(
            f"The encoder '{name}' is not `bilstm` or a directory with a config.json, and could "
            f"not be downloaded from Hugging Face ({type(error).__name__}). Check the name, or "
            "give a directory. `harness sweep demo` needs no download."
        ) from error


def _validate_encoder(name: str, directory: Path, checksum: str) -> EncoderFiles:
    try:
        config = json.loads((directory / "config.json").read_bytes())
        config["model_type"]
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(f"The encoder '{name}' has no valid config.json. Save it again.") from None
    files = EncoderFiles(directory, config, checksum)
    if "auto_map" in config:
        problem = "needs remote code, which is never run. Use another"
    elif not _has_weights(directory):
        problem = "has no complete model.safetensors, and pickles are never loaded. Use safetensors"
    elif not _has_tokenizer(directory):
        problem = "has no tokenizer files. Save its tokenizer in the same directory"
    elif (
        (config.get("is_decoder") and config["model_type"] not in DECODER_ARCHITECTURES)
        or config.get("is_encoder_decoder")
        or not files.width
    ):
        problem = "is not an encoder like BERT, or a decoder like GPT-2 or Llama. Use one that is"
    elif files.is_decoder:
        return replace(files, checksum=compute_checksum(checksum, DECODER_VERSION))
    else:
        return files
    raise InputError(f"The encoder '{name}' {problem}.")
