"""A transformer tagger that gaze-harness exported. It needs only torch and transformers.

tagger = Tagger("path/of/this/directory")
tagger.tag(["The", "dog", "barks", "."])

The directory is an ordinary `AutoModelForTokenClassification`. Only one token of each word was
trained: the first or, in a decoder, the last, as `harness_word_token` in config.json states.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer


class Tagger:
    """Loads the model and the tokenizer in `directory`."""

    def __init__(self, directory: str | Path) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(directory)
        self.model = AutoModelForTokenClassification.from_pretrained(directory)

    @torch.no_grad()
    def tag(self, words: Sequence[str]) -> list[str]:
        """Return the label of each of the `words` of one sentence.

        Raises ValueError if the sentence is longer than the model's input.
        """
        if isinstance(words, str):
            raise TypeError(f"words must be a list of words, got the string {words!r}")
        tokens = self.tokenizer(" ".join(words), return_tensors="pt")
        if (count := len(tokens.tokens())) > (limit := self.tokenizer.model_max_length):
            raise ValueError(f"words has {count} tokens, and the limit is {limit}. Split it.")
        config, logits = self.model.config, self.model(**tokens.to(self.model.device)).logits[0]
        rows = find_word_tokens(words, tokens.encodings[0], config.harness_word_token)
        return [config.id2label[index] for index in logits[rows].argmax(dim=1).tolist()]


def find_word_tokens(words: Sequence[str], encoding: Any, word_token: str) -> list[int]:
    """Return the index of each word's `word_token`, "first" or "last", or 0 if it has no token.

    `encoding` is the `tokenizers.Encoding` of `words`, joined by spaces.
    """
    is_last = word_token == "last"
    # A token that is only a space belongs to the next word in a decoder, else to the previous.
    ends = list(accumulate((len(word) + 1 for word in words), initial=-1 if is_last else 0))[1:]
    indices: dict[int, int] = {}
    spans = zip(encoding.offsets, encoding.sequence_ids, strict=True)
    for index, ((begin, end), sequence) in enumerate(spans):
        word = bisect_right(ends, max(begin, end - 1))
        if sequence is not None and (is_last or word not in indices):
            indices[word] = index
    return [indices.get(word, 0) for word in range(len(words))]
