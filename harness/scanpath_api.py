"""Training, evaluating and sampling a scanpath generator outside a sweep."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.data.directory import DataDirectory
from harness.data.encoder_files import EncoderFiles
from harness.errors import InputError, format_error_cause, format_suggestion
from harness.gaze.readers import ReaderSelection
from harness.gaze.recorded_paths import RecordedPaths
from harness.gaze.requests import ALL_READERS, PathsRequest, ViewUnavailableError
from harness.gaze.view_cache import ViewCache
from harness.scanpath.cache import GeneratorPrerequisite, read_generator, write_generator
from harness.scanpath.config import (
    GeneratorRequest,
    GeneratorSettings,
    TrainedGenerator,
)
from harness.store.filesystem import FileSystem
from harness.store.ledger import PICTURE_LEDGER, Ledger
from harness.study.axes import get_axis_parsers
from harness.study.loader import parse_option
from harness.sweep.prerequisites import resolve_input


def train_and_save_generator(
    corpus: str,
    encoder: str,
    out: Path,
    *,
    seed: int,
    readers: str,
    overrides: Sequence[str],
    data: Path | None,
    on_epoch: Callable[[int, float], None],
) -> TrainedGenerator:
    """Train a generator on `corpus`, or load it from the cache, and write it to `out`.

    `readers` is a value of that axis, whose count `seed` draws. `overrides` are SETTING=VALUE
    strings. `on_epoch` gets the epoch and its development loss in bits. Raises InputError if `out`
    exists and is not a generator file.
    """
    settings = _parse_settings(overrides)
    _check_replaceable(out)
    directory = DataDirectory(data, on_demand=True)
    paths = PathsRequest(_parse_corpus(corpus, directory), readers=_parse_readers(readers, seed))
    request = GeneratorRequest(paths, encoder, settings, seed)
    recorded = _load_recorded_paths(directory, request.paths)
    job = GeneratorPrerequisite(request, recorded, directory.get_encoder(encoder))
    trained: TrainedGenerator = resolve_input(job, on_epoch=on_epoch)
    _check_replaceable(out)  # again, after training; the cache has the generator if this fails
    write_generator(trained, out.resolve())
    return trained


def evaluate_generator(
    path: Path, corpus: str | None, data: Path | None, readers: str | None = None
) -> tuple[pd.DataFrame, PathsRequest, int]:
    """Score the generator file `path` on the test texts of `corpus` (default: its training corpus).

    `readers` defaults to the training readers on the training corpus, and to all on another.
    Returns the scores, with one row per path source, the scored request and its test path count.
    Raises InputError if the encoder or the training corpus has changed since training.
    """
    trained, directory, encoder = _open_generator(path, data)
    request = trained.request.paths
    if corpus and (name := _parse_corpus(corpus, directory)) != request.corpus:
        request = PathsRequest(name)
    elif _load_recorded_paths(directory, request).checksum != trained.corpus_checksum:
        raise InputError(
            f"{request.corpus} has changed since {path} was trained, so its test texts may "
            "have been training texts. Retrain the generator."
        )
    if readers is not None:
        request = replace(request, readers=_parse_readers(readers, trained.request.seed))
    recorded = _load_recorded_paths(directory, request)

    from harness.scanpath.evaluation import score_generator  # imports torch

    path_count = len(recorded.get_split_indices("test"))
    return score_generator(trained, encoder, recorded), request, path_count


def sample_scanpaths(
    path: Path,
    words: list[str],
    *,
    count: int,
    seed: int,
    picture: Path,
    data: Path | None,
    warn: Callable[[str], None],
) -> list[list[int]]:
    """Sample `count` scanpaths over `words` from the generator file `path`, and plot them.

    Returns each scanpath as 1-based word positions. Raises InputError if `words` is empty or too
    long, or if `picture` cannot be written or is a file that the harness did not write.
    """
    from harness.reports.figures.scanpaths import FORMATS, MAX_WORDS, draw_scanpaths

    if not 0 < len(words) <= MAX_WORDS:
        raise InputError(f"TEXT must have 1 to {MAX_WORDS} words, got {len(words):,}.")
    suffix = picture.suffix.lower()
    if suffix not in FORMATS or not picture.resolve().parent.is_dir():
        raise InputError(
            f"--picture {picture} must be a {', '.join(FORMATS)} file in an existing directory."
        )
    trained, _, encoder = _open_generator(path, data)

    from harness.scanpath.evaluation import sample_text  # imports torch

    scanpaths = sample_text(trained, encoder, words, count, seed)
    content = draw_scanpaths(words, scanpaths, suffix)
    try:
        ledger = Ledger(FileSystem(picture.parent.resolve()), PICTURE_LEDGER)
        ledger.write_files({picture.name: content}, warn)
    except OSError as error:
        cause = format_error_cause(error)
        raise InputError(f"Cannot write --picture {picture}: {cause}.") from None
    return scanpaths


def _parse_settings(overrides: Sequence[str]) -> GeneratorSettings:
    parsed = dict(parse_option("--set", option) for option in overrides)
    valid_names = get_axis_parsers(GeneratorSettings)
    for name, values in parsed.items():
        if name not in valid_names:
            suggestion = format_suggestion(f"generator_{name}", valid_names)
            raise InputError(f"--set {name} is not a generator setting. {suggestion}")
        if len(values) > 1:
            raise InputError(f"--set {name} takes one value, got {len(values)}.")
    return GeneratorSettings(**{name: values[0] for name, values in parsed.items()})


def _check_replaceable(out: Path) -> None:
    if any(parent.is_file() for parent in out.parents):
        raise InputError(f"--out {out} has a parent that is not a directory. Use another path.")
    if out.exists():
        try:
            read_generator(out)
        except InputError:
            raise InputError(
                f"--out {out} exists and is not a generator file. Use another path."
            ) from None


def _parse_corpus(corpus: str, directory: DataDirectory) -> str:
    if corpus == "auto":
        return directory.get_default_scanpath_corpus()
    return str(parse_option("", f"corpus={corpus}")[1][0])


def _parse_readers(readers: str, seed: int) -> str:
    try:
        return str(ReaderSelection.parse(readers).resolve_draw(seed))
    except ValueError as error:
        raise InputError(f"--readers {readers} is invalid. {error}") from None


def _load_recorded_paths(directory: DataDirectory, request: PathsRequest) -> RecordedPaths:
    try:
        return ViewCache(directory).get_paths(request)
    except ViewUnavailableError as reason:
        remedy = "another corpus" if request.readers == ALL_READERS else "other readers"
        raise InputError(f"The corpus {reason}. Use {remedy}.") from None


def _open_generator(
    path: Path, data: Path | None
) -> tuple[TrainedGenerator, DataDirectory, EncoderFiles]:
    trained, directory = read_generator(path), DataDirectory(data, on_demand=True)
    name = trained.request.encoder
    encoder = directory.get_encoder(name)
    if encoder.checksum != trained.encoder_checksum:
        raise InputError(f"{name} has changed since {path} was trained. Retrain the generator.")
    return trained, directory, encoder
