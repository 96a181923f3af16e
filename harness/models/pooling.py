"""Attention pooling of a sentence's words, after Rei & Søgaard (2018) and Barrett et al. (2018)."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from harness.models.base import Batch, Encoder, build_linear_head

EVIDENCE_WIDTH = 100
"""The width of the hidden layer that scores a word, as in Barrett et al."""
MIN_WEIGHT = 1e-12
"""Added to each weight, so that the sum of an example's weights is never zero."""


class AttentionPooling(nn.Module):
    """A mean of word states, weighted by the sigmoid of each word's score.

    Barrett et al. divide unbounded scores by their sum, which can be zero. The sigmoid is the
    `soft` activation of their code.
    """

    def __init__(self, encoder: Encoder, generator: torch.Generator) -> None:
        super().__init__()
        # GPT-2's states are large enough to saturate the tanh. An LSTM's are small, and normalized
        # they would saturate it too, within a few steps at its learning rate.
        layer_norm = nn.LayerNorm(encoder.width, elementwise_affine=False)
        self.normalize = layer_norm if encoder.is_pretrained else nn.Identity()
        self.evidence = build_linear_head(encoder.width, EVIDENCE_WIDTH, generator)
        self.scorer = build_linear_head(EVIDENCE_WIDTH, 1, generator)

    def compute_weights(self, words: Tensor) -> Tensor:
        """Return the unnormalized weights [words], from 0 to 1, of the states [words, width]."""
        return self.scorer(self.evidence(self.normalize(words)).tanh())[:, 0].float().sigmoid()

    def forward(self, words: Tensor, batch: Batch) -> Tensor:
        """Pool the word states of `batch`, from [words, width] to [examples, width]."""
        tokens, tensor = batch.tokens, partial(torch.as_tensor, device=words.device)
        # A word that the tokenizer truncated or deleted has no state of its own.
        weights = self.compute_weights(words) * tensor(tokens.word_sizes > 0) + MIN_WEIGHT
        examples = tensor(np.searchsorted(tokens.example_starts, tokens.word_starts, "right") - 1)
        weighted = torch.cat([words.float() * weights[:, None], weights[:, None]], dim=1)
        sums = weighted.new_zeros(len(batch.examples), weighted.shape[1])
        sums = sums.index_add(0, examples, weighted)
        return sums[:, :-1] / sums[:, -1:]
