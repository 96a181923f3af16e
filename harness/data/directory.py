"""The data directory: lookup and memoized loading of tasks, corpora and other resources."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import platformdirs

from harness.data import simulated
from harness.data.cache import load_or_compute
from harness.data.corpora.choice import CorpusChoice, choose_corpora
from harness.data.corpora.corpus import Corpus
from harness.data.corpora.custom import is_custom_corpus
from harness.data.corpora.registry import get_corpus_directory_name, list_corpus_names, read_corpus
from harness.data.digests import compute_content_checksum
from harness.data.downloads.download import (
    build_missing_data_error,
    download_to_cache,
    format_license_notice,
    get_downloads_directory,
    is_cached,
)
from harness.data.downloads.sources import DEFAULT_CORPORA, GLOVE_FILE, SOURCES
from harness.data.encoder_search import find_encoder
from harness.data.files import contains_files, require_file
from harness.data.importers.ledger import LEDGER_FILE
from harness.data.languages import ENGLISH, explain_language_mismatch
from harness.data.synonyms import Synonyms, read_synonyms
from harness.data.tasks.registry import TASKS, get_task_source, list_task_names
from harness.data.tasks.task import Task
from harness.data.vector_files import read_vectors
from harness.data.vectors import WordVectors
from harness.errors import InputError


class DataDirectory:
    """A read-only data directory. Published data sets fall back to the download cache."""

    def __init__(self, path: Path | None = None, *, on_demand: bool = False) -> None:
        """Open `path`. With `on_demand`, download missing open data sets to the cache."""
        self._on_demand = on_demand
        self.path = (path or platformdirs.user_data_path("gaze-harness")).expanduser().resolve()
        self.get_task = cache(self._load_task)
        self.get_corpus = cache(self._load_corpus)
        self.get_vectors = cache(self._load_vectors)
        self.get_synonyms = cache(self._load_synonyms)
        self.get_encoder = cache(partial(find_encoder, data_directory=self.path))
        self._get_corpus_choice = cache(self._choose_corpora)
        self._get_content_checksum = cache(compute_content_checksum)

    def list_task_names(self) -> list[str]:
        return list_task_names(self.path)

    def list_corpus_names(self) -> list[str]:
        """Return the candidates for `all` and `auto`, which do not depend on other downloads."""
        has_defaults = self._on_demand or all(map(self.locate, DEFAULT_CORPORA))
        if has_defaults and not self.has_corpus():
            return list(DEFAULT_CORPORA)
        return list_corpus_names(self.path)

    def has_corpus(self) -> bool:
        """Return whether the directory itself, without the download cache, has a corpus."""
        published = (name for name, source in SOURCES.items() if source.kind == "corpus")
        return any(contains_files(self.path / name) for name in published) or any(
            map(is_custom_corpus, self.path.glob("[!.]*/"))
        )

    def locate(self, name: str) -> Path | None:
        """Return the directory of the data set `name`, here or in the download cache, or None."""
        directory = get_directory_name(name)
        if contains_files(self.path / directory):
            return self.path / directory
        return get_downloads_directory() / directory if is_cached(directory) else None

    def is_default_vectors(self, file: str) -> bool:
        return self.path / Path(file).expanduser() == self.path / "glove" / GLOVE_FILE

    def choose_all_corpora(self, task: str) -> CorpusChoice:
        """Return what `corpus: all` means for `task`: its language, and each recording once."""
        return self._get_corpus_choice(tuple(self.list_corpus_names()), task)

    def choose_scanpath_corpora(self, task: str | None) -> CorpusChoice:
        """Return what `corpus: auto` pools: CELER, as in the paper, or else all with fixations.

        Args:
            task: The task whose language the corpora must have. None stands for English, or for
                the corpora's common language if none is stated to be English.

        Raises:
            InputError: `task` is None, and the language is ambiguous.
        """
        names = self.list_corpus_names()
        if "celer" in names and (celer := self._get_corpus_choice(("celer",), task)).names:
            return celer
        with_fixations = [name for name in names if self.get_corpus(name).fixations is not None]
        return self._get_corpus_choice(tuple(with_fixations or names), task)

    def get_default_scanpath_corpus(self) -> str:
        """Return what `auto` means where there is no task, as names joined by `+`."""
        return "+".join(self.choose_scanpath_corpora(None).names)

    def _choose_corpora(self, names: tuple[str, ...], task: str | None) -> CorpusChoice:
        corpora = {name: self.get_corpus(name) for name in sorted(names, key=self._rank_corpus)}
        if task is not None:
            target = self.get_task(task)
            return choose_corpora(corpora, task, target.language, target.train.text)
        english = [name for name, corpus in corpora.items() if corpus.language == ENGLISH]
        name = next(iter(english or corpora))
        language, text = corpora[name].language, corpora[name].text
        for other, corpus in corpora.items():
            if not english and explain_language_mismatch(
                (corpus.language, language), (corpus.text, text)
            ):
                raise InputError(
                    f"`auto` is ambiguous: {other} is not in the language of {name}. Name a corpus."
                )
        return choose_corpora(corpora, name, language, text)

    def _rank_corpus(self, name: str) -> tuple[Any, ...]:
        """Return a sort key: native readers first, then the corpora with the most detail."""
        corpus = self.get_corpus(name)
        has_both_measures = corpus.fixations is not None or (
            corpus.measures is not None and {"first_pass", "total"} <= set(corpus.measures)
        )
        return (
            is_custom_corpus(self.path / name),
            corpus.fixations is None,
            len(corpus.reader_names) < 2,
            not has_both_measures,
            -len(corpus.reader_names) * len(corpus.words),
            (self.path / name / LEDGER_FILE).exists(),
            name,
        )

    def _load_task(self, name: str) -> Task:
        source = get_task_source(name)
        directory = self._resolve_root(source.directory, "task") / source.directory
        return self._read_cached(directory, ["task", name], lambda: source.read(directory))

    def _load_corpus(self, name: str) -> Corpus:
        directory = name if is_custom_corpus(self.path / name) else get_corpus_directory_name(name)
        root = self._resolve_root(directory, "corpus")
        return self._read_cached(
            root / directory, ["corpus", name], lambda: read_corpus(root, name)
        )

    def find_vectors_file(self, file: str) -> Path:
        """Return the path of the word vectors `file`. Raises InputError if it is missing."""
        requested = self.path / Path(file).expanduser()
        if self.is_default_vectors(file):
            requested = self._resolve_root("glove", "vectors") / "glove" / GLOVE_FILE
        return require_file(
            requested.parent, requested.name, source=SOURCES["glove"].download_instructions
        )

    def _load_vectors(self, file: str, task: str) -> WordVectors:
        """Load the vectors in `file` for the vocabulary of `task`."""
        path = self.find_vectors_file(file)
        words = (word for split in self.get_task(task).splits for word in split.text.bare_forms)
        return self._read_cached(
            path, ["vectors", self.get_task(task).checksum], lambda: read_vectors(path, words)
        )

    def _load_synonyms(self, task: str) -> Synonyms:
        directory = self._resolve_root("wordnet", "synonyms") / "wordnet"
        text = self.get_task(task).train.text
        return self._read_cached(
            directory, ["synonyms", text.checksum], lambda: read_synonyms(directory, text.forms)
        )

    def _resolve_root(self, directory: str, kind: str) -> Path:
        """Return this data directory or the download cache. A data set never mixes the two."""
        is_published = directory in SOURCES and SOURCES[directory].kind == kind
        if not is_published or contains_files(self.path / directory):
            return self.path
        if self._on_demand:
            download_to_cache(directory, self.path)
        elif not is_cached(directory):
            remedy = f"Or run `harness data fetch {directory}`."
            raise build_missing_data_error(
                directory,
                self.path,
                remedy if SOURCES[directory].is_open else format_license_notice(directory),
            )
        return get_downloads_directory()

    def _read_cached[T](self, source: Path, key: list[Any], read: Callable[[], T]) -> T:
        content = self._get_content_checksum(source)
        return load_or_compute([*key, content], read) if content else read()


def get_directory_name(name: str) -> str:
    """Return the path of the task, corpus or data set `name`, relative to a data directory."""
    return TASKS[name].directory if name in TASKS else get_corpus_directory_name(name)


class SimulatedDirectory(DataDirectory):
    """Simulated files in a temporary directory, parsed by the same readers as real files."""

    def __init__(self, seed: int) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="harness-simulated-")
        super().__init__(Path(self._temporary.name))
        simulated.write_simulated_data(self.path, seed)
        self._seed = seed

    def list_task_names(self) -> list[str]:
        return [simulated.TASK, simulated.SENTENCE_TASK]

    def locate(self, name: str) -> Path | None:
        return self.path / name if contains_files(self.path / name) else None

    def _resolve_root(self, directory: str, kind: str) -> Path:
        """Ignore downloads, so that real data is never reported as simulated."""
        return self.path

    def _load_task(self, name: str) -> Task:
        if name == simulated.SENTENCE_TASK:
            return simulated.build_sentence_task(self._seed)
        return replace(super()._load_task(name), title="Simulated tagging", credit=simulated.CREDIT)

    def _load_corpus(self, name: str) -> Corpus:
        return replace(super()._load_corpus(name), credit=simulated.CREDIT)
