"""The fast path for GPT-2 and the Llama family: their own layers, on packed rows."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from harness.data.text import compute_segment_positions
from harness.models.base import Batch
from harness.models.rng import TrainingRng
from harness.models.transformer.base import Transformer, TransformerBatch
from harness.models.transformer.padding import Packing


class PackedDecoder(Transformer):
    """Short examples share a row, and a token attends to the earlier tokens of its own example.

    The states after the last layer include the final normalization, as in transformers.
    """

    layout = Packing

    @abstractmethod
    def _get_layers(self) -> tuple[nn.ModuleList, Callable[[Tensor], Tensor]]:
        """Return the layers and the final normalization."""

    def _compute_layer_arguments(self, packed: Tensor, batch: TransformerBatch) -> dict[str, Any]:
        """Return the layers' keyword arguments for the `packed` states, other than the mask."""
        return {}

    def run_layers(
        self, states: Tensor, batch: Batch, start: int, stop: int, rng: TrainingRng | None
    ) -> Tensor:
        assert isinstance(batch, TransformerBatch)
        layers, normalize = self._get_layers()
        packed, mask = batch.padding.pad(states), batch.padding.mask.tril()[:, None]
        arguments = self._compute_layer_arguments(packed, batch)
        for index in range(start, stop):
            # One stream per layer, so that reading an inner layer's states shifts no dropout mask.
            self.set_training_mode(rng, f"layer {index}")
            packed = layers[index](packed, attention_mask=mask, **arguments)
        states = batch.padding.unpad(packed)
        return normalize(states) if stop == self.depth else states

    def classify(self, pooled: Tensor, rng: TrainingRng | None) -> Tensor:
        return self.stock.score(pooled)


class Gpt2Decoder(PackedDecoder):
    """Learned position embeddings are added to the input."""

    def __init__(self, stock: Any, tokenizer: Any, max_tokens: int, is_causal: bool) -> None:
        super().__init__(stock, tokenizer, max_tokens, is_causal)
        if stock.config.activation_function == "gelu_new":
            for layer in stock.base_model.h:  # the same function, in one operation and not eight
                layer.mlp.act = nn.GELU(approximate="tanh")

    def _get_layers(self) -> tuple[nn.ModuleList, Callable[[Tensor], Tensor]]:
        return self.stock.base_model.h, self.stock.base_model.ln_f

    def embed(self, batch: Batch, extra: Tensor | None, rng: TrainingRng | None) -> Tensor:
        self.set_training_mode(rng, "embeddings")
        positions = self.get_position_embeddings(batch.tokens.example_sizes)
        return self.stock.base_model.drop(self.compute_input_embeddings(batch, extra) + positions)

    def get_position_embeddings(self, lengths: np.ndarray) -> Tensor:
        table = self.stock.base_model.wpe
        # A scanpath can be longer than the table.
        positions = np.minimum(compute_segment_positions(lengths), table.num_embeddings - 1)
        return table(torch.as_tensor(positions, device=self.device))


class LlamaDecoder(PackedDecoder):
    """Each layer applies rotary position embeddings, so reordered states get new positions."""

    def _get_layers(self) -> tuple[nn.ModuleList, Callable[[Tensor], Tensor]]:
        return self.stock.base_model.layers, self.stock.base_model.norm

    def _compute_layer_arguments(self, packed: Tensor, batch: TransformerBatch) -> dict[str, Any]:
        positions = compute_segment_positions(batch.tokens.example_sizes)
        position_ids = batch.padding.pad(torch.as_tensor(positions, device=self.device))
        return {"position_embeddings": self.stock.base_model.rotary_emb(packed, position_ids)}

    def embed(self, batch: Batch, extra: Tensor | None, rng: TrainingRng | None) -> Tensor:
        return self.compute_input_embeddings(batch, extra)
