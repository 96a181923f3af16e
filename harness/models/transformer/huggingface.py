"""The generic encoder: any other architecture, through its padded Hugging Face forward pass."""

import copy
import inspect
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions

from harness.models.base import Batch
from harness.models.rng import TrainingRng
from harness.models.transformer.base import Transformer, TransformerBatch


class HuggingFaceEncoder(Transformer):
    """It can run only from its first layer, so layer 0 is the raw input embeddings."""

    def embed(self, batch: Batch, extra: Tensor | None, rng: TrainingRng | None) -> Tensor:
        return self.compute_input_embeddings(batch, extra)

    def run_layers(
        self, states: Tensor, batch: Batch, start: int, stop: int, rng: TrainingRng | None
    ) -> Tensor:
        assert isinstance(batch, TransformerBatch)
        if start != 0:
            raise NotImplementedError(f"start must be 0 for this architecture, got {start}")
        self.set_training_mode(rng, "layers")
        base, padding = self.stock.base_model, batch.padding
        inputs = {"inputs_embeds": padding.pad(states), "attention_mask": padding.mask.long()}
        accepts_token_types = "token_type_ids" in inspect.signature(base.forward).parameters
        if accepts_token_types and "token_type_ids" in self.tokenizer.model_input_names:
            inputs["token_type_ids"] = padding.pad(batch.type_ids)
        output = base(**inputs, output_hidden_states=stop < self.depth)
        return padding.unpad(output.hidden_states[stop] if stop < self.depth else output[0])

    def compute_sentence_outputs(
        self, states: Tensor, batch: Batch, rng: TrainingRng | None
    ) -> Tensor:
        assert isinstance(batch, TransformerBatch)
        if self.is_causal:
            return super().compute_sentence_outputs(states, batch, rng)
        return self._apply_head(batch.padding.pad(states), batch.padding.mask, rng)

    def classify(self, pooled: Tensor, rng: TrainingRng | None) -> Tensor:
        if self.is_causal:
            return self.stock.score(pooled)
        return self._apply_head(pooled[:, None], pooled.new_ones(len(pooled), 1), rng)

    def _apply_head(self, states: Tensor, mask: Tensor, rng: TrainingRng | None) -> Tensor:
        """Run the architecture's head on `states`, in a shallow copy that skips the layers."""
        self.set_training_mode(rng, "head")
        base = self.stock.base_model
        has_pooler = getattr(base, "pooler", None) is not None
        output = BaseModelOutputWithPoolingAndCrossAttentions(last_hidden_state=states)
        bypass = copy.copy(base.encoder if has_pooler else base)
        bypass.forward = lambda *_, **__: output
        if has_pooler:
            bypass = _copy_with_submodule(base, "encoder", bypass)
        classifier = _copy_with_submodule(self.stock, self.stock.base_model_prefix, bypass)
        ids = torch.zeros_like(mask, dtype=torch.long)
        return classifier(
            input_ids=ids, attention_mask=mask.long(), output_hidden_states=False
        ).logits


def _copy_with_submodule(module: Any, name: str, submodule: Any) -> Any:
    """Return a shallow copy of `module` that shares all its weights, with `name` replaced."""
    clone = copy.copy(module)
    clone._modules = {**module._modules, name: submodule}
    return clone
