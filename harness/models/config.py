"""Encoder settings and the registry of encoder families. Only `build` imports torch."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from harness.config import Settings, setting
from harness.data.encoder_files import LLAMA_ARCHITECTURES
from harness.data.requests import EncoderRequest, InputRequest, VectorsRequest

if TYPE_CHECKING:
    from torch import Generator

    from harness.data.text import Text
    from harness.models.base import Encoder

Precision = Literal["float32", "bfloat16"]
Pooling = Literal["default", "attention"]
BERT_RATES = {"stsb": 4e-5, "mrpc": 3e-5, "pos": 5e-5, "chunk": 5e-5}
ROBERTA_RATES = {"mnli": 1e-5, "sst2": 1e-5, "mrpc": 3e-5, "rte": 3e-5, "pos": 5e-5, "chunk": 5e-5}
"""Learning rates by task, 2e-5 if not listed. Those for GLUE are from Deng et al."""
LORA_RATE = 5e-4
"""Hu et al. use 4e-4 to 5e-4 for RoBERTa-base on GLUE."""


def detect_cpu_precision() -> Precision:
    """Return bfloat16 if the CPU supports it natively, else float32, which is then faster."""
    features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    return "bfloat16" if features.get("AVX512BF16") else "float32"


@dataclass(frozen=True)
class EncoderInfo:
    """The encoder's dimensions and capabilities, for planning and cost estimates."""

    depth: int
    width: int
    macs_per_word: float
    """Approximate multiply-accumulate operations per word in one forward pass."""
    dense_weights: float
    """The weights that each step updates."""
    runs_from_any_layer: bool = True
    has_positions: bool = False
    pooling: Pooling = "default"
    frozen_weights: float = 0
    """Pretrained weights that an adapter leaves untrained. They are not in `dense_weights`."""


@dataclass(frozen=True)
class EncoderSettings(Settings, ABC):
    """The settings of one encoder family. Callers use this interface and never test the type."""

    is_pretrained: ClassVar[bool]
    """Whether it is fine-tuned: on a GPU if there is one, and in the output's default precision."""
    fingerprint_defaults: ClassVar[Mapping[str, Any]] = {"pooling": "default"}

    pooling: Pooling = field(default="default", kw_only=True)
    """How a sentence task pools its states: the encoder's own way, or by attention over words."""

    @classmethod
    def get_defaults(cls, cell: Mapping[str, Any]) -> dict[str, Any]:
        return {"pooling": "attention"} if cell.get("method") == "attention" else {}

    @classmethod
    @abstractmethod
    def matches(cls, name: str) -> bool:
        """Return whether `name`, a value of the `encoder` axis, belongs to this family."""

    @classmethod
    def get_training_defaults(cls, cell: Mapping[str, Any]) -> dict[str, Any]:
        """Return the overrides of the `TrainingSettings` defaults for `cell`, by axis."""
        return {}

    @abstractmethod
    def get_input_requests(self) -> dict[str, InputRequest]:
        """Return the data to prepare for `get_info` and `build`, by role."""

    @property
    def title(self) -> str:
        """The value of the `encoder` axis."""
        return self.name

    @abstractmethod
    def get_info(self, inputs: Mapping[str, Any]) -> EncoderInfo:
        """Return the encoder's dimensions, given the prepared `inputs` by role."""

    @abstractmethod
    def build(
        self,
        train: Text,
        inputs: Mapping[str, Any],
        output_count: int | None,
        generator: Generator,
        device: str = "cpu",
    ) -> Encoder:
        """Build the encoder on `device`. `output_count` sizes the sentence head, if any."""


@dataclass(frozen=True)
class BiLstmSettings(EncoderSettings):
    name: ClassVar[str] = "bilstm"
    version: ClassVar[int] = 1
    is_pretrained: ClassVar[bool] = False

    layers: int = setting(1, ge=1, le=16)
    hidden: int = setting(150, ge=1, le=4096)
    """Units in each direction of a word layer."""
    char_width: int = setting(64, ge=1, le=1024)
    """The width of a character's embedding, and of each direction of the character LSTM."""
    vectors: str = "glove/glove.6B.50d.txt"
    """A text file of word vectors, relative to the data directory, or `none` for zeros."""
    update_vectors: bool = True
    word_dropout: float = setting(0.25, ge=0, le=1000)
    """A word becomes unknown with probability `word_dropout / (word_dropout + training count)`."""
    noise: float = setting(0.2, ge=0, le=10)
    """The SD of Gaussian noise on the input and before each softmax."""

    @classmethod
    def get_defaults(cls, cell: Mapping[str, Any]) -> dict[str, Any]:
        sizes = {"layers": 3, "hidden": 100} if cell["task"] == "chunk" else {}
        return super().get_defaults(cell) | sizes

    @classmethod
    def matches(cls, name: str) -> bool:
        return name == cls.name

    def get_input_requests(self) -> dict[str, InputRequest]:
        return {} if self.vectors.lower() == "none" else {"vectors": VectorsRequest(self.vectors)}

    def get_info(self, inputs: Mapping[str, Any]) -> EncoderInfo:
        vectors = inputs["vectors"].values.shape[1] if "vectors" in inputs else 32
        columns = vectors + 2 * self.char_width + self.hidden * (3 * self.layers - 2)
        word_macs, char_macs = 8 * self.hidden * columns, 16 * self.char_width**2
        # Repeated words are encoded once, which leaves about three characters per word.
        macs_per_word = word_macs + 3 * char_macs
        return EncoderInfo(
            self.layers, 2 * self.hidden, macs_per_word, word_macs + char_macs, pooling=self.pooling
        )

    def build(
        self,
        train: Text,
        inputs: Mapping[str, Any],
        output_count: int | None,
        generator: Generator,
        device: str = "cpu",
    ) -> Encoder:
        from harness.models.bilstm.model import BiLstm

        return BiLstm(
            train,
            inputs.get("vectors"),
            output_count,
            generator,
            depth=self.layers,
            hidden_size=self.hidden,
            char_width=self.char_width,
            update_vectors=self.update_vectors,
            word_dropout=self.word_dropout,
            noise_sd=self.noise,
        ).to(device)


@dataclass(frozen=True)
class TransformerSettings(EncoderSettings):
    name: ClassVar[str] = "transformer"
    version: ClassVar[int] = 4
    is_pretrained: ClassVar[bool] = True
    fingerprint_defaults: ClassVar[Mapping[str, Any]] = {"adapter": "none"}

    encoder: str = "google-bert/bert-base-cased"
    """A Hugging Face model name or a directory."""
    max_tokens: int = setting(128, ge=8, le=8192)
    """The truncation length in sentence tasks. Tagging uses the model's maximum length."""
    adapter: Literal["none", "lora"] = "none"
    """`lora` freezes the pretrained weights, and trains low-rank updates and the head."""
    lora_rank: int = setting(8, ge=1, le=1024)
    lora_alpha: float = setting(16.0, gt=0, le=1e6)
    """An update is scaled by `lora_alpha / lora_rank`."""
    lora_dropout: float = setting(0.0, ge=0, lt=1)
    lora_targets: Literal["all", "query_value"] = "all"
    """The linear maps to adapt: all those in the layers, or attention's query and value."""

    def get_axes(self) -> dict[str, Any]:
        axes = super().get_axes()
        if self.adapter == "lora":
            return axes
        return {axis: value for axis, value in axes.items() if not axis.startswith("lora_")}

    @property
    def title(self) -> str:
        return self.encoder

    @classmethod
    def matches(cls, name: str) -> bool:
        return True

    @classmethod
    def get_training_defaults(cls, cell: Mapping[str, Any]) -> dict[str, Any]:
        rates = ROBERTA_RATES if "roberta" in cell["encoder"].lower() else BERT_RATES
        has_adapter = cell.get("adapter") == "lora"
        return {
            "learning_rate": LORA_RATE if has_adapter else rates.get(cell["task"], 2e-5),
            "epochs": 20 if cell["k"] == "full" else 10,
            "min_epoch_steps": 1,
            "patience": "none",
            "clip": 1.0,
            "precision": detect_cpu_precision(),
        }

    def get_input_requests(self) -> dict[str, InputRequest]:
        return {"weights": EncoderRequest(self.encoder)}

    def get_info(self, inputs: Mapping[str, Any]) -> EncoderInfo:
        files, tokens_per_word = inputs["weights"], 1.4
        matrices = files.layer_matrices
        layers = files.depth * sum(map(math.prod, matrices.values()))
        trained, frozen = layers + files.config.get("vocab_size", 30_000) * files.width, 0
        if self.adapter == "lora":
            roles = matrices if self.lora_targets == "all" else ("query", "value")
            adapters = files.depth * self.lora_rank * sum(sum(matrices[role]) for role in roles)
            layers, trained, frozen = layers + adapters, adapters, trained
        return EncoderInfo(
            files.depth,
            files.width,
            tokens_per_word * layers,
            trained,
            files.has_fast_path,
            has_positions=files.config["model_type"] not in LLAMA_ARCHITECTURES,
            pooling=self.pooling,
            frozen_weights=frozen,
        )

    def build(
        self,
        train: Text,
        inputs: Mapping[str, Any],
        output_count: int | None,
        generator: Generator,
        device: str = "cpu",
    ) -> Encoder:
        from harness.models.transformer.loading import load_transformer
        from harness.models.transformer.lora import Lora

        lora = None
        if self.adapter == "lora":
            lora = Lora(self.lora_rank, self.lora_alpha, self.lora_dropout, self.lora_targets)
        max_tokens = self.max_tokens if output_count else None
        seed = generator.initial_seed()
        return load_transformer(inputs["weights"], output_count, max_tokens, seed, device, lora)


ENCODERS: tuple[type[EncoderSettings], ...] = (BiLstmSettings, TransformerSettings)
"""The encoder families. A name belongs to the first that matches it."""
DEFAULT_ENCODER = BiLstmSettings.name
DEFAULT_PRETRAINED_ENCODER = TransformerSettings.encoder


def get_encoder_family(name: str) -> type[EncoderSettings]:
    """Return the settings class for `name`, a value of the `encoder` axis."""
    return next(family for family in ENCODERS if family.matches(name))
