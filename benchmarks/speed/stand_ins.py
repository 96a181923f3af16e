"""Simulated tasks of the real ones' sizes and sentence lengths, and encoders with random weights.

They can be timed on a machine that has no data and no model files. Their scores mean nothing.
"""

import json
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from string import ascii_lowercase
from typing import TYPE_CHECKING

import numpy as np
from transformers import AutoConfig, AutoModel, BertTokenizerFast

from harness.data.encoder_files import EncoderFiles
from harness.data.synonyms import Synonyms
from harness.data.tasks.task import Split, Task
from harness.data.text import Text
from harness.data.vectors import WordVectors
from harness.gaze.bins import BIN_COUNT
from harness.gaze.requests import ViewRequest

if TYPE_CHECKING:
    from harness.gaze.views import View

PERCENTILES = (0, 10, 30, 50, 70, 90, 97, 99.5, 100)
LENGTHS = {
    "sst2": ((1, 3, 5, 9, 14, 27, 38, 50, 61), (2, 10, 17, 24, 30, 40, 48, 55, 59)),
    "cola": ((3, 5, 7, 9, 10, 15, 20, 26, 31), (3, 5, 7, 9, 11, 16, 21, 30, 34)),
    "mrpc": ((17, 35, 45, 53, 60, 70, 78, 89, 109), (24, 35, 45, 53, 61, 71, 78, 85, 86)),
    "rte": ((11, 32, 44, 55, 73, 126, 126, 126, 126), (15, 33, 42, 52, 71, 126, 126, 126, 126)),
    "pos": ((1, 3, 9, 14, 20, 32, 44, 66, 159), (1, 2, 5, 9, 15, 26, 38, 54, 81)),
}
"""Train and test length percentiles: words for POS, else bert-base-cased non-special tokens."""
TEST_SIZES = {"sst2": 872, "cola": 1043, "mrpc": 408, "rte": 277, "pos": 2077}
SENTENCE_TRAIN_SIZE, POS_TRAIN_SIZE, POS_TAGS = 2000, 12_543, 17
GAZE_SENTENCE_COUNTS = (2000, 200)
"""The training and held-out sentences of the gaze corpus."""
SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
BERT_VOCABULARY, VECTOR_WIDTH = 28_996, 50
SHAPES = {
    "bert": {"vocab_size": BERT_VOCABULARY},
    "roberta": {"vocab_size": 50_265, "max_position_embeddings": 514, "type_vocab_size": 1},
}
"""Where the base models differ from their architecture's default configuration."""
SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}


@dataclass(frozen=True)
class SyntheticData:
    """Implements the getters of `DataDirectory` and `ViewCache` that the benchmarks call."""

    encoder_directory: Path
    is_small: bool = False
    """Whether the encoder is tiny, and each split has a twentieth of its size."""

    @property
    def size_divisor(self) -> int:
        return 20 if self.is_small else 1

    def write_encoder(self, shape: str) -> None:
        vocabulary = {token: row for row, token in enumerate([*SPECIAL_TOKENS, *_generate_words()])}
        BertTokenizerFast(vocab=vocabulary).save_pretrained(self.encoder_directory)
        sizes = SHAPES[shape] | (SMALL if self.is_small else {})
        config = AutoConfig.for_model(shape, pad_token_id=0, **sizes)
        AutoModel.from_config(config).save_pretrained(self.encoder_directory)

    def get_encoder(self, name: str) -> EncoderFiles:
        config = json.loads((self.encoder_directory / "config.json").read_bytes())
        return EncoderFiles(self.encoder_directory, config, name)

    def get_task(self, name: str) -> Task:
        return _generate_task(name, self.size_divisor)

    def get_view(self, request: ViewRequest) -> "View":
        return _generate_view(request.level, self.size_divisor)

    def get_synonyms(self, task: str) -> Synonyms:
        return Synonyms({first: [second] for first, second in pairwise(_generate_words())})

    def get_vectors(self, file: str, task: str) -> WordVectors:
        values = np.random.default_rng(0).random((len(_generate_words()), VECTOR_WIDTH), np.float32)
        return WordVectors({word: row for row, word in enumerate(_generate_words())}, values - 0.5)


@cache
def _generate_words() -> list[str]:
    """Return words by descending frequency. Rarer words are longer, as in English."""
    rng, ranks = np.random.default_rng(0), np.arange(1, BERT_VOCABULARY - len(SPECIAL_TOKENS))
    sizes = 1 + rng.poisson(0.65 * np.log(ranks))
    return list(dict.fromkeys("".join(rng.choice(list(ascii_lowercase), size)) for size in sizes))


@cache
def _generate_task(name: str, size_divisor: int) -> Task:
    rng, words, is_tagging = np.random.default_rng(0), np.array(_generate_words()), name == "pos"
    weights = 1 / np.arange(1, len(words) + 1)
    labels = list(map(str, range(POS_TAGS if is_tagging else 2)))

    def generate_split(size: int, lengths_at_percentiles: tuple[int, ...]) -> Split:
        size //= size_divisor
        lengths = np.interp(rng.uniform(0, 100, size), PERCENTILES, lengths_at_percentiles)
        ends = lengths.round().astype(int).cumsum()
        tokens = rng.choice(words, ends[-1], p=weights / weights.sum())
        text = Text.from_tokens([sentence.tolist() for sentence in np.split(tokens, ends[:-1])])
        gold = rng.integers(len(labels), size=len(tokens) if is_tagging else size)
        return Split(text, gold, np.arange(size))

    train = generate_split(POS_TRAIN_SIZE if is_tagging else SENTENCE_TRAIN_SIZE, LENGTHS[name][0])
    test, dev = (generate_split(TEST_SIZES[name], LENGTHS[name][1]) for _ in range(2))
    if is_tagging:
        return Task(name, "tagging", "accuracy", labels, train, dev, test, "simulated")
    return Task(name, "classification", "accuracy", labels, train, None, test, "simulated")


@cache
def _generate_view(level: str, size_divisor: int) -> "View":
    from harness.gaze.views import TokenView, TypeView  # the baselines need no table reader

    rng, source = np.random.default_rng(0), _generate_task("pos", size_divisor).train.text
    text, held_out = (
        source.select(np.arange(count // size_divisor)) for count in GAZE_SENTENCE_COUNTS
    )

    def generate_bins(count: int) -> np.ndarray:
        return np.eye(BIN_COUNT, dtype=np.float32)[rng.integers(BIN_COUNT, size=count)]

    if level == "type":
        return TypeView(text, generate_bins(len(text.forms)))
    counts, held_out_counts = (generate_bins(len(part.tokens)) for part in (text, held_out))
    return TokenView(text, counts, held_out, held_out_counts)
