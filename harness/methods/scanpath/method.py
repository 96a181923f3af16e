"""Scanpath supervision (Deng et al. 2024): the task is also solved from states in gaze order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

from harness.data.requests import EncoderRequest, InputRequest
from harness.data.tasks.task import TaskKind
from harness.gaze.readers import resolve_reader_draw
from harness.gaze.requests import ALL_READERS, PathsRequest
from harness.methods.scanpath.config import ScanpathSettings
from harness.models.config import EncoderInfo, get_encoder_family
from harness.scanpath.config import GeneratorRequest
from harness.training.method import Method, Setup, Treatment

ROTATED_GENERATOR_COUNT = 3
_FIELDS_BY_SIGNAL: dict[str, tuple[str, ...]] = {
    "random": (),
    "linear": (),
    "surface": ("corpus", "trim_start", "readers"),
    "untrained": ("generator_encoder", "generator_layers", "generator_width", "generator_cues"),
}
"""For each `signal` that needs no trained generator, the path settings that have an effect."""


@dataclass(frozen=True)
class Scanpath(ScanpathSettings, Method):
    name: ClassVar[str] = "scanpath"
    version: ClassVar[int] = 6
    tuned: ClassVar[str] = "lambda"
    comparison_method: ClassVar[str] = "eda"
    fingerprint_defaults: ClassVar[Mapping[str, Any]] = {"readers": ALL_READERS}

    @classmethod
    def get_defaults(cls, cell: Mapping[str, Any]) -> dict[str, Any]:
        is_pretrained = get_encoder_family(cell["encoder"]).is_pretrained
        return {"generator_encoder": cell["encoder"]} if is_pretrained else {}

    def get_input_requests(self) -> dict[str, InputRequest]:
        paths = PathsRequest(self.corpus, self.trim_start, self.readers)
        encoder = self.generator_encoder
        if self.signal in ("random", "linear", "surface"):
            return {"paths": paths} if self.signal == "surface" else {}
        requests: dict[str, InputRequest] = {"generator_weights": EncoderRequest(encoder)}
        if self.signal != "untrained":
            seed = 0 if self.generator_seed == "rotate" else self.generator_seed
            requests["generator"] = GeneratorRequest(paths, encoder, self.generator_settings, seed)
        return requests

    def canonicalize(self, encoder: EncoderInfo) -> Self:
        method = self
        if self.resolve_layer(encoder.depth) == encoder.depth:
            method = replace(self, placement="last", position_embeddings=False)
        if self.signal not in _FIELDS_BY_SIGNAL:
            return method
        kept = ("signal", "lambda_", "placement", "position_embeddings")
        settings = {name: getattr(method, name) for name in kept + _FIELDS_BY_SIGNAL[self.signal]}
        return type(self)(**{"corpus": "", **settings})

    def resolve_for_seed(self, seed_index: int) -> Self:
        rotates = self.generator_seed == "rotate" and self.signal not in _FIELDS_BY_SIGNAL
        generator_seed = seed_index % ROTATED_GENERATOR_COUNT
        method = resolve_reader_draw(self, generator_seed)
        return _replace_generator_seed(method, generator_seed) if rotates else method

    def get_skip_reason(self, kind: TaskKind, encoder: EncoderInfo) -> str | None:
        layer = self.resolve_layer(encoder.depth)
        if layer > encoder.depth:
            return "placement is past the last layer"
        if layer < encoder.depth and not encoder.runs_from_any_layer:
            return "placement before the last layer needs BERT, RoBERTa, GPT-2, Llama or the BiLSTM"
        if layer < encoder.depth and self.position_embeddings and not encoder.has_positions:
            return "the encoder has no position embeddings"
        if layer < encoder.depth and kind != "tagging" and encoder.pooling == "attention":
            return "placement before the last layer needs `pooling: default`"
        return None

    def estimate_relative_cost(
        self, train_words: float, encoder: EncoderInfo, inputs: Mapping[str, Any]
    ) -> float:
        remaining = 1 - self.resolve_layer(encoder.depth) / encoder.depth
        branch = remaining or 12 * encoder.width**2 / encoder.macs_per_word
        if "generator_weights" not in inputs:
            return 1 + branch
        layers = self.generator_layers * 14 * self.generator_width**2
        inputs_width = inputs["generator_weights"].width
        generator = layers + 8 * inputs_width * self.generator_width + 30 * self.generator_width**2
        training_factor = 2.5 if self.generator == "tuned" else 0.5
        return 1 + branch + training_factor * generator / encoder.macs_per_word

    def attach(self, setup: Setup) -> Treatment:
        from harness.methods.scanpath.branch import ScanpathBranch

        return ScanpathBranch(self, setup)


@cache
def _replace_generator_seed(method: Any, seed: int) -> Any:
    """Set `generator_seed`. Cached, so that runs share settings and their fingerprint."""
    return replace(method, generator_seed=seed)
