"""Loading and caching of the prepared inputs of a plan's runs, keyed by checksum."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

from harness.data.cache import load_or_compute
from harness.data.directory import DataDirectory
from harness.data.requests import EncoderRequest, InputRequest, SynonymsRequest, VectorsRequest
from harness.gaze.recorded_paths import RecordedPaths
from harness.gaze.requests import (
    CorpusRequest,
    PathsRequest,
    ReadingTimesRequest,
    ViewRequest,
    ViewUnavailableError,
)
from harness.gaze.signals import RESIDUAL
from harness.gaze.summary import (
    adapt_summary_to_residual,
    build_example_sentence,
    summarize_paths,
    summarize_view,
)
from harness.gaze.surprisal_inputs import SurprisalRequest, TokenValuesRequest, load_token_values
from harness.gaze.view_cache import ViewCache
from harness.methods.binned import BinnedMethod
from harness.models.config import EncoderInfo, EncoderSettings
from harness.predictor.config import PredictionRequest
from harness.predictor.jobs import PredictionJob, PredictorJob
from harness.scanpath.cache import GeneratorPrerequisite
from harness.scanpath.config import GeneratorRequest
from harness.study.axes import get_axis_parsers
from harness.study.cells import Cell
from harness.training.method import Method
from harness.training.surprisal import SurprisalJob, build_surprisal_job


def list_gaze_reads(cell: Cell) -> Iterator[tuple[str, CorpusRequest]]:
    """Yield the name of each corpus that `cell` reads, with the request that reads it."""
    for request in cell.method.get_input_requests().values():
        source = request.paths if isinstance(request, GeneratorRequest) else request
        if isinstance(source, CorpusRequest):
            for name in source.corpus.split("+"):
                yield name, source


class Inputs:
    def __init__(self, data: DataDirectory) -> None:
        self.data = data
        self.objects: dict[str, Any] = {}
        self._views = ViewCache(data)
        self._get_generator_job = cache(self._build_generator_job)
        self._get_prediction_job = cache(self._build_prediction_job)
        self._get_surprisal_job = cache(self._build_surprisal_job)
        self._get_token_values = cache(partial(load_token_values, self._views))
        self._get_view_summary = cache(self._summarize_view)
        self._get_path_summary = cache(summarize_paths)
        self._get_encoder_info = cache(self._load_encoder_info)
        self.load_input_keys = cache(self._load_input_keys)

    def get_skip_reason(self, cell: Cell) -> str | None:
        """Return the reason why `cell` cannot run, or None if it can."""
        task, method = self.data.get_task(cell.task), cell.method
        if isinstance(cell.k, int) and cell.k >= task.max_train_size:
            return (
                f"{cell.task} has only {task.max_train_size:,} training examples, which `k: full` "
                "uses"
            )
        signal = cell.axes.get("signal", "gaze")
        if signal != "gaze" and signal not in get_axis_parsers(type(method))["signal"].choices:
            noun = "control" if cell.control or cell.is_synthetic else "signal"
            return f"{method.name} has no {signal} {noun}"
        if (
            cell.is_synthetic
            and isinstance(method, BinnedMethod)
            and not method.supports_planting()
        ):
            return f"{method.name} redefines `strength`, and so has no planted control"
        if reason := method.get_skip_reason(
            task.kind, self._get_encoder_info(cell.encoder, cell.task)
        ):
            return reason
        try:
            for request in method.get_input_requests().values():
                self.load_input(request, cell.task)
        except ViewUnavailableError as unavailable:
            return str(unavailable)
        return None

    def canonicalize(self, cell: Cell) -> Cell:
        """Return the canonical form of `cell`, which equivalent cells share."""
        method = cell.method.canonicalize(self._get_encoder_info(cell.encoder, cell.task))
        return cell if method == cell.method else replace(cell, method=method)

    def summarize_gaze(self, cell: Cell) -> dict[str, Any] | None:
        """Return statistics of the view or the generator's training scanpaths of `cell`, if any."""
        requests = cell.method.get_input_requests()
        if isinstance(generator := requests.get("generator"), GeneratorRequest):
            return self._get_path_summary(self._views.get_paths(generator.paths, cell.task))
        view = requests.get("gaze")
        if not isinstance(view, ViewRequest):
            return None
        summary = self._get_view_summary(view, cell.task)
        return (
            adapt_summary_to_residual(summary) if cell.axes.get("signal") == RESIDUAL else summary
        )

    def find_example_sentence(self, cells: Iterable[Cell]) -> dict[str, Any] | None:
        """Return a sentence to plot, from the first corpus of `cells` with the most measures."""
        requests = (
            cell.method.get_input_requests().get("gaze") for cell in cells if not cell.is_synthetic
        )
        sources = dict.fromkeys(
            (name, request.early)
            for request in requests
            if isinstance(request, ViewRequest)
            for name in request.corpus.split("+")
        )
        examples = [build_example_sentence(self._views, name, early) for name, early in sources]
        usable = (example for example in examples if example["measures"])
        return max(usable, key=lambda example: len(example["measures"]), default=None)

    def collect_corpus_notes(self, cells: Iterable[Cell]) -> dict[str, dict[str, int]]:
        """Return the counts of dropped or imputed items for each corpus that `cells` read."""
        notes: dict[str, dict[str, int]] = {}
        reads = dict.fromkeys(
            (name, request, cell.task) for cell in cells for name, request in list_gaze_reads(cell)
        )
        for name, request in dict.fromkeys(read[:2] for read in reads):
            notes.setdefault(name, {}).update(self._views.get_notes(name, request))
        for name, _, task in reads:
            if count := len(self._views.get_test_sentences(name, task)):
                notes[name][f"sentences in the test set of {task}, left out for that task"] = count
        return notes

    def describe_test_overlaps(self, cell: Cell) -> list[str]:
        """Return a line for each corpus of `cell` with sentences in its task's test set."""
        names = dict.fromkeys(name for name, _ in list_gaze_reads(cell))
        return [
            f"Gaze sentences of {name} in the test set of {cell.task}, left out for it: {count:,}."
            for name in names
            if (count := len(self._views.get_test_sentences(name, cell.task)))
        ]

    def _load_input_keys(
        self, task: str, encoder: EncoderSettings, method: Method
    ) -> tuple[tuple[str, str], ...]:
        """Load a run's inputs into `objects`, and return their (role, checksum) pairs."""
        by_role = {"task": self.data.get_task(task), **self._load_encoder_inputs(encoder, task)}
        for role, request in method.get_input_requests().items():
            by_role[role] = self.load_input(request, task)
        self.objects.update((item.checksum, item) for item in by_role.values())
        return tuple((role, item.checksum) for role, item in by_role.items())

    def _load_encoder_inputs(self, encoder: EncoderSettings, task: str) -> dict[str, Any]:
        requests = encoder.get_input_requests()
        return {role: self.load_input(request, task) for role, request in requests.items()}

    def _load_encoder_info(self, encoder: EncoderSettings, task: str) -> EncoderInfo:
        return encoder.get_info(self._load_encoder_inputs(encoder, task))

    def load_input(self, request: InputRequest, task: str) -> Any:
        """Return the prepared data of `request` for `task`, or raise ViewUnavailableError."""
        match request:
            case ViewRequest():
                return self._views.get_view(request, task)
            case PathsRequest():
                return self._views.get_paths(request, task)
            case ReadingTimesRequest():
                return self._views.get_raw_times(request, task)
            case GeneratorRequest():
                return self._get_generator_job(request, self._views.get_paths(request.paths, task))
            case PredictionRequest():
                return self._get_prediction_job(request, task)
            case SurprisalRequest():
                return self._get_surprisal_job(request)
            case TokenValuesRequest():
                return self._get_token_values(request, task)
            case EncoderRequest():
                return self.data.get_encoder(request.name)
            case SynonymsRequest():
                return self.data.get_synonyms(task)
            case VectorsRequest():
                return self.data.get_vectors(request.file, task)
        raise TypeError(f"Unsupported input request: {request!r}")

    def load_predictor(self, request: PredictionRequest, task: str | None) -> PredictorJob:
        """Return the job that trains the predictor of `request`, or raise ViewUnavailableError.

        Without a `task`, the signal must be `gaze` or `permuted`, and no sentence is left out.
        """
        sources = {role: self.load_input(source, task or "") for role, source in request.sources}
        return PredictorJob.from_sources(
            request, sources, self.data.get_task(task) if task else None
        )

    def _build_prediction_job(self, request: PredictionRequest, task: str) -> PredictionJob:
        texts = tuple(split.text for split in self.data.get_task(task).splits)
        return PredictionJob(self.load_predictor(request, task), texts)

    def _build_generator_job(
        self, request: GeneratorRequest, recorded: RecordedPaths
    ) -> GeneratorPrerequisite:
        return GeneratorPrerequisite(request, recorded, self.data.get_encoder(request.encoder))

    def _build_surprisal_job(self, request: SurprisalRequest) -> SurprisalJob:
        model = self.data.get_encoder(request.model)
        return build_surprisal_job(request, self.data.get_corpus(request.corpus), model)

    def _summarize_view(self, request: ViewRequest, task: str) -> dict[str, Any]:
        view, task_data = self._views.get_view(request, task), self.data.get_task(task)
        return load_or_compute(
            ["summary", view.checksum, task_data.checksum], lambda: summarize_view(view, task_data)
        )
