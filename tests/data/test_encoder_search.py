"""Tests of the offline lookup of an encoder in the Hugging Face cache."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants

from harness.data.encoder_search import find_encoder
from harness.errors import InputError

NAMES = ["bert-base-cased", "google-bert/bert-base-cased"]


@pytest.mark.parametrize("cached", NAMES)
def test_cached_encoder_is_found_under_either_name(tmp_path, monkeypatch, cached):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repository, revision = tmp_path / f"models--{cached.replace('/', '--')}", "a" * 40
    snapshot = repository / "snapshots" / revision
    shutil.copytree(Path(__file__).parents[1] / "golden/encoders/micro-bert", snapshot)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    assert [find_encoder(name, tmp_path).directory for name in NAMES] == [snapshot] * 2
    for absent in ("other/bert-base-cased", "bert-base-uncased"):
        with pytest.raises(InputError, match="downloads are off"):
            find_encoder(absent, tmp_path)
