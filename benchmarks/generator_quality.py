"""Trains a scanpath generator on one corpus, and scores it on the texts whose id divides by 5.

    python -m benchmarks.generator_quality ucl --data DIR [--device cuda] [SETTING=VALUE ...]

Fixations are not cleaned. One in eight of the other texts is the development set.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from harness.data.corpora.corpus import Corpus
from harness.data.directory import DataDirectory
from harness.gaze.recorded_paths import RecordedPaths, extract_recorded_paths
from harness.gaze.requests import PathsRequest
from harness.scanpath.config import GeneratorJob, GeneratorRequest, GeneratorSettings
from harness.scanpath.evaluation import score_generator
from harness.scanpath.training import train_generator
from harness.training.runtime import configure_worker_process


def split_every_fifth_text(corpus: Corpus, *, with_dev: bool = True) -> RecordedPaths:
    is_test = np.array([int(name) % 5 == 0 for name in corpus.text_names])
    is_dev = (np.cumsum(~is_test) % 8 == 0) & with_dev
    splits = np.where(is_test, "test", np.where(is_dev, "dev", "train"))
    with mock.patch("harness.gaze.recorded_paths.MIN_FIXATION_DURATION", 0):
        recorded = extract_recorded_paths(corpus, trim_start=False)
    return replace(recorded, splits=splits[corpus.words["text"].to_numpy()[corpus.text.starts]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--encoder", default="google-bert/bert-base-cased")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_intermixed_args()
    configure_worker_process()
    data = DataDirectory(options.data)
    corpus, encoder = data.get_corpus(options.corpus), data.get_encoder(options.encoder)

    recorded = split_every_fifth_text(corpus)
    settings = {
        name: int(value) for name, value in (option.split("=") for option in options.settings)
    }
    request = GeneratorRequest(
        PathsRequest(options.corpus), options.encoder, GeneratorSettings(**settings), seed=0
    )
    started = time.perf_counter()
    trained = train_generator(GeneratorJob(request, recorded, encoder), options.device)
    curve = trained.curve
    print(
        f"{options.corpus} {settings}: development NLL {min(curve):.3f} at epoch "
        f"{np.argmin(curve) + 1} of {len(curve)}, {time.perf_counter() - started:.0f} s"
    )
    print(score_generator(trained, encoder, recorded, options.device).round(3).to_string())


if __name__ == "__main__":
    main()
