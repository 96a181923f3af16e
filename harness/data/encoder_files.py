"""A pretrained encoder's files and configuration."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.errors import InputError

FILE_PATTERNS = ["*.json", "*.txt", "*.model", "model.safetensors", "model-*.safetensors"]
LLAMA_ARCHITECTURES = {"llama", "mistral", "qwen2", "qwen3"}
FAST_ARCHITECTURES = {"bert", "roberta", "xlm-roberta", "camembert", "gpt2", *LLAMA_ARCHITECTURES}
DECODER_ARCHITECTURES = {"gpt2", "gpt_neo", "gpt_neox", "opt", *LLAMA_ARCHITECTURES}
"""Any other decoder is recognized by the `architectures` in its configuration."""


@dataclass(frozen=True, eq=False)
class EncoderFiles:
    directory: Path
    config: dict[str, Any]
    checksum: str
    """The Hub's revision, or a hash of a directory's files."""

    @property
    def paths(self) -> set[Path]:
        return list_encoder_files(self.directory)

    def _get_dimension(self, *names: str) -> int:
        return next((self.config[name] for name in names if name in self.config), 0)

    @property
    def depth(self) -> int:
        return self._get_dimension("num_hidden_layers", "n_layers", "num_layers", "n_layer")

    @property
    def width(self) -> int:
        return self._get_dimension("hidden_size", "dim", "d_model", "emb_dim", "n_embd")

    @property
    def is_decoder(self) -> bool:
        """Whether it is a causal language model, whose tokens attend only to earlier ones."""
        classes = self.config.get("architectures") or []
        is_listed = self.config["model_type"] in DECODER_ARCHITECTURES
        return is_listed or any(name.endswith("ForCausalLM") for name in classes)

    @property
    def layer_matrices(self) -> dict[str, tuple[int, int]]:
        """The input and output widths of a layer's linear maps, or an estimate, by role."""
        width = self.width
        inner = self._get_dimension("intermediate_size") or 4 * width
        heads = self._get_dimension("num_attention_heads") or 1
        key_width = width * (self._get_dimension("num_key_value_heads") or heads) // heads
        outputs = {"query": width, "key": key_width, "value": key_width, "output": width}
        outputs["up"] = inner
        if self.config["model_type"] in LLAMA_ARCHITECTURES:
            outputs["gate"] = inner
        return {role: (width, size) for role, size in outputs.items()} | {"down": (inner, width)}

    @cached_property
    def tokenizer_config(self) -> dict[str, Any]:
        path = self.directory / "tokenizer_config.json"
        try:
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}
        except (OSError, TypeError, ValueError):
            raise InputError(f"{path} is not a JSON object. Save the tokenizer again.") from None

    @property
    def max_tokens(self) -> int:
        """The length of the longest input."""
        # RoBERTa keeps two positions for padding, and some tokenizers state no limit.
        positions = self._get_dimension("max_position_embeddings", "n_positions") or 512
        stated = self.tokenizer_config.get("model_max_length") or positions
        return int(min(stated, positions - positions % 8))

    @property
    def has_fast_path(self) -> bool:
        absolute = self.config.get("position_embedding_type", "absolute") == "absolute"
        has_window = self.config.get("sliding_window") and self.config.get("use_sliding_window", 1)
        return self.config["model_type"] in FAST_ARCHITECTURES and absolute and not has_window


def list_encoder_files(directory: Path) -> set[Path]:
    return {path for pattern in FILE_PATTERNS for path in directory.glob(pattern)}
