"""Eyettention (Deng et al. 2023): the probability of each jump, given the words and the path."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from harness.data.corpora.sentences import MAX_SENTENCE_WORDS
from harness.data.text import compute_offsets, compute_segment_positions
from harness.gaze.paths import JUMPS, Paths, get_valid_steps, roll_out_paths
from harness.models.lstm import BiLstmLayer, Layout, run_lstm
from harness.models.rng import TrainingRng, dropout
from harness.scanpath.config import GeneratorSettings
from harness.scanpath.features import WordFeatures

INPUT_DROPOUT, INNER_DROPOUT = 0.4, 0.2
FIRST_RESIDUAL_LAYER = 2
"""The 0-based index of the first layer with a residual connection."""
TEMPERATURE = 0.5
WINDOW_OFFSETS = np.arange(-1, 2)
CUE_OFFSETS = np.arange(-1, 5)
MAX_CUED_JUMP = 6


@dataclass(frozen=True)
class EncodedSentences:
    """The features of some sentences, and the word encoder's state at each position."""

    features: WordFeatures
    states: Tensor


class PositionInputs(NamedTuple):
    """The decoder's inputs that depend on the fixated position, but not on the path to it."""

    fixated: Tensor
    """[steps, embedding width]: the input of the fixation LSTM."""
    nearby: Tensor
    """[steps, 3 * state width]: the word encoder's states at the position and its neighbours."""
    attention_bias: Tensor
    """[steps, 3]: minus infinity for the start's left neighbour, which does not exist."""
    cues: Tensor
    """[steps, hidden width], or [steps, 0] without `generator_cues`."""


class Eyettention(nn.Module):
    length_mean_and_sd: Tensor
    max_learning_rate = 5e-5
    """The cap while a task tunes it: the highest default rate of a fine-tune. At a tagger's rate,
    its paths collapse to repeated fixations on one word.
    """

    def __init__(self, settings: GeneratorSettings, example: WordFeatures, seed: int) -> None:
        """`example` gives the features' widths, and the scale of the word lengths."""
        super().__init__()
        generator = torch.default_generator.manual_seed(seed)
        direction_width, depth = settings.generator_width // 2, settings.generator_layers
        width = 2 * direction_width
        context_width, embedding_width = example.contextual.shape[1], example.embedded.shape[1]
        self.word_layers = nn.ModuleList(
            BiLstmLayer(width if index else context_width, direction_width, generator)
            for index in range(depth)
        )
        self.positions = nn.Embedding(MAX_SENTENCE_WORDS + 2, embedding_width)
        self.norm = nn.LayerNorm(embedding_width)
        self.fixation_layers = nn.ModuleList(
            nn.LSTM(width if index else embedding_width, width) for index in range(depth)
        )
        self.query = nn.Linear(width, width + 1)
        widths = [2 * width + 1, 4 * width, 2 * width, 2 * width, 2 * width]
        self.decoder = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.output = nn.Linear(widths[-1], len(JUMPS))
        self.has_cues = settings.generator_cues
        if self.has_cues:
            self.last_jump = nn.Embedding(2 * MAX_CUED_JUMP + 1, widths[1])
            nn.init.zeros_(self.last_jump.weight)
            self.surroundings = nn.Linear(2 * len(CUE_OFFSETS) + 2, widths[1])
        lengths = example.inverse_length[~example.inverse_length.isnan()].cpu()
        scale = torch.stack([lengths.mean(), lengths.std(correction=0).clamp(min=0.01)])
        self.register_buffer("length_mean_and_sd", scale)
        self.to(example.embedded.device)

    def encode_words(
        self, features: WordFeatures, rng: TrainingRng | None = None
    ) -> EncodedSentences:
        """Run the word encoder over `features`, and append the standardized word length."""
        layout = Layout.from_lengths(features.sizes + 2, features.embedded.device)
        states = self._run_layer_stack(
            features.contextual, lambda index, rows: self.word_layers[index](rows, layout), rng
        )
        mean, sd = self.length_mean_and_sd
        length = ((features.inverse_length - mean) / sd).nan_to_num()
        return EncodedSentences(features, torch.cat([states, length[:, None]], dim=1))

    def forward(
        self,
        encoded: EncodedSentences,
        sentences: np.ndarray,
        paths: Paths,
        rng: TrainingRng | None = None,
    ) -> Tensor:
        """Return the logits of every step of `paths`, [steps, jumps], by teacher forcing.

        `sentences` has each path's sentence index in `encoded`.
        """
        origins, step_sentences = paths.get_step_origins(), sentences.repeat(paths.lengths + 1)
        layout = Layout.from_lengths(paths.lengths + 1, encoded.states.device)

        def run_layer(index: int, rows: Tensor) -> Tensor:
            lstm = self.fixation_layers[index]
            return run_lstm(lstm, rows, layout.row_indices[0], layout.cells[0])

        last_jumps = np.diff(origins, prepend=0) * (origins > 0)
        inputs = self._encode_positions(encoded, step_sentences, origins)
        return self._compute_logits(inputs, last_jumps, run_layer, rng)

    @torch.no_grad()
    def sample(self, encoded: EncodedSentences, sentences: np.ndarray, gumbel: Tensor) -> Paths:
        """Sample a path for each of `sentences`, with `gumbel` noise of [steps, paths, jumps]."""
        sizes = encoded.features.sizes[sentences]
        zero_state = gumbel.new_zeros(len(sizes), self.query.in_features)
        lstm_states = [(zero_state, zero_state)] * len(self.fixation_layers)
        previous = np.zeros_like(sizes)
        # Every position is encoded once, so that a step gathers its inputs in one operation.
        counts = encoded.features.sizes + 1
        columns = self._encode_positions(
            encoded, np.arange(len(counts)).repeat(counts), compute_segment_positions(counts)
        )
        table, widths = torch.cat(columns, dim=1), [column.shape[1] for column in columns]
        starts = compute_offsets(counts)[sentences]

        def run_layer(index: int, rows: Tensor) -> Tensor:
            weights = self.fixation_layers[index].parameters()
            lstm_states[index] = torch.lstm_cell(rows, lstm_states[index], *weights)
            return lstm_states[index][0]

        def sample_next_classes(positions: np.ndarray, step: int) -> np.ndarray:
            nonlocal previous
            rows = table.index_select(0, torch.as_tensor(starts + positions, device=table.device))
            inputs = PositionInputs(*rows.split(widths, dim=1))
            logits = self._compute_logits(inputs, positions - previous, run_layer, None)
            previous = positions
            scores = _mask_invalid(logits, positions, sizes) + gumbel[step]
            return scores.argmax(dim=1).cpu().numpy()

        return roll_out_paths(sample_next_classes, sizes)

    def compute_soft_positions(
        self, encoded: EncodedSentences, paths: Paths, gumbel: Tensor
    ) -> Tensor:
        """Return, for each fixation of `paths`, the cumulative Gumbel-softmax expected jump.

        Its gradient is that of the straight-through position. One pass over the finished paths
        gives it, which is much cheaper than keeping the graph of every sampling step.
        """
        tensor = partial(torch.as_tensor, device=gumbel.device)
        step, path = tensor(compute_segment_positions(paths.lengths)), tensor(paths.path_indices)
        steps_to_fixations = tensor(np.arange(len(paths.positions)) + paths.path_indices)
        logits = self(encoded, np.arange(len(paths)), paths)
        logits = _mask_invalid(
            logits, paths.get_step_origins(), encoded.features.sizes.repeat(paths.lengths + 1)
        ).index_select(0, steps_to_fixations)
        jumps = ((logits + gumbel[step, path]) / TEMPERATURE).softmax(dim=1) @ tensor(JUMPS).float()
        grid = jumps.new_zeros(gumbel.shape[:2]).index_put((step, path), jumps)
        return grid.cumsum(dim=0)[step, path]

    def _run_layer_stack(
        self, rows: Tensor, run_layer: Callable[[int, Tensor], Tensor], rng: TrainingRng | None
    ) -> Tensor:
        for index in range(len(self.word_layers)):
            probability = INNER_DROPOUT if index else INPUT_DROPOUT
            update = run_layer(index, dropout(rng, "generator", rows, probability))
            rows = rows + update if index >= FIRST_RESIDUAL_LAYER else update
        return rows

    def _encode_positions(
        self, encoded: EncodedSentences, sentences: np.ndarray, positions: np.ndarray
    ) -> PositionInputs:
        features, tensor = encoded.features, partial(torch.as_tensor, device=encoded.states.device)
        rows = features.starts[sentences] + positions
        fixated = features.embedded.index_select(0, tensor(rows))
        fixated = self.norm(fixated + self.positions(tensor(positions)))
        is_valid = positions[:, None] + WINDOW_OFFSETS >= 0
        window = rows[:, None] + WINDOW_OFFSETS * is_valid
        nearby = encoded.states.index_select(0, tensor(window.ravel())).view(len(rows), -1)
        bias = tensor(np.where(is_valid, 0, -np.inf).astype(np.float32))
        cues = self._embed_cues(encoded, sentences, positions) if self.has_cues else bias[:, :0]
        return PositionInputs(fixated, nearby, bias, cues)

    def _compute_logits(
        self,
        inputs: PositionInputs,
        last_jumps: np.ndarray,
        run_layer: Callable[[int, Tensor], Tensor],
        rng: TrainingRng | None,
    ) -> Tensor:
        state = self._run_layer_stack(inputs.fixated, run_layer, rng)
        nearby = inputs.nearby.unflatten(1, (len(WINDOW_OFFSETS), -1))
        query = self.query(state).unsqueeze(1)
        scores = torch.baddbmm(inputs.attention_bias.unsqueeze(1), query, nearby.mT)
        hidden = torch.cat([scores.softmax(dim=2).bmm(nearby).squeeze(1), state], dim=1)
        for index, linear in enumerate(self.decoder):
            hidden = linear(dropout(rng, "generator", hidden, INNER_DROPOUT))
            if index == 0 and self.has_cues:
                jumps = last_jumps.clip(-MAX_CUED_JUMP, MAX_CUED_JUMP) + MAX_CUED_JUMP
                jump_cues = self.last_jump(torch.as_tensor(jumps, device=hidden.device))
                hidden = hidden + inputs.cues + jump_cues
            hidden = hidden.relu()
        return self.output(hidden)

    def _embed_cues(
        self, encoded: EncodedSentences, sentences: np.ndarray, positions: np.ndarray
    ) -> Tensor:
        """Embed the nearby word lengths and the position in the sentence."""
        tensor = partial(torch.as_tensor, device=encoded.states.device)
        sizes, nearby = encoded.features.sizes[sentences, None], positions[:, None] + CUE_OFFSETS
        rows = encoded.features.starts[sentences, None] + nearby.clip(0, sizes + 1)
        lengths = encoded.states[:, -1].detach()[tensor(rows)]
        is_word = (nearby >= 1) & (nearby <= sizes)
        position_features = np.hstack(
            [is_word, positions[:, None] / sizes, np.log(sizes) / 3], dtype=np.float32
        )
        return self.surroundings(torch.cat([lengths, tensor(position_features)], dim=1))


def _mask_invalid(logits: Tensor, positions: np.ndarray, sizes: np.ndarray) -> Tensor:
    """Exclude the steps that no reader takes. A jump out of the sentence would cut a path short."""
    is_invalid = torch.as_tensor(~get_valid_steps(positions, sizes), device=logits.device)
    return logits.masked_fill(is_invalid, -torch.inf)
