"""Low-rank adaptation (Hu et al. 2022), through peft, which only these functions import."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from torch import nn
from transformers.pytorch_utils import Conv1D

from harness.errors import InputError

QUERY_VALUE_NAMES = {
    *("query", "query_proj", "q_proj", "q_lin", "q"),
    *("value", "value_proj", "v_proj", "v_lin", "v"),
    *("c_attn", "query_key_value", "in_proj", "Wqkv", "qkv_proj"),  # these include the key
}


@dataclass(frozen=True)
class Lora:
    """The values of the axes `lora_rank`, `lora_alpha`, `lora_dropout` and `lora_targets`."""

    rank: int
    alpha: float
    dropout: float
    targets: str

    def build_config(self, hf_model: Any, **options: Any) -> Any:
        """Return the `peft.LoraConfig` for `hf_model`, with the further `options`.

        Raises InputError if `hf_model` has no layer that `targets` selects.
        """
        from peft import LoraConfig

        layers = {
            f"{hf_model.base_model_prefix}.{name}": module
            for name, module in hf_model.base_model.named_modules()
            if isinstance(module, nn.Linear | Conv1D) and "pooler" not in name
            if self.targets == "all" or name.rpartition(".")[2] in QUERY_VALUE_NAMES
        }
        if not layers:
            raise InputError(
                f"lora_targets={self.targets} selects no layer of the architecture "
                f"{hf_model.config.model_type}. Use lora_targets=all."
            )
        return LoraConfig(
            r=self.rank,
            lora_alpha=self.alpha,  # type: ignore[arg-type]
            lora_dropout=self.dropout,
            target_modules=list(layers),
            fan_in_fan_out=any(isinstance(module, Conv1D) for module in layers.values()),
            **options,
        )

    def inject(self, hf_model: Any, trained_names: Collection[str]) -> None:
        """Add adapters to `hf_model`, and freeze its parameters other than `trained_names`.

        The adapters are drawn from torch's CPU generator, and initially change no output.
        """
        from peft import inject_adapter_in_model

        inject_adapter_in_model(self.build_config(hf_model), hf_model)
        hf_model.train(hf_model.training)  # new modules start in training mode
        for name in trained_names:
            hf_model.get_parameter(name).requires_grad_()


def omit_frozen_weights(module: nn.Module) -> None:
    """Make `module.state_dict` omit frozen parameters, and `load_state_dict` not require them."""
    module.register_state_dict_post_hook(_remove_frozen_weights)
    module.register_load_state_dict_post_hook(_accept_missing_frozen_weights)


def _list_frozen_names(module: nn.Module) -> tuple[str, ...]:
    parameters = module.named_parameters(remove_duplicate=False)
    return tuple(name for name, weights in parameters if not weights.requires_grad)


def _remove_frozen_weights(module: nn.Module, state: dict[str, Any], prefix: str, _: Any) -> None:
    for name in _list_frozen_names(module):
        del state[prefix + name]


def _accept_missing_frozen_weights(module: nn.Module, keys: Any) -> None:
    frozen = _list_frozen_names(module)  # the keys also have the prefix of `module` in its parent
    keys.missing_keys[:] = [key for key in keys.missing_keys if not key.endswith(frozen)]
