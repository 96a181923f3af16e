"""Word features for the scanpath generator, from a frozen pretrained encoder."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harness.data.corpora.sentences import MAX_SENTENCE_WORDS
from harness.data.encoder_files import EncoderFiles
from harness.data.text import Text, compute_offsets, concatenate_ranges
from harness.models.transformer.loading import load_transformer

MAX_CACHED_WORDS = 300_000
"""About 2 GB with a base model. A larger text's features are computed batch by batch."""
SENTENCES_PER_BATCH = 64


@dataclass(frozen=True)
class WordFeatures:
    """One row per position of each sentence: the start marker, the words and the end marker."""

    contextual: Tensor
    """The last layer's states, summed over a word's tokens."""
    embedded: Tensor
    """The input embeddings, summed likewise."""
    inverse_length: Tensor
    """1 / word length in characters. NaN for a start or end marker."""
    sizes: np.ndarray
    """Words in each sentence."""

    @property
    def starts(self) -> np.ndarray:
        return compute_offsets(self.sizes + 2)

    @property
    def columns(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.contextual, self.embedded, self.inverse_length

    def select(self, sentences: np.ndarray) -> "WordFeatures":
        """Return the features of the sentences with the indices `sentences`."""
        rows = concatenate_ranges(self.starts[sentences], self.sizes[sentences] + 2)
        index = torch.as_tensor(rows, device=self.embedded.device)
        contextual, embedded, inverse_length = (
            column.index_select(0, index) for column in self.columns
        )
        return WordFeatures(contextual, embedded, inverse_length, self.sizes[sentences])


class FeatureSource:
    """Encodes each sentence of a text separately, and caches the features if they fit in memory."""

    def __init__(self, files: EncoderFiles, text: Text, device: torch.device) -> None:
        self.text = text.split_pairs(MAX_SENTENCE_WORDS)
        self._encoder = load_transformer(files, device=device.type)
        self._build_batch = self._encoder.tokenize(self.text)
        self._form_lengths = np.array([max(len(form), 1) for form in text.forms])
        self._cached: WordFeatures | None = None
        if len(self.text.tokens) <= MAX_CACHED_WORDS:
            self._cached = self._compute_features(np.arange(len(self.text)))
            del self._encoder

    def __call__(self, sentences: np.ndarray) -> WordFeatures:
        if self._cached is None:
            return self._compute_features(sentences)
        return self._cached.select(sentences)

    def count_bytes(self) -> float:
        """Return the memory of the cached features, or infinity if it keeps its encoder instead."""
        return sum(column.nbytes for column in self._cached.columns) if self._cached else np.inf

    def _compute_features(self, sentences: np.ndarray) -> WordFeatures:
        order = np.argsort(self.text.lengths[sentences], kind="stable")
        ends = range(SENTENCES_PER_BATCH, len(order), SENTENCES_PER_BATCH)
        batches = map(self._encode_batch, np.split(sentences[order], ends))
        contextual, embedded, inverse_length = map(torch.cat, zip(*batches, strict=True))
        sizes = self.text.lengths[sentences[order]]
        return WordFeatures(contextual, embedded, inverse_length, sizes).select(order.argsort())

    @torch.no_grad()
    def _encode_batch(self, sentences: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        encoder, batch = self._encoder, self._build_batch(sentences)
        sizes = self.text.lengths[sentences]
        tokens, starts = batch.tokens, compute_offsets(sizes + 2)
        word_rows = concatenate_ranges(starts + 1, sizes)
        row_of_token = np.repeat(starts + sizes + 1, tokens.example_sizes)
        row_of_token[tokens.example_starts] = starts
        word_tokens = concatenate_ranges(tokens.word_starts, tokens.word_sizes)
        row_of_token[word_tokens] = word_rows.repeat(tokens.word_sizes)
        inverse_length = np.full((sizes + 2).sum(), np.nan, dtype=np.float32)
        types = self.text.tokens[self.text.get_word_indices(sentences)]
        inverse_length[word_rows] = 1 / self._form_lengths[types]

        def sum_by_word(states: Tensor) -> Tensor:
            rows = torch.zeros(len(inverse_length), states.shape[1], device=encoder.device)
            index = torch.as_tensor(row_of_token, device=encoder.device)
            return rows.index_add_(0, index, states.float())

        states = encoder.run_layers(encoder.embed(batch, None, None), batch, 0, encoder.depth, None)
        embedded = sum_by_word(encoder.compute_input_embeddings(batch, None))
        return sum_by_word(states), embedded, torch.as_tensor(inverse_length, device=encoder.device)
