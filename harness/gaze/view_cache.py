"""Memoized gaze views, scanpaths and raw times for the corpora of a data directory."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache
from itertools import combinations

import numpy as np

from harness.data.cache import load_or_compute
from harness.data.corpora.duplicates import have_common_recordings
from harness.data.directory import DataDirectory
from harness.data.tables.table import merge_notes
from harness.errors import InputError
from harness.gaze.raw_times import RawTimes, build_raw_times
from harness.gaze.readers import ReaderSelection, find_unread_sentences, select_readers
from harness.gaze.reading_times import ReadingTimes, compute_reading_times
from harness.gaze.recorded_paths import (
    RecordedPaths,
    extract_recorded_paths,
    pool_paths,
    reassign_splits,
)
from harness.gaze.requests import (
    ALL_READERS,
    ANY_MEASURE,
    CorpusRequest,
    EarlyDefinition,
    PathsRequest,
    ReadingTimesRequest,
    ViewRequest,
    ViewUnavailableError,
)
from harness.gaze.splits import EXCLUDED, align_splits, find_test_sentences
from harness.gaze.standardization import Observations, pool_observations, standardize_measure
from harness.gaze.views import View, build_view, join_views
from harness.registries.aggregations import AGGREGATIONS
from harness.registries.measures import MEASURES, split_measures

Splits = tuple[str, ...]
"""The split of each sentence of one corpus."""
Exclusions = tuple[tuple[int, ...], ...]
"""For each corpus of a pool, the indices of the sentences to exclude."""


class ViewCache:
    def __init__(self, data: DataDirectory) -> None:
        self._data = data
        self._get_times = cache(self._compute_times)
        self._get_z_scores = cache(self._compute_observations)
        self._get_view = cache(self._load_view)
        self._get_joined_view = cache(self._join_views)
        self._get_paths = cache(self._compute_paths)
        self._get_raw_times = cache(self._compute_raw_times)
        self._get_splits = cache(self._assign_splits)
        self.get_test_sentences = cache(self._find_test_sentences)

    def get_reading_times(
        self,
        name: str,
        trim_start: bool,
        early: EarlyDefinition = "first_pass",
        readers: str = ALL_READERS,
    ) -> ReadingTimes:
        """Return the result of `compute_reading_times` for `readers` of the corpus `name`."""
        has_choice = self._data.get_corpus(name).has_selective_go_past
        times = self._get_times(name, trim_start, early if has_choice else "first_pass")
        indices = self._select_readers(name, readers)
        return times if indices is None else times.select_readers(indices)

    def get_view(self, request: ViewRequest, task: str | None = None) -> View:
        """Return a view, without the sentences that occur in the test set of `task`.

        Raises:
            ViewUnavailableError: The corpus lacks the data for the view.
            InputError: Two pooled corpora share recordings, or only this draw of readers lacks it.
        """
        return self._load_for_task(self._get_joined_view, request, task)

    def get_paths(self, request: PathsRequest, task: str | None = None) -> RecordedPaths:
        """Return the recorded scanpaths. `task` and the errors are as in `get_view`."""
        return self._load_for_task(self._get_paths, request, task)

    def get_raw_times(self, request: ReadingTimesRequest, task: str | None = None) -> RawTimes:
        """Return the unstandardized measures. `task` and the errors are as in `get_view`."""
        return self._load_for_task(self._get_raw_times, request, task)

    def get_observations(self, request: ViewRequest, task: str | None = None) -> Observations:
        """Return the z-scores of the one measure of `request`, with their words' source rows.

        `task` and the errors are as in `get_view`.
        """
        return self._load_for_task(self._pool_observations, request, task)

    def check_view(self, request: ViewRequest) -> None:
        """Raise ViewUnavailableError if `request` needs single readers from a corpus of means."""
        aggregation = AGGREGATIONS[request.view]
        is_spread = request.level == "token" and not aggregation.is_z_score
        for name in request.corpus.split("+") if aggregation.is_local or is_spread else ():
            if self._data.get_corpus(name).is_aggregated:
                level = "" if aggregation.is_local else "token-level "
                raise ViewUnavailableError(
                    f"{name} has one value a word, as a corpus of means does, and so no "
                    f"{level}{request.view}"
                )

    def get_notes(self, name: str, request: CorpusRequest) -> dict[str, int]:
        """Return counts of the values of the corpus `name` dropped or imputed for `request`."""
        measures = []
        if isinstance(request, ViewRequest) and request.measure != ANY_MEASURE:
            measures = split_measures(request.measure)
        source = ReadingTimesRequest(name, request.trim_start, readers=request.readers)
        if not isinstance(request, PathsRequest):
            source = replace(source, early=request.early)
        corpus = self._data.get_corpus(name)
        key = ["notes", measures, asdict(source), corpus.content_checksum, corpus.notes]
        return load_or_compute(key, lambda: self._compute_notes(source, measures))

    def _load_for_task[R: (ViewRequest, PathsRequest, ReadingTimesRequest), T](
        self, load: Callable[[R, Exclusions], T], request: R, task: str | None
    ) -> T:
        """Call `load`. Tasks with equal exclusions share its results."""
        names = request.corpus.split("+")
        exclusions = tuple(self.get_test_sentences(name, task) if task else () for name in names)
        try:
            return load(request, exclusions)
        except ViewUnavailableError as reason:
            selection = ReaderSelection.parse(request.readers)
            if not selection.draw:
                raise
            # Planning skips a cell by its first draw, and cannot skip only some of its seeds.
            load(replace(request, readers=str(replace(selection, draw=None))), exclusions)
            raise InputError(
                f"With the sample `readers: {request.readers}`, {reason}. Use a larger count."
            ) from None

    def _find_test_sentences(self, name: str, task: str) -> tuple[int, ...]:
        return tuple(find_test_sentences(self._data.get_corpus(name), self._data.get_task(task)))

    def _select_readers(self, name: str, readers: str) -> np.ndarray | None:
        """Return the result of `select_readers`, or None for all readers."""
        if readers == ALL_READERS:
            return None
        try:
            return select_readers(self._data.get_corpus(name), readers)
        except ViewUnavailableError as reason:
            raise ViewUnavailableError(f"{name} {reason}") from None

    def _assign_splits(
        self, corpus: str, exclusions: Exclusions, readers: str
    ) -> dict[str, Splits]:
        if readers != ALL_READERS:
            all_splits = self._get_splits(corpus, exclusions, ALL_READERS)
            return {
                name: self._exclude_unread_sentences(name, splits, readers)
                for name, splits in all_splits.items()
            }
        corpora = {name: self._data.get_corpus(name) for name in corpus.split("+")}
        for first, second in combinations(corpora, 2):
            if have_common_recordings(corpora[first], corpora[second]):
                raise InputError(
                    f"The corpus '{corpus}' would count recordings twice: {first} and {second} "
                    "contain the same ones. Remove one of them from the pool."
                )
        aligned = align_splits(list(corpora.values()))
        for splits, indices in zip(aligned, exclusions, strict=True):
            splits[list(indices)] = EXCLUDED
        return {name: tuple(splits.tolist()) for name, splits in zip(corpora, aligned, strict=True)}

    def _exclude_unread_sentences(self, name: str, splits: Splits, readers: str) -> Splits:
        """Exclude the texts that none of `readers` read, which would look skipped by all."""
        indices = self._select_readers(name, readers)
        assert indices is not None
        is_unread = find_unread_sentences(self._data.get_corpus(name), indices)
        retained = tuple(np.where(is_unread, EXCLUDED, splits).tolist())
        for kind, names in (("training", {"train"}), ("held-out", {"dev", "test"})):
            if names & set(splits) and not names & set(retained):
                raise ViewUnavailableError(f"{name} has no {kind} text that those readers read")
        return retained

    def _join_views(self, request: ViewRequest, exclusions: Exclusions) -> View:
        views = [
            self._find_view(replace(request, measure=measure), exclusions)
            for measure in split_measures(request.measure)
        ]
        return join_views(views) if len(views) > 1 else views[0]

    def _find_view(self, request: ViewRequest, exclusions: Exclusions) -> View:
        measures = [request.measure]
        if request.measure == ANY_MEASURE:
            first_corpus = self._data.get_corpus(request.corpus.partition("+")[0])
            measures = [*MEASURES, *first_corpus.custom_measures]
        reasons = {}
        for measure in measures:
            view = self._get_view(replace(request, measure=measure), exclusions)
            if not isinstance(view, str):
                return view
            reasons[measure] = view
        raise ViewUnavailableError(reasons.get("total", view))

    def _load_view(self, request: ViewRequest, exclusions: Exclusions) -> View | str:
        """Return the view, or the reason why it is unavailable."""
        corpora = map(self._data.get_corpus, request.corpus.split("+"))
        key = ["view", asdict(request), [corpus.content_checksum for corpus in corpora], exclusions]
        return load_or_compute(key, lambda: self._compute_view_or_reason(request, exclusions))

    def _compute_view_or_reason(self, request: ViewRequest, exclusions: Exclusions) -> View | str:
        try:
            observed = self._pool_observations(request, exclusions)
            self.check_view(request)
        except ViewUnavailableError as reason:
            return str(reason)
        try:
            return build_view(observed, request)
        except ViewUnavailableError as reason:
            return f"{request.corpus} {reason}"

    def _pool_observations(self, request: ViewRequest, exclusions: Exclusions) -> Observations:
        source = ReadingTimesRequest("", request.trim_start, request.early, request.readers)
        splits_by_name = self._get_splits(request.corpus, exclusions, request.readers)
        return pool_observations(
            [
                self._get_z_scores(replace(source, corpus=name), request.measure, splits)
                for name, splits in splits_by_name.items()
            ]
        )

    def _compute_notes(self, source: ReadingTimesRequest, measures: list[str]) -> dict[str, int]:
        name, readers = source.corpus, source.readers
        notes = dict(self.get_reading_times(name, source.trim_start, source.early).notes)
        if measures or readers != ALL_READERS:
            splits = self._get_splits(name, ((),), readers)[name]
            notes |= merge_notes([self._get_z_scores(source, m, splits).notes for m in measures])
            note = f"sentences that no reader of `readers: {readers}` read, left out"
            if ReaderSelection.parse(readers).count:
                note += " (in the first draw)"
            notes[note] = splits.count(EXCLUDED)
        return merge_notes([notes])

    def _compute_paths(self, request: PathsRequest, exclusions: Exclusions) -> RecordedPaths:
        parts = []
        for name, splits in self._get_splits(request.corpus, exclusions, request.readers).items():
            indices = self._select_readers(name, request.readers)
            try:
                recorded = extract_recorded_paths(
                    self._data.get_corpus(name),
                    trim_start=request.trim_start,
                    reader_indices=indices,
                )
            except ViewUnavailableError as reason:
                raise ViewUnavailableError(f"{name} {reason}") from None
            parts.append(reassign_splits(recorded, np.array(splits)))
        pooled = pool_paths(parts)
        for split in ("train", "dev"):
            if not len(pooled.get_split_indices(split)):
                raise ViewUnavailableError(
                    f"{request.corpus} has no {split} sentence outside the task's test set"
                )
        return pooled

    def _compute_raw_times(self, request: ReadingTimesRequest, exclusions: Exclusions) -> RawTimes:
        parts = {}
        for name, splits in self._get_splits(request.corpus, exclusions, request.readers).items():
            times = self.get_reading_times(name, request.trim_start, request.early, request.readers)
            parts[name] = self._data.get_corpus(name), times, np.array(splits)
        return build_raw_times(parts)

    def _compute_times(self, name: str, trim_start: bool, early: EarlyDefinition) -> ReadingTimes:
        corpus = self._data.get_corpus(name)
        try:
            return compute_reading_times(corpus, trim_start, early)
        except InputError as error:
            raise InputError(f"{self._data.locate(name)}: {error}") from None

    def _compute_observations(
        self, source: ReadingTimesRequest, measure: str, splits: Splits
    ) -> Observations:
        name = source.corpus
        corpus = self._data.get_corpus(name)
        times = self.get_reading_times(name, source.trim_start, source.early, source.readers)
        if measure in times.rows and "train" not in splits and corpus.training_sentences.any():
            raise ViewUnavailableError(
                f"{name} has only sentences that a test set or the pool holds out"
            )
        try:
            return standardize_measure(corpus, times, measure, np.array(splits))
        except ViewUnavailableError as reason:
            raise ViewUnavailableError(f"{name} {reason}") from None
