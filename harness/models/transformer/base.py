"""The base class of the pretrained transformers, both encoders and decoders."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.data.text import Text, compute_offsets, concatenate_ranges
from harness.models.base import Batch, Batcher, Encoder, TokenMap
from harness.models.cache import BoundedCache
from harness.models.rng import TrainingRng, dropout
from harness.models.transformer.lora import Lora
from harness.models.transformer.padding import Padding
from harness.models.transformer.subwords import Subwords

WORD_DROPOUT = 0.1
"""The dropout probability before a word-level head, as in BERT's token classifier."""
BERT_EMBEDDING_SD = 0.04
"""The scale of BERT-base's embeddings, for which methods size their inputs. GPT-2's is larger."""
_subwords_cache = BoundedCache[Subwords](2**27, Subwords.count_bytes)
"""A worker's runs share their test set, and those of one seed share all their splits."""


@dataclass(frozen=True)
class TransformerBatch(Batch):
    ids: Tensor
    """Distinct token ids, so that the gradient has no duplicates and its sum is deterministic."""
    id_indices: Tensor
    type_ids: Tensor
    padding: Padding
    last_tokens: np.ndarray
    """Each example's last token that is not the padding token, which a decoder pools."""


class Transformer(Encoder):
    """Wraps a Hugging Face sequence classifier, `stock`, so that it can be exported unchanged.

    If `is_causal`, it is a decoder: the last token represents a word or an example, not the first.
    """

    is_pretrained = True
    pads_input = False
    layout: ClassVar[type[Padding]] = Padding
    lora: Lora | None = None
    """The settings of the adapters in `stock`, if it has any."""

    def __init__(self, stock: Any, tokenizer: Any, max_tokens: int, is_causal: bool) -> None:
        super().__init__()
        self.is_causal = is_causal
        self.stock: Any = stock
        self.tokenizer, self.max_tokens = tokenizer, max_tokens
        self.width, self.depth = stock.config.hidden_size, stock.config.num_hidden_layers

    def tokenize(self, text: Text, *, known_words_only: bool = False) -> Batcher:
        subwords = _subwords_cache.get_or_compute(
            (text.checksum, self.tokenizer, self.max_tokens),
            lambda: Subwords.from_text(text, self.tokenizer, self.max_tokens, self.is_causal),
        )
        device = self.device
        tensor = partial(torch.as_tensor, device=device)
        layout, is_causal = self.layout, self.is_causal  # the batcher must not keep `self` alive
        pad_id = self.tokenizer.pad_token_id

        def build_batch(examples: np.ndarray) -> TransformerBatch:
            words, tokens = text.get_word_indices(examples), subwords.get_token_indices(examples)
            ids, id_indices = np.unique(subwords.ids[tokens], return_inverse=True)
            sizes = subwords.sizes[examples]
            starts = compute_offsets(sizes)
            # A word with no token has offset 0, so a head reads its example's start token.
            word_starts = np.repeat(starts, text.example_lengths[examples])
            # A decoder pads with its separator, which ends a pair whose second sentence is empty.
            rows = np.arange(len(tokens)) * (subwords.ids[tokens] != pad_id)
            return TransformerBatch(
                examples=examples,
                words=tensor(words),
                tokens=TokenMap(
                    word_starts + subwords.word_offsets[words],
                    subwords.word_sizes[words],
                    sizes,
                    starts + subwords.separator_offsets[examples],
                    is_causal,
                ),
                ids=tensor(ids),
                id_indices=tensor(id_indices),
                type_ids=tensor(subwords.type_ids[tokens]),
                padding=layout.from_lengths(sizes, device),
                last_tokens=np.maximum(np.maximum.reduceat(rows, starts), starts),
            )

        return build_batch

    def add_input_weights(self, width: int, generator: torch.Generator) -> None:
        table = self.stock.get_input_embeddings()
        self.extra_projection = nn.Linear(
            width, table.embedding_dim, bias=False, device=self.device
        )
        nn.init.zeros_(self.extra_projection.weight)  # initially equal to the pretrained model
        # So that an input grows at the same rate relative to the embeddings as it does in BERT.
        self._extra_gain = table.weight.std().item() / BERT_EMBEDDING_SD if self.is_causal else 1.0

    def compute_input_embeddings(self, batch: Batch, extra: Tensor | None) -> Tensor:
        """Return each token's embedding, plus the projection of its word's `extra` input."""
        assert isinstance(batch, TransformerBatch)
        table = self.stock.get_input_embeddings()
        if type(table) is nn.Embedding:  # a sparse gradient saves filling a whole table with zeros
            # No batch has padding tokens, and `padding_idx` would synchronize a GPU with the host.
            vectors = functional.embedding(batch.ids, table.weight, sparse=True)
        else:
            vectors = table(batch.ids)
        vectors = vectors.index_select(0, batch.id_indices)
        if extra is None:
            return vectors
        tokens, tensor = batch.tokens, partial(torch.as_tensor, device=self.device)
        word_of_token = tensor(np.repeat(np.arange(len(extra)), tokens.word_sizes))
        added = self.extra_projection(extra).float().index_select(0, word_of_token)
        token_indices = tensor(concatenate_ranges(tokens.word_starts, tokens.word_sizes))
        return vectors.index_add(0, token_indices, added, alpha=self._extra_gain)

    def build_word_head(self, output_width: int, generator: torch.Generator) -> nn.Linear:
        head = super().build_word_head(output_width, generator)
        if self.is_causal:  # GPT-2's states have norms over 100, so random logits would be huge
            nn.init.zeros_(head.weight)
        return head

    def word_states(self, states: Tensor, batch: Batch, rng: TrainingRng | None) -> Tensor:
        rows = torch.as_tensor(batch.tokens.word_rows, device=self.device)
        return dropout(rng, "states", states.index_select(0, rows), WORD_DROPOUT)

    def pool(self, states: Tensor, batch: Batch, rng: TrainingRng | None) -> Tensor:
        assert isinstance(batch, TransformerBatch)
        if self.is_causal:
            return states.index_select(0, torch.as_tensor(batch.last_tokens, device=self.device))
        return states.index_select(0, batch.padding.first_tokens)

    def replace_sequence_lengths(self, batch: Batch, lengths: np.ndarray) -> Batch:
        assert isinstance(batch, TransformerBatch)
        tokens = replace(batch.tokens, example_sizes=lengths)
        padding = self.layout.from_lengths(lengths, self.device)
        return replace(batch, tokens=tokens, padding=padding, last_tokens=lengths.cumsum() - 1)

    def set_training_mode(self, rng: TrainingRng | None, name: str) -> None:
        """Set train or eval mode and seed torch. Call it before any `stock` module with dropout."""
        if self.stock.training != bool(rng):
            self.stock.train(bool(rng))
        if rng:
            rng.seed_torch(name)
