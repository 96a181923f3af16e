"""Exporting a stored run as a model that loads without the harness.

The store has no weights, so the run is retrained.
"""

import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.data.requests import VectorsRequest
from harness.data.tasks.task import Task, TaskKind
from harness.data.vector_files import read_vectors
from harness.errors import InputError
from harness.gaze.planting import PLANTED
from harness.store.output import Output
from harness.store.records import CorruptRecordError, RunRecord
from harness.store.store import Store
from harness.study.cells import build_cell
from harness.study.inputs import Inputs
from harness.study.plan import open_data
from harness.sweep.prerequisites import resolve_input
from harness.training.spec import RunSpec

if TYPE_CHECKING:
    from harness.models.bilstm.saving import BiLstmExport
    from harness.models.transformer.saving import TransformerExport
    from harness.training.run import Run

ABSOLUTE_TOLERANCE = 1e-3
"""The maximum difference between two float32 computations of one output."""


def export_run(out: str | Path, run_id: str, target: Path, data: Path | None = None) -> float:
    """Retrain the run `run_id` (or an id prefix) of `out`, and save its model in `target`.

    A transformer is saved for transformers, with any LoRA adapter merged into it and also by itself
    in `target/adapter`, for peft. A tagger, which may be a BiLSTM, comes with a tagger.py that tags
    a list of words. A positive control's config.json has `harness_synthetic: true`.

    Args:
        out: A sweep's output directory.
        run_id: The id of a finished run, or a prefix of it.
        target: A new or empty directory.
        data: The sweep's data directory.

    Returns:
        The test score.

    Raises:
        InputError: `target` is not empty; the model needs gaze values as input, has attention
            pooling, or is a BiLSTM for a sentence task; or the recorded predictions cannot be
            reproduced from `data`.
    """
    store = Output(out).open_store()
    latest = store.read_manifest()
    record = _find_record(store, run_id, out)
    manifests = (
        store.select_plan(plan.id).read_manifest() for plan in reversed(store.list_plans())
    )
    containing = (manifest for manifest in manifests if record.run_id in manifest.runs["run_id"])
    simulation = next(containing, latest).metadata.simulation
    _check_empty(target)
    inputs = Inputs(open_data(simulation, data))
    task = inputs.data.get_task(record.params["task"])
    spec = _rebuild_spec(record, inputs)
    _check_supported(record, spec, task)

    import torch

    from harness.sweep.run_executor import get_processor_name
    from harness.training.run import Run

    torch.set_num_threads(record.machine["threads"])
    trained_on = record.machine["processor"]
    device = (
        "cuda" if torch.cuda.is_available() and get_processor_name("cuda") == trained_on else "cpu"
    )
    objects = {key: resolve_input(value, store) for key, value in inputs.objects.items()}
    run = Run(spec, objects, device)
    if run.model.extra_input is not None:
        raise _build_export_error(
            record,
            f"{spec.method.name} adds an input of gaze values, which only the harness computes",
        )
    try:
        export = _prepare_export(run, inputs)
    except InputError as error:
        raise _build_export_error(record, str(error).rstrip(".")) from error
    result = run.finish()
    if not np.allclose(result.predictions, record.predictions, rtol=0, atol=ABSOLUTE_TOLERANCE):
        raise _build_export_error(
            record,
            f"retrained, it scored {result.test_score:.2f} for the recorded "
            f"{record.test_score:.2f}, with other predictions. Use the kind of processor "
            f"({trained_on}) and the torch version ({record.machine['torch']}) that "
            "trained it",
        )
    with tempfile.TemporaryDirectory() as temporary:
        directory, is_planted = Path(temporary), record.params.get("signal") == PLANTED
        export.save(directory, {"harness_synthetic": True} if is_planted else {})
        for outputs in export.compute_saved_outputs(directory, task.test.text):
            if not _outputs_match(outputs, record.predictions, task.kind):
                raise _build_export_error(
                    record, "the saved model's predictions differ from the recorded ones"
                )
        _check_empty(target)  # again, because training takes time
        target.mkdir(parents=True, exist_ok=True)
        for file in directory.iterdir():
            shutil.move(file, target)
    return result.test_score


def _check_supported(record: RunRecord, spec: RunSpec, task: Task) -> None:
    if task.kind == "tagging":
        return
    if not spec.encoder.is_pretrained:
        raise _build_export_error(
            record, "a BiLSTM is exported only as a tagger. Use a pretrained encoder for this task"
        )
    if spec.encoder.pooling == "attention":
        raise _build_export_error(
            record, "its attention pooling is not part of a Hugging Face model"
        )


def _prepare_export(run: "Run", inputs: Inputs) -> "BiLstmExport | TransformerExport":
    """Return the object that saves the model of `run`, once it is trained."""
    from harness.models.bilstm.saving import BiLstmExport
    from harness.models.transformer.saving import TransformerExport

    settings, model, label_names = run.spec.encoder, run.model, run.task.label_names
    encoder: Any = model.encoder
    if settings.is_pretrained:
        files = inputs.data.get_encoder(settings.title)
        tagger = model.tagger if model.kind == "tagging" else None
        return TransformerExport(encoder, tagger, files, settings.title, label_names)
    vectors = None
    if isinstance(request := settings.get_input_requests().get("vectors"), VectorsRequest):
        vectors = read_vectors(inputs.data.find_vectors_file(request.file), None)
    return BiLstmExport(encoder, model.tagger, vectors, label_names)


def _outputs_match(outputs: np.ndarray, predictions: np.ndarray, kind: TaskKind) -> bool:
    """Return whether `outputs` give `predictions`. Rounding may reorder two nearly equal logits."""
    if kind == "regression":
        return bool(np.allclose(outputs[:, 0], predictions, rtol=0, atol=ABSOLUTE_TOLERANCE))
    recorded_logits = outputs[np.arange(len(outputs)), predictions]
    return bool((outputs.max(axis=1) - recorded_logits <= ABSOLUTE_TOLERANCE).all())


def _check_empty(target: Path) -> None:
    if any(path.is_file() for path in (target, *target.parents)) or any(target.glob("*")):
        raise InputError(f"{target} is not an empty directory. Use a new path.")


def _find_record(store: Store, prefix: str, out: str | Path) -> RunRecord:
    matches = [run_id for run_id in store.list_run_ids() if run_id.startswith(prefix)]
    if len(matches) != 1:
        raise InputError(
            f"{len(matches)} finished runs have an id that starts with '{prefix}'. "
            f"Take a run_id whose status is done from {out}/runs.csv."
        )
    try:
        return store.read_record(matches[0])
    except CorruptRecordError:
        raise InputError(f"The record of run {matches[0]} is corrupt. Rerun the sweep.") from None


def _rebuild_spec(record: RunRecord, inputs: Inputs) -> RunSpec:
    params = record.params
    cell = build_cell(params)
    spec = RunSpec(
        cell.task,
        cell.encoder,
        cell.method,
        cell.training,
        inputs.load_input_keys(cell.task, cell.encoder, cell.method),
        None if params["k"] == "full" else params["k"],
        *(params[name] for name in ("seed", "model_seed", "rerun", "draw")),
    )
    if changed := [role for role, key in spec.inputs if record.inputs.get(role) != key]:
        raise _build_export_error(
            record, f"the data for its {changed[0]} has changed. Pass the sweep's --data"
        )
    if spec.id != record.run_id:
        raise _build_export_error(
            record, "this version of the harness trains it differently. Rerun the sweep"
        )
    return spec


def _build_export_error(record: RunRecord, reason: str) -> InputError:
    return InputError(f"Run {record.run_id} cannot be exported: {reason}.")
