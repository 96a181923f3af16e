"""Tests of the counts of truncated examples in a plan."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from transformers import AutoTokenizer

from harness.data.encoder_search import find_encoder
from harness.data.importers.task import write_task
from harness.data.subword_counts import count_long_examples
from harness.data.tables.selection import Selection
from harness.data.text import Text
from harness.study.loader import load_study
from harness.study.manifest_builder import build_manifest
from harness.study.plan import make_plan

MICRO_BERT = Path(__file__).parents[1] / "golden/encoders/micro-bert"
WORDS = ["The", "unbelievably", "naïve", "reviewers'", "(1,204)", "北京", "a", "🙂"]


@pytest.mark.parametrize(
    "name", ["google/bert_uncased_L-2_H-128_A-2", "FacebookAI/roberta-base", str(MICRO_BERT)]
)
def test_counts_match_transformers(tmp_path, name):
    rng, encoder = np.random.default_rng(0), find_encoder(name, tmp_path)
    sentences = [rng.choice(WORDS, rng.integers(1, 40)).tolist() for _ in range(200)]
    strings = list(map(" ".join, sentences))
    tokenizer = AutoTokenizer.from_pretrained(encoder.directory)
    expected = [
        sum(len(ids) > 64 for ids in tokenizer(*sides)["input_ids"])
        for sides in ([strings], [strings[::2], strings[1::2]])
    ]
    texts = [Text.from_spaced_words(sentences, parts) for parts in (1, 2)]
    assert min(expected) > 0
    assert count_long_examples(texts, encoder, 64) == expected


def write_study(directory, encoder, max_tokens):
    (directory / "half").mkdir()
    for split, size in (("train", 24), ("test", 8)):
        texts = [f"{'a ' * 20 * (n % 2)}{split[1]} {n}" for n in range(size)]
        rows = pd.DataFrame({"text": texts, "label": np.arange(size) % 4 // 2})
        rows.to_csv(directory / f"{split}.csv", index=False)
    write_task(directory / "half", sorted(directory.glob("*.csv")), Selection())
    grid = f"task: half, method: none, encoder: {encoder}, max_tokens: {max_tokens}"
    (directory / "study.yaml").write_text(f"name: half\nseeds: 1\ngrids:\n  - {{{grid}}}\n")
    return str(directory / "study.yaml")


def test_plan_and_manifest_count_truncated_examples(tmp_path):
    plan = make_plan(load_study(write_study(tmp_path, MICRO_BERT, [16, 32])), tmp_path)
    assert plan.data_notes == [
        f"Examples of half that {MICRO_BERT} truncates at 16 tokens: 12 of 24 training, 4 of 8 "
        "test. Raise `max_tokens` to keep their last words."
    ]
    assert build_manifest(plan).metadata.data_notes == plan.data_notes


def test_unreadable_tokenizer_gives_lower_bound(tmp_path):
    shutil.copytree(MICRO_BERT, tmp_path / "pieces")
    (tmp_path / "pieces/tokenizer.json").rename(tmp_path / "pieces/spiece.model")
    plan = make_plan(load_study(write_study(tmp_path, "pieces", 16)), tmp_path)
    assert "at least 12 of 24 training" in plan.data_notes[0]


def test_counting_imports_no_torch(tmp_path):
    script = (
        "import sys; from pathlib import Path; from harness.study import loader, plan\n"
        "notes = plan.make_plan(loader.load_study(sys.argv[1]), Path(sys.argv[2])).data_notes\n"
        "print(len(notes), *{'torch', 'transformers'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, write_study(tmp_path, MICRO_BERT, 15), tmp_path]
    assert subprocess.check_output(command, text=True).split() == ["1"]
