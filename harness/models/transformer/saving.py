"""Conversion of a trained model to one that loads in plain transformers or peft."""

import copy
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import nn

from harness.data.encoder_files import EncoderFiles
from harness.data.text import Text
from harness.errors import InputError
from harness.models.transformer import standalone
from harness.models.transformer.base import Transformer
from harness.models.transformer.loading import SAFE_LOAD_OPTIONS
from harness.models.transformer.lora import Lora

ADAPTER_DIRECTORY = "adapter"
EXAMPLES_PER_BATCH = 32


class TransformerExport:
    """Saves a model for transformers. Create it before training, so that it fails early.

    Args:
        encoder: The transformer, with no extra input.
        tagger: The head of a tagging task, or None for a sentence task.
        files: The pretrained model that it started from.
        name: The `encoder` axis, which an adapter names as its base model if it is on the Hub.
        label_names: The task's labels, by index.

    Raises:
        InputError: transformers has no token classifier with a linear head for a tagger's encoder.
    """

    def __init__(
        self,
        encoder: Transformer,
        tagger: nn.Module | None,
        files: EncoderFiles,
        name: str,
        label_names: Sequence[str],
    ) -> None:
        self._encoder, self._tagger, self._lora = encoder, tagger, encoder.lora
        self._auto_class: Any = transformers.AutoModelForSequenceClassification
        self._files, self._name = files, name
        self._config = copy.deepcopy(encoder.stock.config)
        self._config.id2label = dict(enumerate(label_names))
        self._config.label2id = {label: index for index, label in enumerate(label_names)}
        if tagger is not None:
            self._auto_class = transformers.AutoModelForTokenClassification
            self._config.harness_word_token = "last" if encoder.is_causal else "first"
            self._head_name = self._find_token_head()

    def _find_token_head(self) -> str:
        """Return the name of the token classifier's head, which must be one linear layer."""
        if type(self._config) in transformers.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING:
            with torch.device("meta"):
                classifier = self._auto_class.from_config(copy.deepcopy(self._config))
            prefix = f"{classifier.base_model_prefix}."
            names = [name for name in classifier.state_dict() if not name.startswith(prefix)]
            for head in ("classifier", "score"):
                if names == [f"{head}.weight", f"{head}.bias"]:
                    return head
        raise InputError(
            f"transformers has no {self._config.model_type} token classifier with a linear head"
        )

    def save(self, directory: Path, metadata: Mapping[str, Any]) -> None:
        """Write the model, with any adapter merged into it, and its tokenizer to `directory`.

        An adapter is also written by itself, for peft, to the subdirectory `ADAPTER_DIRECTORY`.
        A tagger gets `standalone`'s source as tagger.py. `metadata` is added to config.json.
        """
        self._config.update(dict(metadata))
        # A new copy, because merging overwrites weights, and frozen ones are shared.
        hf_model = self._load_base_model(self._config)
        stock = self._encoder.stock
        trained = {name: value for name, value in stock.named_parameters() if value.requires_grad}
        if self._tagger is not None:
            trained |= self._tagger.state_dict(prefix=f"{self._head_name}.")
            own_names = hf_model.state_dict().keys()  # it has no pooler or sentence head
            trained = {
                name: trained[name] for name in trained if name in own_names or "lora_" in name
            }
        hf_model.load_state_dict(trained, strict=False)
        tokenizer = copy.deepcopy(self._encoder.tokenizer)  # other runs share the original
        tokenizer.model_max_length = self._encoder.max_tokens
        if self._lora:
            adapted = self._add_adapter(hf_model, self._lora, trained)
            adapted.save_pretrained(directory / ADAPTER_DIRECTORY, save_embedding_layers=False)
            tokenizer.save_pretrained(directory / ADAPTER_DIRECTORY)
            hf_model = adapted.merge_and_unload()
        hf_model.save_pretrained(directory)
        tokenizer.save_pretrained(directory)
        if self._tagger is not None:
            shutil.copyfile(standalone.__file__, directory / "tagger.py")

    def compute_saved_outputs(self, directory: Path, text: Text) -> list[np.ndarray]:
        """Return the outputs for `text` of the model in `directory`, and of any separate adapter.

        Each has one row per labeled item, and is computed by transformers and peft alone.
        """
        tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
        hf_model = self._auto_class.from_pretrained(directory)
        outputs = [_compute_outputs(hf_model, tokenizer, text)]
        if self._lora:
            from peft import PeftModel

            hf_model = self._load_base_model(hf_model.config)
            adapted = PeftModel.from_pretrained(hf_model, directory / ADAPTER_DIRECTORY)
            outputs.append(_compute_outputs(adapted, tokenizer, text))
        return outputs

    def _load_base_model(self, config: Any) -> Any:
        return self._auto_class.from_pretrained(
            self._files.directory,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            ignore_mismatched_sizes=True,
            **SAFE_LOAD_OPTIONS,
        )

    def _add_adapter(self, hf_model: Any, lora: Lora, trained: dict[str, Any]) -> Any:
        """Return a `PeftModel` of `hf_model` with the `trained` adapters, which saves the head."""
        from peft import get_peft_model

        heads = {
            "pooler" if "pooler" in name else name.partition(".")[0]
            for name in trained
            if "lora_" not in name
        }
        task_type = "TOKEN_CLS" if self._tagger is not None else "SEQ_CLS"
        config = lora.build_config(hf_model, task_type=task_type, modules_to_save=sorted(heads))
        adapted = get_peft_model(hf_model, config)
        hf_model.load_state_dict(trained, strict=False)
        directory = self._files.directory
        if directory.parent.name == "snapshots" and not Path(self._name).is_dir():
            config.base_model_name_or_path, config.revision = self._name, directory.name
        return adapted


@torch.no_grad()
def _compute_outputs(hf_model: Any, tokenizer: Any, text: Text) -> np.ndarray:
    """Return the logits of each example of `text`, or of each word if `hf_model` is a tagger."""
    word_token = getattr(hf_model.config, "harness_word_token", None)
    sentences = text.to_sentences()
    strings = np.array([" ".join(words) for words in sentences], object).reshape(len(text), -1)
    order, rows = np.argsort(text.example_lengths), {}
    for batch in np.array_split(order, len(order) // EXAMPLES_PER_BATCH + 1):
        sides = strings[batch].T.tolist()
        tokens = tokenizer(*sides, truncation=True, padding=True, return_tensors="pt")
        outputs = zip(batch, hf_model(**tokens).logits.numpy(), tokens.encodings, strict=True)
        for example, logits, encoding in outputs:
            if word_token:
                indices = standalone.find_word_tokens(sentences[example], encoding, word_token)
                rows[example] = logits[indices]
            else:
                rows[example] = logits[None]
    return np.concatenate([rows[example] for example in range(len(text))])
