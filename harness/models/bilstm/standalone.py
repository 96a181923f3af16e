"""A BiLSTM tagger that gaze-harness exported. It needs only torch and safetensors.

tagger = Tagger("path/of/this/directory")
tagger.tag(["The", "dog", "barks", "."])
"""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

UNKNOWN = 0


class Tagger(nn.Module):
    """Loads config.json, vocabulary.json and model.safetensors from `directory`."""

    def __init__(self, directory: str | Path) -> None:
        super().__init__()
        config = json.loads(Path(directory, "config.json").read_bytes())
        vocabulary = json.loads(Path(directory, "vocabulary.json").read_bytes())
        self.labels: list[str] = config["labels"]
        self._affix_length: int = config["max_affix_length"]
        self._word_rows, self._character_rows = vocabulary["words"], vocabulary["characters"]
        char_width, hidden = config["char_width"], config["hidden"]
        self.words = nn.Embedding(len(self._word_rows) + 1, config["vector_width"])
        self.characters = nn.Embedding(len(self._character_rows) + 1, char_width)
        self.speller = nn.LSTM(char_width, char_width, bidirectional=True)
        input_width = config["vector_width"] + 2 * char_width
        self.layers = nn.LSTM(input_width, hidden, config["layers"], bidirectional=True)
        self.head = nn.Linear(2 * hidden, len(self.labels))
        self.load_state_dict(load_file(Path(directory, "model.safetensors")))

    def forward(self, words: Sequence[str], bare_words: Sequence[str] | None = None) -> Tensor:
        """Return the logits of one sentence of `words`: [words, labels].

        Vectors are looked up by `bare_words` if given. In chunking, where a word includes the
        punctuation after it, those are the words without it.
        """
        rows = [
            self._word_rows.get(word, self._word_rows.get(word.lower(), UNKNOWN))
            for word in bare_words or words
        ]
        spellings = [self.characters(self._encode_characters(word)) for word in words]
        _, (final_states, _) = self.speller(nn.utils.rnn.pack_sequence(spellings, False))
        vectors = self.words(torch.tensor(rows, device=self.head.weight.device))
        states, _ = self.layers(torch.cat([vectors, *final_states], dim=1))
        return self.head(states)

    @torch.no_grad()
    def tag(self, words: Sequence[str], bare_words: Sequence[str] | None = None) -> list[str]:
        """Return the label of each of the `words` of one sentence. See `forward`."""
        if isinstance(words, str):
            raise TypeError(f"words must be a list of words, got the string {words!r}")
        if not words:
            return []
        return [self.labels[index] for index in self(words, bare_words).argmax(dim=1).tolist()]

    def _encode_characters(self, word: str) -> Tensor:
        length = self._affix_length
        spelling = word[:length] + word[length:][-length:] or " "
        rows = [self._character_rows.get(character, UNKNOWN) for character in spelling]
        return torch.tensor(rows, device=self.head.weight.device)
