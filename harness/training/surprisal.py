"""The job that computes a corpus's surprisal once. Importing this module imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from harness.data.corpora.corpus import Corpus
from harness.data.encoder_files import EncoderFiles
from harness.errors import InputError
from harness.gaze.surprisal_inputs import CORPUS_COLUMN, SURPRISAL_ARRAY, SurprisalRequest
from harness.hashing import compute_checksum
from harness.training.prerequisite import CPU_MACS_PER_SECOND, PROCESS_BYTES, Artifact, Prerequisite

TOKENS_PER_WORD = 1.3
MAX_CONTEXT_TOKENS = 1024
"""It bounds the memory of the logits."""


@dataclass(frozen=True, eq=False)
class SurprisalJob(Prerequisite):
    """Its checksum covers the texts and the model, and not the floats, which vary by processor."""

    kind: ClassVar[str] = "surprisal"
    version: ClassVar[int] = 1

    request: SurprisalRequest
    passages: list[list[str]]
    """The words of each text of the corpus, which is their context."""
    model: EncoderFiles

    @cached_property
    def checksum(self) -> str:
        return compute_checksum(self.kind, self.version, self.passages, self.model.checksum)

    def get_inputs(self) -> dict[str, Any]:
        return {"weights": self.model}

    def estimate_seconds(self) -> float:
        model = self.model
        layer_macs = sum(rows * columns for rows, columns in model.layer_matrices.values())
        macs_per_token = model.depth * layer_macs + model.width * self._get_vocabulary_size()
        lengths = TOKENS_PER_WORD * np.array(list(map(len, self.passages)))
        # Windows overlap by half, so tokens beyond the first window are read twice.
        token_count = float(lengths.sum() + (lengths - self._context).clip(min=0).sum())
        return token_count * macs_per_token / CPU_MACS_PER_SECOND

    def estimate_bytes(self) -> float:
        # Weights stored in 16 bits double in size. A batch has logits and log-probabilities.
        weight_bytes = sum(path.stat().st_size for path in self.model.paths)
        logit_bytes = 4 * self._context * self._get_vocabulary_size()
        return PROCESS_BYTES + 2 * weight_bytes + 2 * logit_bytes

    @property
    def _context(self) -> int:
        return min(self.model.max_tokens, MAX_CONTEXT_TOKENS)

    def _get_vocabulary_size(self) -> int:
        return int(self.model.config.get("vocab_size", 0))

    def compute_result(self, inputs: Mapping[str, Any], device: str) -> Artifact:
        from harness.models.surprisal import compute_word_surprisal

        bits = compute_word_surprisal(self.passages, inputs["weights"], self._context, device)
        return Artifact({SURPRISAL_ARRAY: bits.astype(np.float32)}, {})

    def describe_result(self, result: Artifact) -> str:
        return (
            f"Surprisal of {self.request.corpus} under {self.request.model}: "
            f"{result.arrays[SURPRISAL_ARRAY].mean():.1f} bits per word."
        )


def build_surprisal_job(
    request: SurprisalRequest, corpus: Corpus, model: EncoderFiles
) -> SurprisalJob:
    """Return the job of `request`, given its `corpus` and the files of its `model`.

    Raises:
        InputError: `model` is not a causal language model.
    """
    if not model.is_decoder:
        raise InputError(
            f"The surprisal_model '{request.model}' is not a causal language model. Use one, such "
            f"as GPT-2, or `{CORPUS_COLUMN}` for the corpus's own surprisal column."
        )
    text_starts = np.flatnonzero(np.diff(corpus.words["text"])) + 1
    passages = np.split(corpus.words["word"].to_numpy(), text_starts)
    return SurprisalJob(request, [words.tolist() for words in passages], model)
