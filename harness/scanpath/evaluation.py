"""Evaluation of a scanpath generator on held-out texts, and sampling for new text."""

import numpy as np
import pandas as pd
import torch

from harness.analysis.scanpath_metrics import (
    compute_mean_nld,
    compute_scanpath_metrics,
    sample_other_readers,
)
from harness.data.corpora.sentences import find_sentence_starts
from harness.data.encoder_files import EncoderFiles
from harness.data.text import Text
from harness.gaze.paths import Paths, sample_histogram_paths
from harness.gaze.recorded_paths import RecordedPaths
from harness.scanpath.config import TrainedGenerator
from harness.scanpath.features import FeatureSource
from harness.scanpath.training import compute_path_nll, restore_generator, sample_paths


def score_generator(
    trained: TrainedGenerator, encoder: EncoderFiles, recorded: RecordedPaths, device: str = "cpu"
) -> pd.DataFrame:
    """Return test-split metrics, one row each for `trained`, the jump histogram and the readers.

    `nld` is the normalized Levenshtein distance from a reader's path.
    """
    features = FeatureSource(encoder, recorded.text, torch.device(device))
    model, rng = restore_generator(trained, features), np.random.default_rng(0)
    test = recorded.get_split_indices("test")
    human, sentences = recorded.paths.select(test), recorded.sentences[test]
    sizes, human_paths = recorded.text.lengths[sentences], human.to_lists()

    def build_row(bits: np.ndarray, paths: list[list[int]], nld: float | None = None) -> dict:
        return {
            "nll_bits": np.mean(bits),
            "nld": compute_mean_nld(paths, human_paths) if nld is None else nld,
            **compute_scanpath_metrics(paths, sizes),
            "nll_bits_per_step": recorded.average_over_steps(bits, "test"),
        }

    pairs = [
        (human_paths[index], human_paths[other])
        for index, other in enumerate(sample_other_readers(sentences, rng))
        if other >= 0
    ]
    rows = {
        "generator": build_row(
            compute_path_nll(model, features, recorded, test),
            sample_paths(model, features, sentences, rng).to_lists(),
        ),
        "jump histogram": build_row(
            recorded.compute_histogram_bits("test"),
            sample_histogram_paths(recorded.histogram, sizes, rng).to_lists(),
        ),
        "readers": build_row(
            np.full(len(test), np.nan),
            human_paths,
            compute_mean_nld(*zip(*pairs, strict=True)) if pairs else np.nan,
        ),
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def sample_text(
    trained: TrainedGenerator, encoder: EncoderFiles, words: list[str], count: int, seed: int
) -> list[list[int]]:
    """Return `count` paths through all sentences of `words`, as 1-based word positions."""
    starts = np.flatnonzero(find_sentence_starts(pd.DataFrame({"word": words, "text": 0})))
    text = Text.from_tokens(
        [sentence.tolist() for sentence in np.split(np.array(words, object), starts[1:])]
    )
    features = FeatureSource(encoder, text, torch.device("cpu"))
    sentences = np.tile(np.arange(len(text)), count)
    paths = sample_paths(
        restore_generator(trained, features), features, sentences, np.random.default_rng(seed)
    )
    positions = paths.positions + starts[sentences[paths.path_indices]]
    return Paths(positions, paths.lengths.reshape(count, -1).sum(axis=1)).to_lists()
