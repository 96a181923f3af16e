"""The fast path for BERT and RoBERTa: linear layers run unpadded, and only attention is padded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from harness.data.text import compute_segment_positions
from harness.models.base import Batch
from harness.models.linear import linear
from harness.models.rng import TrainingRng, apply_keep_mask
from harness.models.transformer.attention import PackedAttention
from harness.models.transformer.base import Transformer, TransformerBatch
from harness.models.transformer.padding import Packing

LinearWeights = tuple[Tensor, Tensor]
"""The weight and the bias of a linear layer."""


class UnpaddedTransformer(Transformer):
    layout = Packing
    _weight_cache: dict[tuple[int, torch.dtype, bool], list[LinearWeights]] | None = None

    @contextmanager
    def cache_weights(self) -> Iterator[None]:
        self._weight_cache = {}
        try:
            yield
        finally:
            self._weight_cache = None

    def embed(self, batch: Batch, extra: Tensor | None, rng: TrainingRng | None) -> Tensor:
        assert isinstance(batch, TransformerBatch)
        self.set_training_mode(rng, "embeddings")
        has_types = self.stock.config.type_vocab_size > 1
        type_ids = batch.type_ids if has_types else torch.zeros_like(batch.type_ids)
        return self.stock.base_model.embeddings(
            inputs_embeds=self.compute_input_embeddings(batch, extra)[None],
            token_type_ids=type_ids[None],
            position_ids=self._compute_position_ids(batch.tokens.example_sizes)[None],
        )[0]

    def run_layers(
        self, states: Tensor, batch: Batch, start: int, stop: int, rng: TrainingRng | None
    ) -> Tensor:
        return self._run_layers(states, batch, range(start, stop), rng, pools_last_layer=False)

    def predict_sentences(self, embedded: Tensor, batch: Batch) -> Tensor:
        """Run the last layer's feed-forward block only on start tokens, which the head reads."""
        pooled = self._run_layers(embedded, batch, range(self.depth), None, pools_last_layer=True)
        return self.classify(pooled, None)

    def classify(self, pooled: Tensor, rng: TrainingRng | None) -> Tensor:
        self.set_training_mode(rng, "head")
        if self.stock.config.model_type == "bert":
            pooled = self.stock.bert.pooler(pooled[:, None])
            return self.stock.classifier(self.stock.dropout(pooled))
        return self.stock.classifier(pooled[:, None])

    def get_position_embeddings(self, lengths: np.ndarray) -> Tensor:
        table = self.stock.base_model.embeddings.position_embeddings
        return table(self._compute_position_ids(lengths))

    def _compute_position_ids(self, lengths: np.ndarray) -> Tensor:
        config = self.stock.config
        first_position = 0 if config.model_type == "bert" else config.pad_token_id + 1
        positions = compute_segment_positions(lengths) + first_position
        ids = np.minimum(positions, config.max_position_embeddings - 1)
        return torch.as_tensor(ids, device=self.device)

    def _run_layers(
        self,
        states: Tensor,
        batch: Batch,
        layers: range,
        rng: TrainingRng | None,
        *,
        pools_last_layer: bool,
    ) -> Tensor:
        assert isinstance(batch, TransformerBatch)
        config, device_type, dtype = self.stock.config, states.device.type, torch.float32
        if torch.is_autocast_enabled(device_type):
            dtype = torch.get_autocast_dtype(device_type)
        attend = PackedAttention(
            batch.padding,
            config.num_attention_heads,
            layers,
            dtype,
            config.attention_probs_dropout_prob,
            rng,
        )
        probability = config.hidden_dropout_prob

        def add_update(residual: Tensor, update: Tensor, keep_mask: Tensor | None) -> Tensor:
            if keep_mask is not None:
                update = apply_keep_mask(update, keep_mask, probability)
            return residual + update

        for index in layers:
            layer = self.stock.base_model.encoder.layer[index]
            project, output, expand, contract = self._prepare_products(index, dtype, rng)
            # One draw per layer. CUDA's values depend on a draw's size, and the masks must not
            # depend on where a method splits the layers.
            masks: Sequence[Tensor | None] = (None, None)
            if rng and probability:
                masks = rng.sample_keep_mask("layers", (2, *states.shape), probability).unbind()
            attended = attend(project(states), index)
            if pools_last_layer and index == layers[-1]:
                attended, states = self.pool(attended, batch, None), self.pool(states, batch, None)
            states = layer.attention.output.LayerNorm(
                add_update(states, output(attended), masks[0])
            )
            hidden = layer.intermediate.intermediate_act_fn(expand(states))
            states = layer.output.LayerNorm(add_update(states, contract(hidden), masks[1]))
        return states

    def _prepare_products(
        self, index: int, dtype: torch.dtype, rng: TrainingRng | None
    ) -> list[Callable[[Tensor], Tensor]]:
        """Return the four linear maps of the layer at `index`, and seed any adapters' dropout."""
        products = _list_products(self.stock.base_model.encoder.layer[index])
        if all(type(module) is nn.Linear for module in chain(*products)):
            merged = self._get_layer_weights(index, dtype)
            return [partial(linear, weight=weight, bias=bias) for weight, bias in merged]
        self.set_training_mode(rng, f"adapters {index}")
        return [partial(_apply_modules, modules) for modules in products]

    def _get_layer_weights(self, index: int, dtype: torch.dtype) -> list[LinearWeights]:
        cache = {} if self._weight_cache is None else self._weight_cache
        key = (index, dtype, torch.is_grad_enabled())
        if key not in cache:
            cache[key] = _merge_layer_weights(self.stock.base_model.encoder.layer[index], dtype)
        return cache[key]


def _list_products(layer: Any) -> list[list[nn.Module]]:
    """Return the modules of `layer`'s four products. Query, key and value are the first."""
    attention = layer.attention
    return [
        [attention.self.query, attention.self.key, attention.self.value],
        [attention.output.dense],
        [layer.intermediate.dense],
        [layer.output.dense],
    ]


def _apply_modules(modules: list[nn.Module], rows: Tensor) -> Tensor:
    """Return the concatenated outputs of `modules` for `rows`."""
    outputs = [module(rows) for module in modules]
    return torch.cat(outputs, dim=1) if len(outputs) > 1 else outputs[0]


def _merge_layer_weights(layer: Any, dtype: torch.dtype) -> list[LinearWeights]:
    """Return the weights of `layer`'s four products in `dtype`.

    The parameters stay those of the Hugging Face model, so that it is exported unchanged.
    """
    groups = [
        [getattr(module, name) for module in modules]
        for modules in _list_products(layer)
        for name in ("weight", "bias")
    ]
    if dtype == torch.float32:
        merged = [torch.cat(group) if len(group) > 1 else group[0] for group in groups]
    else:  # one cast for the layer, where autocast would make one for each tensor
        flat = torch.cat([weights.flatten() for weights in chain(*groups)]).to(dtype)
        chunks = flat.split([len(group) * group[0].numel() for group in groups])
        merged = [
            chunk.view(-1, *group[0].shape[1:]) for chunk, group in zip(chunks, groups, strict=True)
        ]
    return list(zip(merged[::2], merged[1::2], strict=True))
