"""Word surprisal under a causal language model."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from harness.data.encoder_files import EncoderFiles
from harness.errors import InputError
from harness.models.transformer.loading import SAFE_LOAD_OPTIONS

_ASCII_QUOTES = str.maketrans("\u201c\u201d\u201e\u2018\u2019\u201a", "\"\"\"'''")
"""GPT-2 gives a typographic quote about 25 bits more than an ASCII one. Readers do not."""


class _Window(NamedTuple):
    """One input of the model. It scores its last `len(words)` tokens."""

    token_ids: list[int]
    words: np.ndarray
    """For each scored token, the index of its word among those of all passages."""


@torch.inference_mode()
def compute_word_surprisal(
    passages: Sequence[Sequence[str]], files: EncoderFiles, context: int, device: str = "cpu"
) -> np.ndarray:
    """Return the surprisal in bits of each word of `passages`: the sum over its tokens.

    A passage is its words joined by spaces, after the model's start token, and a space belongs to
    the word after it. In a passage longer than `context`, each token sees at least half of that.
    Typographic quotes are replaced by ASCII ones.

    Args:
        passages: The words of each text, with their punctuation.
        files: A causal language model.
        context: The maximum number of tokens in an input, and in a batch.
        device: Where it runs, in float32.

    Raises:
        InputError: The model has no language-modeling head or no start token.
    """
    model, tokenizer = _load_language_model(files, device)
    windows: list[_Window] = []
    word_count = 0
    for words in passages:
        token_ids, word_indices = _tokenize_passage(words, tokenizer)
        windows += _split_into_windows(token_ids, word_count + word_indices, context)
        word_count += len(words)
    nats = np.zeros(word_count)
    windows.sort(key=lambda window: len(window.token_ids))
    while windows:
        size = context // len(windows[-1].token_ids)
        batch, windows = windows[-size:], windows[:-size]
        # Padding follows the tokens, so causal attention needs no mask.
        rows = [torch.tensor(window.token_ids, device=device) for window in batch]
        logits = model(pad_sequence(rows, batch_first=True), use_cache=False).logits
        for window, row, row_logits in zip(batch, rows, logits, strict=True):
            first = len(row) - len(window.words)
            losses = functional.cross_entropy(
                row_logits[first - 1 : len(row) - 1], row[first:], reduction="none"
            )
            np.add.at(nats, window.words, losses.cpu().numpy())
    return nats / math.log(2)


def _load_language_model(files: EncoderFiles, device: str) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model_class: Any = transformers.AutoModelForCausalLM  # its stub omits the loading info
    model, loading_info = model_class.from_pretrained(
        files.directory,
        dtype=torch.float32,
        use_safetensors=True,
        output_loading_info=True,
        **SAFE_LOAD_OPTIONS,
    )
    if missing := sorted(loading_info["missing_keys"]):
        raise InputError(
            f"The surprisal_model in {files.directory} lacks the weights {missing[0]}. Use a "
            "checkpoint with its language-modeling head."
        )
    return model.to(device).eval(), transformers.AutoTokenizer.from_pretrained(
        files.directory, **SAFE_LOAD_OPTIONS
    )


def _tokenize_passage(words: Sequence[str], tokenizer: Any) -> tuple[list[int], np.ndarray]:
    """Return the start token and the tokens of `words`, and the word of each of the latter."""
    # A model with no start token, such as Qwen, was trained on texts separated by its end token.
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    if start is None:
        raise InputError("The tokenizer of surprisal_model has no bos_token or eos_token. Set one.")
    encoding = tokenizer(
        " ".join(words).translate(_ASCII_QUOTES),
        add_special_tokens=False,
        split_special_tokens=True,
        return_offsets_mapping=True,
    )
    word_ends = np.cumsum([len(word) + 1 for word in words]) - 1
    token_starts = [offsets[0] for offsets in encoding["offset_mapping"]]
    return [start, *encoding["input_ids"]], np.searchsorted(word_ends[:-1], token_starts, "right")


def _split_into_windows(token_ids: list[int], words: np.ndarray, context: int) -> Iterator[_Window]:
    """Yield windows that score each token after the first once. `words` has those tokens' words."""
    first, end = 1, min(context, len(token_ids))
    while first < len(token_ids):
        yield _Window(token_ids[max(0, end - context) : end], words[first - 1 : end - 1])
        first, end = end, min(end + context // 2, len(token_ids))
