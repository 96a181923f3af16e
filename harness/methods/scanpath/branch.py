"""The scanpath method's training-only branch, which solves the task from reordered states."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from harness.analysis.scanpath_metrics import compute_scanpath_metrics
from harness.data.text import Text, compute_offsets, concatenate_ranges
from harness.gaze.paths import Paths, concatenate_paths, shuffle_within_segments
from harness.methods.scanpath.config import ScanpathSettings
from harness.methods.scanpath.path_sources import build_path_source
from harness.models.base import Batch
from harness.models.gru import run_gru
from harness.models.rng import TrainingRng, dropout
from harness.scanpath.punctuation import DisplayedWords
from harness.training.method import Setup, TaskPass, Treatment
from harness.training.rng import RngStreams

GRU_DROPOUT = 0.1


@dataclass(frozen=True)
class Route:
    """The tokens that a batch's paths visit, example after example."""

    rows: np.ndarray
    fixations: np.ndarray
    """For each visited token, the index of its fixation, or -1."""
    tagged_words: np.ndarray
    """For each visited token, the index of the word that it represents, or -1."""
    lengths: np.ndarray


def build_route(paths: Paths, batch: Batch, text: Text, *, from_start: bool) -> Route:
    """Convert word-level `paths` over `text` to the token rows of `batch`.

    A fixation visits every token of its word, and a pair is joined at the separator. The start
    token comes first if `from_start`, and is the only token of an empty path.
    """
    tokens, sizes = batch.tokens, text.lengths[text.get_sentence_indices(batch.examples)]
    word = compute_offsets(sizes)[paths.path_indices] + paths.positions - 1
    rows = concatenate_ranges(tokens.word_starts[word], tokens.word_sizes[word])
    fixation = np.repeat(np.arange(len(word)), tokens.word_sizes[word])
    tagged = np.where(rows == tokens.word_rows[word[fixation]], word[fixation], -1)
    # Visits are sorted by slot: within an example, start 0, first half 1, separator 2,
    # second half 3.
    example, half = np.divmod(paths.path_indices[fixation], text.parts)
    examples = np.arange(len(batch.examples))
    added = []
    if text.parts > 1 and tokens.separators is not None:
        added.append((4 * examples + 2, tokens.separators))
    if from_start or not added:
        starting = examples if from_start else np.setdiff1d(examples, example)
        added.append((4 * starting, tokens.example_starts[starting]))
    added_slots, added_rows = map(np.concatenate, zip(*added, strict=True))
    slots = np.concatenate([4 * example + 2 * half + 1, added_slots])
    missing = np.full(len(added_rows), -1)
    order = np.argsort(slots, kind="stable")
    columns = ((rows, added_rows), (fixation, missing), (tagged, missing))
    rows, fixation, tagged = (np.concatenate(column)[order] for column in columns)
    return Route(rows, fixation, tagged, np.bincount(slots // 4))


class ScanpathBranch(Treatment):
    is_stateless = True

    def __init__(self, method: ScanpathSettings, setup: Setup) -> None:
        super().__init__(setup.train)
        self._method, self._model, self._encoder = method, setup.model, setup.model.encoder
        self._layer = method.resolve_layer(self._encoder.depth)
        self._has_gru = self._layer == self._encoder.depth
        self.layers = [self._layer]
        self._tensor = partial(torch.as_tensor, device=self._encoder.device)
        if self._has_gru:
            width = self._encoder.width
            self._gru = nn.GRU(width, width, device="meta").to_empty(device="cpu")
            for weights in self._gru.parameters():
                nn.init.uniform_(weights, -(width**-0.5), width**-0.5, generator=setup.generator)
            setup.model.additions["path_gru"] = self._gru.to(self._encoder.device)
        self._displayed = DisplayedWords.from_tokens(setup.train.text)
        self._sample_paths = build_path_source(method, setup, self._displayed.text)
        self._trained = setup.inputs.get("generator")

    def loss_function(self, streams: RngStreams, steps: int) -> Callable[[TaskPass], Tensor]:
        rng = streams.numpy("paths")
        training_rng = TrainingRng((streams / "noise").seed, self._encoder.device)
        text = self.examples.text
        self._last_round: list[tuple[Paths, np.ndarray]] = []

        def compute_loss(task_pass: TaskPass) -> Tensor:
            batch = task_pass.batch
            sentences = text.get_sentence_indices(batch.examples)
            sampled = self._sample_paths(sentences, rng)
            self._last_round.append((sampled.paths, self._displayed.text.lengths[sentences]))
            paths, fixations = self._displayed.expand_paths(sampled.paths, sentences)
            soft_positions = sampled.soft_positions
            if soft_positions is not None:
                soft_positions = soft_positions.index_select(0, self._tensor(fixations))
            route = build_route(paths, batch, text, from_start=not self._has_gru)
            if self._method.signal == "random":
                route = self._shuffle_tokens(route, rng)
            outputs = self.compute_outputs(task_pass, route, soft_positions, training_rng)
            labels = task_pass.labels
            if self._model.kind == "tagging":
                labels = labels[self._tensor(route.tagged_words[route.tagged_words >= 0])]
            # In tagging there is a label for each fixation, and a longer path must not weigh more.
            weight = self._method.lambda_ * len(task_pass.labels) / max(len(labels), 1)
            return weight * self._model.compute_loss(outputs, labels)

        return compute_loss

    def compute_diagnostics(self) -> dict[str, float]:
        """Return the last round's path metrics, which show whether a tuned generator drifted."""
        if self._method.signal == "random":  # its tokens follow no path
            return {}
        paths, sizes = zip(*self._last_round, strict=True)
        path_lists = concatenate_paths(list(paths)).to_lists()
        metrics = compute_scanpath_metrics(path_lists, np.concatenate(sizes))
        if self._trained:
            metrics["generator_bits"] = self._trained.best_bits
            if self._method.signal == "gaze" and self._trained.path_similarity is not None:
                metrics["path_similarity"] = self._trained.path_similarity
        return metrics

    def compute_outputs(
        self,
        task_pass: TaskPass,
        route: Route,
        soft_positions: Tensor | None,
        training_rng: TrainingRng | None,
    ) -> Tensor:
        """Return the task head's outputs along `route`: per example, or per fixation in tagging."""
        encoder, states = self._encoder, task_pass.states[self._layer]
        visited = states.index_select(0, self._tensor(route.rows))
        if soft_positions is not None:
            # The value is that of a plain gather, and the gradient also reaches the position.
            factors = nn.functional.pad(soft_positions - soft_positions.detach(), (1, 0)) + 1
            visited = visited * factors.index_select(0, self._tensor(route.fixations + 1))[:, None]

        if self._has_gru:
            initial_state = encoder.pool(states, task_pass.batch, None)
            visited = dropout(training_rng, "path", visited, GRU_DROPOUT)
            visited = run_gru(self._gru, visited, route.lengths, initial_state)
            pooled = visited.index_select(0, self._tensor(route.lengths.cumsum() - 1))
        else:
            batch = encoder.replace_sequence_lengths(task_pass.batch, route.lengths)
            if self._method.position_embeddings:
                visited = visited + encoder.get_position_embeddings(route.lengths)
            visited = encoder.run_layers(visited, batch, self._layer, encoder.depth, training_rng)
            pooled = encoder.pool(visited, batch, None)
        if self._model.kind != "tagging":
            return encoder.classify(pooled, training_rng)
        return self._model.tagger(visited[self._tensor(np.flatnonzero(route.tagged_words >= 0))])

    def _shuffle_tokens(self, route: Route, rng: np.random.Generator) -> Route:
        """Shuffle the tokens within each example, keeping a leading start token first."""
        prefix_length = 0 if self._has_gru else 1
        prefixes = np.full_like(route.lengths, prefix_length)
        segment_lengths = np.stack([prefixes, route.lengths - prefixes], axis=1).ravel()
        order = shuffle_within_segments(segment_lengths, rng)
        return Route(
            route.rows[order], route.fixations[order], route.tagged_words[order], route.lengths
        )
