"""Conversion of a trained BiLSTM tagger to files that load with plain torch."""

import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from harness.data.text import Text
from harness.data.vectors import WordVectors
from harness.models.bilstm import standalone
from harness.models.bilstm.model import BiLstm
from harness.models.bilstm.vocabulary import MAX_AFFIX_LENGTH


class BiLstmExport:
    """Saves a tagger for `standalone.Tagger`, whose source is saved with it as tagger.py.

    Args:
        encoder: The BiLSTM, with no extra input.
        tagger: Its head.
        vectors: Every vector of its `vectors` file, if it has one. A run holds only those of the
            task's words, and other text needs the rest to be tagged as the test set was.
        label_names: The task's labels, by index.
    """

    def __init__(
        self,
        encoder: BiLstm,
        tagger: nn.Module,
        vectors: WordVectors | None,
        label_names: Sequence[str],
    ) -> None:
        self._encoder, self._tagger = encoder, tagger
        self._vectors, self._label_names = vectors, label_names

    def save(self, directory: Path, metadata: Mapping[str, Any]) -> None:
        """Write the tagger to `directory`, with `metadata` added to its config.json."""
        encoder = self._encoder
        words, table = dict(encoder.vocabulary.rows), encoder.words.weight.cpu()
        if self._vectors:
            added = {word: row for word, row in self._vectors.rows.items() if word not in words}
            words |= {word: row for row, word in enumerate(added, start=len(table))}
            table = torch.cat([table, torch.from_numpy(self._vectors.values[list(added.values())])])
        weights = {
            "words.weight": table,
            "characters.weight": encoder.characters.weight,
            **_rename_lstm_weights("speller", [encoder.speller]),
            **_rename_lstm_weights("layers", encoder.layers),
            **self._tagger.state_dict(prefix="head."),
        }
        tensors = {name: value.detach().cpu().clone() for name, value in weights.items()}
        save_file(tensors, directory / "model.safetensors")
        config = {
            "labels": list(self._label_names),
            "layers": encoder.depth,
            "hidden": encoder.width // 2,
            "vector_width": encoder.words.embedding_dim,
            "char_width": encoder.characters.embedding_dim,
            "max_affix_length": MAX_AFFIX_LENGTH,
            **metadata,
        }
        vocabulary = {"words": words, "characters": encoder.vocabulary.characters}
        (directory / "config.json").write_text(json.dumps(config, indent=2))
        (directory / "vocabulary.json").write_text(json.dumps(vocabulary))
        shutil.copyfile(standalone.__file__, directory / "tagger.py")

    @torch.no_grad()
    def compute_saved_outputs(self, directory: Path, text: Text) -> list[np.ndarray]:
        """Return the logits of each word of `text`, from the one model saved in `directory`."""
        tagger = standalone.Tagger(directory)
        rows = [
            tagger([text.forms[i] for i in types], [text.bare_forms[i] for i in types])
            for types in np.split(text.tokens, text.starts[1:])
        ]
        return [torch.cat(rows).numpy()]


def _rename_lstm_weights(prefix: str, layers: Iterable[Any]) -> dict[str, Tensor]:
    """Return the weights of the `BiLstmLayer`s by their names in one bidirectional `nn.LSTM`."""
    return {
        f"{prefix}.{name.removesuffix('0')}{index}{suffix}": weights
        for index, layer in enumerate(layers)
        for lstm, suffix in zip(layer.directions, ("", "_reverse"), strict=True)
        for name, weights in lstm.state_dict().items()
    }
