"""The task model: an encoder, a task head, and the extension points for methods."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.data.tasks.task import TaskKind
from harness.data.text import Text
from harness.models.base import Batch, Batcher, Encoder
from harness.models.config import Pooling
from harness.models.pooling import AttentionPooling
from harness.models.rng import TrainingRng


class ExtraInput(nn.Module, ABC):
    """An extra input per word. `forward` maps rows of `features` to vectors of size `width`."""

    width: int

    @abstractmethod
    def features(self, text: Text) -> Tensor:
        """Return one row per running word of `text`, centered on the training text."""


@dataclass(frozen=True)
class TokenizedText:
    """A text with its batcher and extra input features, for one model."""

    text: Text
    build_batch: Batcher
    features: Tensor | None


class Model(nn.Module):
    def __init__(
        self,
        encoder: Encoder,
        kind: TaskKind,
        label_count: int,
        generator: torch.Generator,
        pooling: Pooling = "default",
    ) -> None:
        super().__init__()
        self.encoder, self.kind = encoder, kind
        if kind == "tagging":  # a sentence head comes with its encoder
            self.tagger = encoder.build_word_head(label_count, generator)
        self.attention: AttentionPooling | None = None
        """Replaces the encoder's own pooling in a sentence task."""
        if kind != "tagging" and pooling == "attention":
            self.attention = AttentionPooling(encoder, generator)
        self.additions = nn.ModuleDict()
        """A method's modules, which are trained and checkpointed with the model."""
        self.extra_input: ExtraInput | None = None

    def add_input(self, extra_input: ExtraInput, generator: torch.Generator) -> None:
        """Feed `extra_input` to the encoder, with new weights drawn from `generator`."""
        self.extra_input = extra_input.to(self.encoder.device)
        self.encoder.add_input_weights(extra_input.width, generator)

    def tokenize(self, text: Text, *, known_words_only: bool = False) -> TokenizedText:
        """Tokenize `text` as `Encoder.tokenize` does, and compute its extra input features."""
        features = None
        if self.extra_input is not None:
            features = self.extra_input.features(text).to(self.encoder.device)
        batcher = self.encoder.tokenize(text, known_words_only=known_words_only)
        return TokenizedText(text, batcher, features)

    def encode(
        self, tokenized: TokenizedText, batch: Batch, layers: Iterable[int], rng: TrainingRng | None
    ) -> dict[int, Tensor]:
        """Return the hidden states after the embeddings (key 0) and after each of `layers`."""
        extra = None
        if self.extra_input is not None and tokenized.features is not None:
            extra = self.extra_input(tokenized.features[batch.words])
        states, start = {0: self.encoder.embed(batch, extra, rng)}, 0
        for layer in sorted(set(layers) - {0}):
            states[layer] = self.encoder.run_layers(states[start], batch, start, layer, rng)
            start = layer
        return states

    def apply_head(self, states: Tensor, batch: Batch, rng: TrainingRng | None) -> Tensor:
        """Return the task's outputs from the last layer's `states`, one row per labeled item."""
        if self.kind == "tagging":
            return self.tagger(self.encoder.word_states(states, batch, rng)).float()
        if self.attention is not None:
            # The sentence head adds its own noise or dropout, so the word states get none.
            pooled = self.attention(self.encoder.word_states(states, batch, None), batch)
            return self.encoder.classify(pooled, rng).float()
        return self.encoder.compute_sentence_outputs(states, batch, rng).float()

    def forward(self, tokenized: TokenizedText, batch: Batch, rng: TrainingRng | None) -> Tensor:
        if self.kind != "tagging" and self.attention is None and rng is None:
            embedded = self.encode(tokenized, batch, [], None)[0]
            return self.encoder.predict_sentences(embedded, batch).float()
        depth = self.encoder.depth
        return self.apply_head(self.encode(tokenized, batch, [depth], rng)[depth], batch, rng)

    def compute_loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return the task loss, summed over the batch. The loop divides by the batch size."""
        if self.kind == "regression":
            return functional.mse_loss(outputs[:, 0].float(), labels, reduction="sum")
        return functional.cross_entropy(outputs.float(), labels, reduction="sum")

    def decode_predictions(self, outputs: Tensor) -> Tensor:
        """Return the predicted value or class index for each row of `outputs`."""
        return outputs[:, 0] if self.kind == "regression" else outputs.argmax(dim=1)
