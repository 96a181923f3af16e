"""The input format of a decoder LM, whose own tokenizer marks neither a start nor a pair."""

from typing import Any

from harness.data.encoder_files import EncoderFiles
from harness.errors import InputError


def add_decoder_format(tokenizer: Any, files: EncoderFiles) -> tuple[str, str]:
    """Make `tokenizer` give a start token, the first sentence, and any separator and second one.

    No token ends an example, because transformers' classifiers read the last one that is not
    padding, and most decoders pad with their end token. A sentence's first word gets a leading
    space, so that it has the same tokens as anywhere else.

    Args:
        tokenizer: The `tokenizers.Tokenizer` of `files`. It is modified in place.
        files: The decoder, whose configuration names its special tokens.

    Returns:
        The start token and the separator, which is the model's end token.

    Raises:
        InputError: The configuration has no `bos_token_id` or `eos_token_id` in the vocabulary.
    """
    from tokenizers import AddedToken, normalizers, processors

    stated = [files.config.get(name) for name in ("bos_token_id", "eos_token_id")]
    first_ids = [value[0] if isinstance(value, list) and value else value for value in stated]
    ids = [
        value
        for value in first_ids
        if isinstance(value, int) and value >= 0 and tokenizer.id_to_token(value) is not None
    ]
    if not ids:
        raise InputError(
            f"{files.directory / 'config.json'} has no bos_token_id or eos_token_id that its "
            "tokenizer knows. Add one."
        )
    start, separator = map(tokenizer.id_to_token, (ids[0], ids[-1]))
    once, twice = (tokenizer.encode(text, add_special_tokens=False).ids for text in ("a", "a a"))
    if twice != 2 * once:
        # GPT-2's are normalized, which would add the space to their names.
        special = [AddedToken(name, special=True, normalized=False) for name in (start, separator)]
        tokenizer.add_special_tokens(special)
        existing = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([*existing, normalizers.Prepend(" ")])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="start $A",
        pair="start $A separator $B",
        special_tokens=[
            {"id": "start", "ids": ids[:1], "tokens": [start]},
            {"id": "separator", "ids": ids[-1:], "tokens": [separator]},
        ],
    )
    return start, separator
