"""Loading a pretrained encoder from its files."""

import copy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from harness.data.decoder_tokenizer import add_decoder_format
from harness.data.encoder_files import EncoderFiles
from harness.models.cache import BoundedCache
from harness.models.transformer.base import Transformer
from harness.models.transformer.decoder import Gpt2Decoder, LlamaDecoder
from harness.models.transformer.huggingface import HuggingFaceEncoder
from harness.models.transformer.lora import Lora, omit_frozen_weights
from harness.models.transformer.unpadded import UnpaddedTransformer

DEFAULT_HEAD_SD = 0.02
SAFE_LOAD_OPTIONS: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_tokenizer_cache = BoundedCache[Any](4, lambda tokenizer: 1)


@dataclass(frozen=True)
class _Template:
    """A model that the process keeps, and that each run copies."""

    hf_model: Any
    new_names: list[str]
    """The parameters that each run draws."""
    write_count: int
    """The result of `_count_writes` when the model was loaded."""


def load_transformer(
    files: EncoderFiles,
    output_count: int | None = None,
    max_tokens: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    lora: Lora | None = None,
) -> Transformer:
    """Load the model in `files`, with a new head of `output_count` units initialized from `seed`.

    The result is a copy, on `device`, of a model that the process keeps there, so it shares no
    modules or trainable weights with another. With `lora`, it has adapters, and its pretrained
    weights are frozen, shared and left out of its `state_dict`. Inputs are truncated to
    `max_tokens`, or to the model's maximum length if that is lower.

    Raises ValueError if the checkpoint lacks encoder weights, or is an unsupported decoder.
    """
    key = (files.directory, files.checksum, output_count or 2, device)
    template = _load_template(*key)
    if _count_writes(template.hf_model) != template.write_count:  # a plug-in changed frozen weights
        _load_template.cache_clear()
        template = _load_template(*key)
    hf_model = _copy_model(template, shares_weights=lora is not None)
    # The classifiers of transformers' decoders, and no others, have a `score` head.
    if hasattr(hf_model, "score") != files.is_decoder:
        raise ValueError(
            f"{files.directory} has the unsupported class {type(hf_model).__name__}. A decoder "
            "needs a `score` head, and its ...ForCausalLM class in config.json's `architectures`"
        )
    torch.default_generator.manual_seed(seed)
    # A decoder's head starts at zero, like those of `Transformer.build_word_head`.
    sd = 0 if files.is_decoder else getattr(hf_model.config, "initializer_range", DEFAULT_HEAD_SD)
    _initialize_parameters(hf_model, template.new_names, sd)
    if lora:
        lora.inject(hf_model, template.new_names)
    tokenizer = _load_tokenizer(files)
    if files.is_decoder:
        hf_model.config.pad_token_id = tokenizer.pad_token_id
        hf_model.config.use_cache = False
    # RoBERTa keeps two positions for padding, and some tokenizers state no limit.
    positions = getattr(hf_model.config, "max_position_embeddings", 512)
    limit = min(tokenizer.model_max_length, positions - positions % 8)
    encoder_class = _get_encoder_class(files)
    encoder = encoder_class(hf_model, tokenizer, min(max_tokens or limit, limit), files.is_decoder)
    if lora:
        encoder.lora = lora
        omit_frozen_weights(encoder)
    return encoder


def _get_encoder_class(files: EncoderFiles) -> type[Transformer]:
    if not files.has_fast_path:
        return HuggingFaceEncoder
    if not files.is_decoder:
        return UnpaddedTransformer
    return Gpt2Decoder if files.config["model_type"] == "gpt2" else LlamaDecoder


@lru_cache(maxsize=2)  # the task's encoder, and the one through which a generator reads words
def _load_template(directory: Path, checksum: str, output_count: int, device: str) -> _Template:
    """Return the sequence classifier in `directory`, on `device`."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    hf_model, loading_info = transformers.AutoModelForSequenceClassification.from_pretrained(
        directory,
        num_labels=output_count,
        dtype=torch.float32,  # the default is the checkpoint's own
        use_safetensors=True,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
        **SAFE_LOAD_OPTIONS,
    )
    mismatched = [name for name, *_ in loading_info["mismatched_keys"]]
    new_keys = [*loading_info["missing_keys"], *mismatched]
    prefix = f"{hf_model.base_model_prefix}."
    if untrained := [name for name in new_keys if name.startswith(prefix) and "pooler" not in name]:
        raise ValueError(f"{directory} has no weights for {min(untrained)}")
    # The head of a fine-tuned checkpoint is new too.
    names = [name for name, _ in hf_model.named_parameters()]
    new_names = [name for name in names if name in new_keys or not name.startswith(prefix)]
    hf_model.to(device)
    return _Template(hf_model, new_names, _count_writes(hf_model))


def _count_writes(hf_model: Any) -> int:
    """Return the number of in-place operations on the parameters, including through aliases."""
    return sum(weights._version for weights in hf_model.parameters())


def _copy_model(template: _Template, *, shares_weights: bool) -> Any:
    """Return a deep copy. With `shares_weights`, its pretrained weights are frozen aliases."""
    hf_model = template.hf_model
    # Empty hook tables bypass the slow generic path.
    attributes = (value for module in hf_model.modules() for value in vars(module).values())
    empty = (value for value in attributes if isinstance(value, dict | set) and not value)
    copies: dict[int, Any] = {id(value): value.copy() for value in empty}
    for name, weights in hf_model.named_parameters():
        if shares_weights and name not in template.new_names:
            copies[id(weights)] = nn.Parameter(weights.detach(), requires_grad=False)
    return copy.deepcopy(hf_model, copies)


@torch.no_grad()
def _initialize_parameters(hf_model: Any, names: list[str], sd: float) -> None:
    """Draw matrices from torch's CPU generator, and set biases to 0 and layer norm gains to 1."""
    for name in names:
        weights = hf_model.get_parameter(name)
        if weights.dim() > 1:
            weights.copy_(torch.empty(weights.shape).normal_(std=sd))
        else:
            weights.fill_(0 if name.endswith("bias") else 1)


def _load_tokenizer(files: EncoderFiles) -> Any:
    """Return the tokenizer of `files`, which the process's runs share."""
    key = (files.directory, files.checksum)
    return _tokenizer_cache.get_or_compute(key, lambda: _read_tokenizer(files))


def _read_tokenizer(files: EncoderFiles) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(files.directory, **SAFE_LOAD_OPTIONS)
    if not files.is_decoder:
        return tokenizer
    start, separator = add_decoder_format(tokenizer.backend_tokenizer, files)
    # The generic class, because a model's own class rebuilds the format when an export is loaded.
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer.backend_tokenizer,
        bos_token=start,
        eos_token=separator,
        pad_token=separator,
        model_max_length=tokenizer.model_max_length,
        model_input_names=["input_ids", "attention_mask"],
    )
