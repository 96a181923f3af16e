"""The abstract `Encoder` interface, and the batch types that it reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from harness.data.text import Text, compute_offsets
from harness.models.rng import TrainingRng


@dataclass(frozen=True)
class TokenMap:
    """Offsets of a batch's words among its tokens, which are the rows of the hidden states."""

    word_starts: np.ndarray
    word_sizes: np.ndarray
    """Token count per word. Zero if the tokenizer deleted or truncated the word."""
    example_sizes: np.ndarray
    """Token count per example, including its start token."""
    separators: np.ndarray | None = None
    """Index of the token after each example's first sentence, if the encoder has one."""
    is_causal: bool = False
    """Whether a token sees only earlier ones, so that only a word's last token has seen it all."""

    @property
    def word_rows(self) -> np.ndarray:
        """Index of the token that represents each word: its last if `is_causal`, else its first."""
        if self.is_causal:
            return self.word_starts + np.maximum(self.word_sizes - 1, 0)
        return self.word_starts

    @property
    def example_starts(self) -> np.ndarray:
        return compute_offsets(self.example_sizes)


@dataclass(frozen=True)
class Batch:
    """A batch of examples from one text. Each encoder's subclass adds its input tensors."""

    examples: np.ndarray
    words: Tensor
    """Indices of the batch's words in the text, concatenated over examples."""
    tokens: TokenMap


Batcher = Callable[[np.ndarray], Batch]
"""Builds the batch for an array of example indices in one text."""


class Encoder(nn.Module, ABC):
    """An encoder over unpadded tokens. `rng` is the RNG in training and None in evaluation."""

    width: int
    depth: int
    is_pretrained: bool
    """For `Method.attach`, which receives the model but not its `EncoderSettings`."""
    pads_input: bool
    """If True, training batches are bucketed by length."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def cache_weights(self) -> AbstractContextManager[None]:
        """Return a context whose passes share derived weights. No parameter may change in it."""
        return nullcontext()

    @abstractmethod
    def tokenize(self, text: Text, *, known_words_only: bool = False) -> Batcher:
        """Return a batcher for `text`.

        With `known_words_only`, words outside the task's training text map to the unknown word.
        """

    @abstractmethod
    def add_input_weights(self, width: int, generator: torch.Generator) -> None:
        """Add weights for `width` extra inputs per word, leaving existing weights unchanged."""

    @abstractmethod
    def embed(self, batch: Batch, extra: Tensor | None, rng: TrainingRng | None) -> Tensor:
        """Return the input of layer 1, [tokens, input width]. `extra` has one row per word."""

    @abstractmethod
    def run_layers(
        self, states: Tensor, batch: Batch, start: int, stop: int, rng: TrainingRng | None
    ) -> Tensor:
        """Map the `states` after layer `start` to those after layer `stop`. Layer 0 is `embed`."""

    @abstractmethod
    def word_states(self, states: Tensor, batch: Batch, rng: TrainingRng | None) -> Tensor:
        """Return a word-level head's input from token `states`: [words, width]."""

    def build_word_head(self, output_width: int, generator: torch.Generator) -> nn.Linear:
        """Return a new linear head for `word_states`, on the CPU, with weights from `generator`."""
        return build_linear_head(self.width, output_width, generator)

    @abstractmethod
    def pool(self, states: Tensor, batch: Batch, rng: TrainingRng | None) -> Tensor:
        """Return a sentence-level head's input from token `states`: [examples, width]."""

    @abstractmethod
    def classify(self, pooled: Tensor, rng: TrainingRng | None) -> Tensor:
        """Apply the sentence head to `pooled`, [examples, width]."""

    def compute_sentence_outputs(
        self, states: Tensor, batch: Batch, rng: TrainingRng | None
    ) -> Tensor:
        """Return the sentence head's outputs from the last layer's `states`."""
        return self.classify(self.pool(states, batch, rng), rng)

    def predict_sentences(self, embedded: Tensor, batch: Batch) -> Tensor:
        """Return the sentence head's outputs from the result of `embed`, in evaluation mode."""
        states = self.run_layers(embedded, batch, 0, self.depth, None)
        return self.compute_sentence_outputs(states, batch, None)

    @abstractmethod
    def replace_sequence_lengths(self, batch: Batch, lengths: np.ndarray) -> Batch:
        """Return `batch` with the layout that `run_layers` and `pool` need for new `lengths`."""

    def get_position_embeddings(self, lengths: np.ndarray) -> Tensor:
        """Return the position embedding of each token in sequences of the given `lengths`."""
        raise NotImplementedError(f"{type(self).__name__} has no position embeddings")


def build_linear_head(input_width: int, output_width: int, generator: torch.Generator) -> nn.Linear:
    """Return a linear layer with Xavier-uniform weights from `generator` and a zero bias."""
    head = nn.Linear(input_width, output_width)
    nn.init.xavier_uniform_(head.weight, generator=generator)
    nn.init.zeros_(head.bias)
    return head
