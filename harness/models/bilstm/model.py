"""The word and character BiLSTM of Plank et al. (2016), which Klerke & Plank use."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from harness.data.text import Text, compute_offsets, concatenate_ranges
from harness.data.vectors import WordVectors
from harness.models.base import Batch, Batcher, Encoder, TokenMap, build_linear_head
from harness.models.bilstm.vocabulary import UNKNOWN, Vocabulary
from harness.models.lstm import BiLstmLayer, Layout
from harness.models.rng import TrainingRng

LSTM_CALL_OVERHEAD = 400
"""The overhead of one call of the character LSTM, in padded characters."""


@dataclass(frozen=True)
class BiLstmBatch(Batch):
    rows: Tensor
    """The distinct embedding rows that the batch reads, starting with the unknown word's."""
    row_indices: Tensor
    drop_probability: Tensor
    spellings: list[tuple[Tensor, Layout]]
    """The characters of the batch's distinct words, in groups of similar length."""
    spelling_indices: Tensor
    in_second_sentence: Tensor | None
    layout: Layout


class BiLstm(Encoder):
    """A pair is read as one sequence, with a learned vector added to its second sentence."""

    is_pretrained = False
    pads_input = True

    def __init__(
        self,
        train: Text,
        vectors: WordVectors | None,
        output_count: int | None,
        generator: torch.Generator,
        *,
        depth: int,
        hidden_size: int,
        char_width: int,
        update_vectors: bool,
        word_dropout: float,
        noise_sd: float,
    ) -> None:
        super().__init__()
        self._word_dropout, self._noise_sd = word_dropout, noise_sd
        self.width, self.depth = 2 * hidden_size, depth
        self.vocabulary = Vocabulary(train, vectors)
        self.words = nn.Embedding.from_pretrained(
            torch.from_numpy(self.vocabulary.build_initial_vectors()),
            freeze=not update_vectors,
            sparse=True,
        )
        self.characters = nn.Embedding(self.vocabulary.character_count, char_width)
        nn.init.normal_(self.characters.weight, std=0.5, generator=generator)
        self.speller = BiLstmLayer(char_width, char_width, generator)
        input_width = self.words.embedding_dim + 2 * char_width
        self.layers = nn.ModuleList(
            BiLstmLayer(self.width if index else input_width, hidden_size, generator)
            for index in range(self.depth)
        )
        if output_count:
            self.classifier = build_linear_head(self.width, output_count, generator)
            self.second_sentence = nn.Parameter(0.2 * torch.randn(input_width, generator=generator))

    def tokenize(self, text: Text, *, known_words_only: bool = False) -> Batcher:
        rows, counts = self.vocabulary.look_up(text)
        if known_words_only:
            rows = np.where(counts > 0, rows, UNKNOWN)
        dropout = self._word_dropout
        drop_probability = (dropout / (dropout + np.maximum(counts, 1))).astype(np.float32)
        characters, sizes = self.vocabulary.encode_characters(text)
        starts = compute_offsets(sizes)
        device = self.device
        tensor = partial(torch.as_tensor, device=device)

        part = np.repeat(np.arange(len(text.lengths)) % text.parts, text.lengths).astype(np.float32)

        def build_batch(examples: np.ndarray) -> BiLstmBatch:
            words, lengths = text.get_word_indices(examples), text.example_lengths[examples]
            types = text.tokens[words]
            # Each distinct word is encoded once, and the words are sorted by length.
            sort_keys = sizes[types] * len(sizes) + types
            keys, spelling_indices = np.unique(sort_keys, return_inverse=True)
            distinct = keys % len(sizes)
            spellings = [
                (
                    tensor(characters[concatenate_ranges(starts[bucket], sizes[bucket])]),
                    Layout.from_lengths(sizes[bucket], device),
                )
                for bucket in np.split(distinct, _find_bucket_ends(sizes[distinct]))
            ]
            # Distinct rows give a gradient without duplicates, so its sum is deterministic.
            word_rows = np.append(rows[types], UNKNOWN)
            distinct_rows, row_indices = np.unique(word_rows, return_inverse=True)
            return BiLstmBatch(
                examples=examples,
                words=tensor(words),
                tokens=TokenMap(np.arange(len(words)), np.ones_like(words), lengths),
                rows=tensor(distinct_rows),
                row_indices=tensor(row_indices[:-1]),
                drop_probability=tensor(drop_probability[types]),
                spellings=spellings,
                spelling_indices=tensor(spelling_indices),
                in_second_sentence=tensor(part[words, None]) if text.parts > 1 else None,
                layout=Layout.from_lengths(lengths, device),
            )

        return build_batch

    def add_input_weights(self, width: int, generator: torch.Generator) -> None:
        layer = self.layers[0]
        assert isinstance(layer, BiLstmLayer)
        layer.add_input_columns(width, generator)

    def embed(self, batch: Batch, extra: Tensor | None, rng: TrainingRng | None) -> Tensor:
        assert isinstance(batch, BiLstmBatch)
        row_indices = batch.row_indices
        if rng:
            is_dropped = rng.sample_uniform("words", len(row_indices)) < batch.drop_probability
            row_indices = row_indices.masked_fill(is_dropped, 0)
        vectors = self.words(batch.rows).index_select(0, row_indices)
        buckets = [
            self.speller.compute_final_states(self.characters(characters), layout)
            for characters, layout in batch.spellings
        ]
        char_states = torch.cat(buckets).index_select(0, batch.spelling_indices)
        inputs = torch.cat([vectors, char_states], dim=1)
        if batch.in_second_sentence is not None:
            inputs = inputs + batch.in_second_sentence * self.second_sentence
        inputs = self._add_noise("inputs", inputs, rng)
        if extra is None:
            return inputs
        return torch.cat([inputs, self._add_noise("extra inputs", extra, rng)], dim=1)

    def run_layers(
        self, states: Tensor, batch: Batch, start: int, stop: int, rng: TrainingRng | None
    ) -> Tensor:
        assert isinstance(batch, BiLstmBatch)
        for index in range(start, stop):
            states = self.layers[index](states, batch.layout)
        return states

    def word_states(self, states: Tensor, batch: Batch, rng: TrainingRng | None) -> Tensor:
        return self._add_noise("states", states, rng)

    def pool(self, states: Tensor, batch: Batch, rng: TrainingRng | None) -> Tensor:
        sizes = torch.as_tensor(batch.tokens.example_sizes, device=self.device)
        sums = states.new_zeros(len(sizes), self.width, dtype=torch.float32)
        return sums.index_add(0, torch.repeat_interleave(sizes), states.float()) / sizes[:, None]

    def classify(self, pooled: Tensor, rng: TrainingRng | None) -> Tensor:
        return self.classifier(self._add_noise("states", pooled, rng))

    def replace_sequence_lengths(self, batch: Batch, lengths: np.ndarray) -> Batch:
        assert isinstance(batch, BiLstmBatch)
        tokens = replace(batch.tokens, example_sizes=lengths)
        return replace(batch, tokens=tokens, layout=Layout.from_lengths(lengths, self.device))

    def _add_noise(self, name: str, values: Tensor, rng: TrainingRng | None) -> Tensor:
        return rng.add_gaussian_noise(name, values, self._noise_sd) if rng else values


def _find_bucket_ends(sizes: np.ndarray) -> list[int]:
    """Return split points that bucket ascending `sizes`, each saving over `LSTM_CALL_OVERHEAD`."""
    saved_padding = np.arange(1, len(sizes) + 1) * (sizes[-1] - sizes)
    end = int(saved_padding.argmax()) + 1
    if saved_padding[end - 1] <= LSTM_CALL_OVERHEAD:
        return []
    later_ends = [end + offset for offset in _find_bucket_ends(sizes[end:])]
    return [*_find_bucket_ends(sizes[:end]), end, *later_ends]
