"""Serialization of a plan as a manifest: all that a report needs besides the run records."""

import platform
from collections import defaultdict
from importlib.metadata import version
from typing import Any

from harness.analysis.metadata import CorpusMetadata, Metadata, TaskMetadata
from harness.data import synonyms
from harness.data.corpora.corpus import Corpus
from harness.data.tasks.task import Task
from harness.gaze.reading_times import get_early_column
from harness.gaze.requests import ViewRequest
from harness.hashing import compute_checksum
from harness.methods.predicted import Predicted
from harness.registries.measures import split_measures
from harness.store.manifest import Manifest, StoredCell
from harness.study.cells import Cell
from harness.study.coverage import UnseenCoverage
from harness.study.display_names import check_display_names, describe_unused_display_names
from harness.study.inputs import list_gaze_reads
from harness.study.plan import Plan
from harness.training.surprisal import SurprisalJob

PACKAGES = ("gaze-harness", "ray", "mlflow", "numpy", "scipy", "statsmodels")
MODEL_CREDIT = "on its own terms"
ROLE_AXES = {
    "vectors": "vectors",
    "weights": "encoder",
    "generator_weights": "generator_encoder",
    "predictor_weights": "predictor_encoder",
}


def build_manifest(plan: Plan, budget_hours: float | None = None) -> Manifest:
    """Return the manifest of `plan`, for a sweep with the time budget `budget_hours`.

    Raises InputError if the study's display names do not distinguish its values.
    """
    check_display_names(plan)
    metadata = _build_metadata(plan, budget_hours)
    coverage = UnseenCoverage(plan.inputs)

    def summarize_gaze(cell: Cell) -> dict[str, Any] | None:
        if cell.control or cell.is_synthetic:
            return None
        summary = plan.inputs.summarize_gaze(cell)
        return summary | coverage.summarize(cell) if summary else None

    cells = [
        StoredCell(
            axes=cell.axes,
            tuned=cell.method.tuned,
            choices=[value for value, _ in choices],
            baseline=baseline,
            view=summarize_gaze(cell),
        )
        for cell, choices, baseline in plan.cells
    ]
    runs: dict[str, list[Any]] = {
        "run_id": [run.spec.id for run in plan.runs],
        "cell": [run.cell for run in plan.runs],
        "choice": [run.choice for run in plan.runs],
        "seed": [run.spec.seed for run in plan.runs],
        "rerun": [run.spec.rerun for run in plan.runs],
        "draw": [run.spec.draw for run in plan.runs],
    }
    tuned_axes = (cell.tuned for cell in cells if cell.tuned)
    planted_axes = ["strength"] if any(cell.is_synthetic for cell, *_ in plan.cells) else []
    axes = list(dict.fromkeys([*plan.source.study.named_axes, *tuned_axes, *planted_axes]))
    return Manifest(metadata, axes, cells, runs, plan.contrasts)


def _build_metadata(plan: Plan, budget_hours: float | None) -> Metadata:
    study, data = plan.source.study, plan.inputs.data
    cells = [planned.cell for planned in plan.cells]
    task_names = {cell.task for cell in cells}
    early_columns = _list_early_columns(plan, cells)
    return Metadata(
        name=study.name,
        seeds=study.seeds,
        alpha=study.alpha,
        margins=study.margins,
        description=study.description,
        model_seed=study.model_seed,
        simulation=study.simulation,
        study_file=plan.source.to_yaml(),
        primary_effects=study.primary_effects,
        only=plan.source.only,
        replaced=list(plan.source.replaced),
        tuned_axes=sorted({cell.method.tuned for cell in cells if cell.method.tuned}),
        searched_axes=study.searched_axes,
        example=plan.inputs.find_example_sentence(cells),
        left_out=plan.left_out,
        data_notes=[*plan.data_notes, *describe_unused_display_names(plan)],
        tasks={
            name: _describe_task(data.get_task(name), [cell for cell in cells if cell.task == name])
            for name in data.list_task_names()
            if name in task_names
        },
        corpora={
            name: _describe_corpus(data.get_corpus(name), notes, early_columns.get(name, []))
            for name, notes in plan.inputs.collect_corpus_notes(cells).items()
        },
        resources=_collect_resources(plan, cells),
        is_staged=study.allocation == "staged",
        budget_hours=budget_hours,
        decoders=_list_decoders(plan, cells),
        predictor_learning_rates=_resolve_predictor_rates(plan, cells),
        display_names=study.display_names,
        versions={"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
    )


def _list_decoders(plan: Plan, cells: list[Cell]) -> list[str]:
    names = {cell.encoder.title for cell in cells if cell.encoder.is_pretrained}
    return sorted(name for name in names if plan.inputs.data.get_encoder(name).is_decoder)


def _resolve_predictor_rates(plan: Plan, cells: list[Cell]) -> dict[str, float]:
    rates = {}
    for cell in cells:
        method = cell.method
        if isinstance(method, Predicted) and method.predictor_learning_rate == "auto":
            encoder = method.encoder_settings
            inputs = {
                role: plan.inputs.load_input(request, cell.task)
                for role, request in encoder.get_input_requests().items()
            }
            rates[method.predictor_encoder] = method.resolve_learning_rate(encoder.get_info(inputs))
    return rates


def _describe_task(task: Task, cells: list[Cell]) -> TaskMetadata:
    return TaskMetadata(
        title=task.title,
        metric=task.metric,
        sizes=[task.max_train_size, task.get_dev_size(None), len(task.test)],
        test_units=task.test.gold.unit_count,
        majority_score=task.majority_score,
        kind=task.kind,
        caveat=task.caveat,
        credit=task.credit,
        checksum=task.checksum,
        language=task.language,
        drawn_sizes=_list_sample_sizes(task, cells),
        has_dev_split=task.dev is not None,
    )


def _list_sample_sizes(task: Task, cells: list[Cell]) -> list[list[int]]:
    """Return the distinct training set sizes and development set sizes of `cells`."""
    sizes = {(c.k if isinstance(c.k, int) else None, c.training.dev_size) for c in cells}
    return [
        sorted({k or task.max_train_size for k, _ in sizes}),
        sorted({task.get_dev_size(k, dev_size) for k, dev_size in sizes}),
    ]


def _list_early_columns(plan: Plan, cells: list[Cell]) -> dict[str, list[str]]:
    """Return, by corpus, the columns that the cells read as Early or subtract for Late."""
    columns = defaultdict(set)
    for cell in cells:
        for name, request in list_gaze_reads(cell):
            if isinstance(request, ViewRequest) and {"early", "late"} & {
                *split_measures(request.measure)
            }:
                column = get_early_column(plan.inputs.data.get_corpus(name), request.early)
                columns[name].add(column)
    return {name: sorted(names) for name, names in columns.items()}


def _describe_corpus(corpus: Corpus, notes: dict[str, int], early: list[str]) -> CorpusMetadata:
    return CorpusMetadata(
        notes=notes,
        credit=corpus.credit,
        checksum=corpus.checksum,
        caveat=corpus.caveat,
        language=corpus.language,
        early=early,
        **corpus.sizes,
    )


def _collect_resources(plan: Plan, cells: list[Cell]) -> dict[str, tuple[str, str]]:
    """Return the license text and checksum of the vectors, models and WordNet of `cells`."""
    used: dict[tuple[str, str], set[str]] = defaultdict(set)
    for cell in cells:
        for role, key in plan.inputs.load_input_keys(cell.task, cell.encoder, cell.method):
            if role == "synonyms":
                used["wordnet", synonyms.CREDIT].add(key)
            elif isinstance(job := plan.inputs.objects[key], SurprisalJob):
                used[cell.axes["surprisal_model"], MODEL_CREDIT].add(job.model.checksum)
            elif role in ROLE_AXES and (name := cell.axes.get(ROLE_AXES[role])):
                is_glove = role == "vectors" and "glove.6B" in name
                credit = "GloVe (Pennington et al. 2014), PDDL" if is_glove else MODEL_CREDIT
                used[name, credit].add(key)
    return {name: (credit, compute_checksum(sorted(keys))) for (name, credit), keys in used.items()}
