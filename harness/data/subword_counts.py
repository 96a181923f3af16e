"""Lengths of examples in an encoder's tokens, computed without transformers and torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.data.decoder_tokenizer import add_decoder_format
from harness.data.encoder_files import EncoderFiles
from harness.data.text import Text
from harness.errors import InputError, format_error_cause

ESTIMATE_TOLERANCE = 16
"""In tokens. A sentence's first word has no leading space, which can change its token count."""


def has_readable_tokenizer(encoder: EncoderFiles) -> bool:
    """Return whether `count_long_examples` is exact for `encoder`, and not a lower bound."""
    is_wordpiece = encoder.config["model_type"] in ("bert", "distilbert", "electra")
    names = ("tokenizer.json", "vocab.txt") if is_wordpiece else ("tokenizer.json",)
    return any((encoder.directory / name).is_file() for name in names)


def count_long_examples(texts: Sequence[Text], encoder: EncoderFiles, limit: int) -> list[int]:
    """Return how many examples of each of `texts` have over `limit` tokens, special ones included.

    Without a readable tokenizer, each word counts as one token. Raises InputError if the tokenizer
    file is corrupt.
    """
    if not has_readable_tokenizer(encoder):
        limit -= 0 if encoder.is_decoder else 1  # the end token
        return [int((text.example_lengths + text.parts > limit).sum()) for text in texts]
    tokenizer = _load_tokenizer(encoder)
    space = "" if encoder.is_decoder else " "  # a decoder's format adds it
    return [int((_count_tokens(text, tokenizer, limit, space) > limit).sum()) for text in texts]


def _load_tokenizer(encoder: EncoderFiles) -> Any:
    from tokenizers import BertWordPieceTokenizer, Tokenizer

    config = encoder.tokenizer_config
    try:
        if (path := encoder.directory / "tokenizer.json").is_file():
            tokenizer = Tokenizer.from_file(str(path))
        else:
            wordpiece = BertWordPieceTokenizer(
                str(encoder.directory / "vocab.txt"),
                lowercase=config.get("do_lower_case", True),
                strip_accents=config.get("strip_accents"),
                handle_chinese_chars=config.get("tokenize_chinese_chars", True),
            )
            tokenizer = Tokenizer.from_str(wordpiece.to_str())
    except Exception as error:  # tokenizers raises Exception itself
        raise InputError(
            f"The tokenizer in {encoder.directory} cannot be read ({format_error_cause(error)}). "
            "Save it again."
        ) from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if encoder.is_decoder:
        add_decoder_format(tokenizer, encoder)
    return tokenizer


def _count_tokens(text: Text, tokenizer: Any, limit: int, space: str) -> np.ndarray:
    """Return each example's token count: exact near `limit`, and otherwise a sum over words."""
    spaced_forms = [space + form for form in text.forms]
    encodings = tokenizer.encode_batch_fast(spaced_forms, add_special_tokens=False)
    form_sizes = np.array(list(map(len, encodings)))
    sizes = np.add.reduceat(form_sizes[text.tokens], text.starts[:: text.parts])
    sizes += tokenizer.num_special_tokens_to_add(text.parts == 2)
    uncertain = np.flatnonzero(np.abs(sizes - limit) <= ESTIMATE_TOLERANCE)
    strings = [" ".join(words) for words in text.select(uncertain).to_sentences()]
    inputs = list(zip(strings[::2], strings[1::2], strict=True)) if text.parts == 2 else strings
    sizes[uncertain] = list(map(len, tokenizer.encode_batch_fast(inputs)))
    return sizes
