"""A naive reference tagger: shuffled batches, packed sequences and dense Adam.

It has the sizes, vectors, noise and batch size of the harness's tagger, and the same gaze methods.
"""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence, unpack_sequence

from benchmarks.speed.our_runs import Data, create_view_cache, get_method_class, open_data
from harness.data.text import Text
from harness.gaze.bins import BIN_COUNT
from harness.gaze.paths import sample_histogram_paths
from harness.gaze.requests import PathsRequest
from harness.models.bilstm.vocabulary import Vocabulary
from harness.models.config import BiLstmSettings

BATCH_SIZE, NOISE_SD = 32, 0.2
Batch = tuple[list[Tensor], list[Tensor], list[Tensor], Tensor | None]


class PlainTagger(nn.Module):
    def __init__(self, data: Data, task: str, method: str, corpus: str, device: str) -> None:
        super().__init__()
        directory, self._device = open_data(data), device
        sizes, self.task = (
            BiLstmSettings(**BiLstmSettings.get_defaults({"task": task})),
            directory.get_task(task),
        )
        train = self.task.train
        self._vocabulary = Vocabulary(train.text, directory.get_vectors(sizes.vectors, task))
        vectors = torch.from_numpy(self._vocabulary.build_initial_vectors())
        self.words = nn.Embedding.from_pretrained(vectors, freeze=False)
        self.characters = nn.Embedding(self._vocabulary.character_count, sizes.char_width)
        self.speller = nn.LSTM(sizes.char_width, sizes.char_width, bidirectional=True)
        first, width = vectors.shape[1] + 2 * sizes.char_width, 2 * sizes.hidden

        self._lexicon = self._gaze = self._jumps = None
        if method == "scanpath":
            self._jumps = create_view_cache(data).get_paths(PathsRequest(corpus)).histogram
            self._rng, self.path_gru = np.random.default_rng(0), nn.GRU(width, width)
        if method in ("lexicon", "auxiliary"):
            settings = get_method_class(method)(corpus=corpus)
            view = create_view_cache(data).get_view(settings.get_input_requests()["gaze"])
        if method == "lexicon":
            self._lexicon, first = view, first + BIN_COUNT * settings.lexicon_width
            self.slots = nn.Parameter(0.1 * torch.randn(BIN_COUNT + 1, settings.lexicon_width))
        if method == "auxiliary":  # as many gaze words per step as task words
            from harness.gaze.views import normalize_rows

            size = round(BATCH_SIZE * train.text.lengths.mean() / view.text.lengths.mean())
            self._gaze = cycle(self.iterate_batches(view.text, normalize_rows(view.counts), size))
            self.gaze_head = nn.Linear(width, BIN_COUNT)
        self.layers = nn.ModuleList(
            nn.LSTM(width if index else first, sizes.hidden, bidirectional=True)
            for index in range(sizes.layers)
        )
        self.head = nn.Linear(width, len(self.task.label_names))
        self.optimizer = torch.optim.Adam(self.to(device).parameters())

    def iterate_batches(
        self, text: Text, labels: np.ndarray, size: int = BATCH_SIZE
    ) -> Iterator[Batch]:
        lengths = text.lengths.tolist()
        rows = torch.tensor(self._vocabulary.look_up(text)[0][text.tokens]).split(lengths)
        gold = torch.tensor(labels).split(lengths)
        characters, sizes = self._vocabulary.encode_characters(text)
        spellings = torch.tensor(characters).split(sizes.tolist())
        bins = torch.tensor(self._lexicon.look_up(text)) if self._lexicon else None
        order = np.random.default_rng(0).permutation(len(text))
        for batch in np.array_split(order, max(1, len(text) // size)):
            words = text.get_word_indices(batch)
            spelled = [spellings[token] for token in text.tokens[words]]
            present = None if bins is None else bins[words]
            yield [rows[n] for n in batch], spelled, [gold[n] for n in batch], present

    def step(self, batch: Batch) -> None:
        loss = self.loss(batch, self.head, len(self.layers))
        if self._gaze:
            loss = loss + self.loss(next(self._gaze), self.gaze_head, 1)
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), 5)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def loss(self, batch: Batch, head: nn.Linear, depth: int) -> Tensor:
        rows, spellings, labels, bins = batch
        characters = self._pack_sequences(spellings)
        _, (last, _) = self.speller(characters._replace(data=self.characters(characters.data)))
        parts = [self.words(torch.cat(rows).to(self._device)), *last]
        if bins is not None:
            absent, present = self.slots[0], self.slots[1:]
            parts.append(
                (absent + bins.to(self._device)[..., None] * (present - absent)).flatten(1)
            )
        inputs = torch.cat(parts, dim=1)
        states = self._pack_sequences(
            _add_noise(inputs).split([len(sequence) for sequence in rows])
        )
        for layer in self.layers[:depth]:
            states = layer(states)[0]
        loss = nn.functional.cross_entropy(
            head(_add_noise(states.data)), self._pack_sequences(labels).data
        )
        return loss if self._jumps is None else loss + self._compute_path_loss(states, labels)

    def _compute_path_loss(self, states: PackedSequence, labels: list[Tensor]) -> Tensor:
        sampled = sample_histogram_paths(
            self._jumps, np.array([len(sequence) for sequence in labels]), self._rng
        )
        paths = [torch.tensor(path or [1]) - 1 for path in sampled.to_lists()]
        sentences = unpack_sequence(states)
        visited, gold = (
            self._pack_sequences([rows[path] for rows, path in zip(column, paths, strict=True)])
            for column in (sentences, labels)
        )
        first = torch.stack([sentence.mean(dim=0) for sentence in sentences])
        visited = visited._replace(data=nn.functional.dropout(visited.data, 0.1))
        read, _ = self.path_gru(visited, first[None])
        return nn.functional.cross_entropy(self.head(read.data), gold.data)

    def _pack_sequences(self, sequences: list[Tensor]) -> PackedSequence:
        return pack_sequence(sequences, enforce_sorted=False).to(self._device)


def _add_noise(values: Tensor) -> Tensor:
    return values + NOISE_SD * torch.randn_like(values)
