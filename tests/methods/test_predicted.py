"""`method: predicted`: its predictors, their schedule and storage, and `harness gaze predict`."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from typer.testing import CliRunner

from harness.cli import app
from harness.cluster.resources import Capacity, NodeType
from harness.cluster.trials import Worker
from harness.data.text import Text
from harness.errors import InputError
from harness.gaze.layout import RowLayout
from harness.gaze_api import predict_gaze
from harness.methods.predicted import Predicted
from harness.predictor.features import SurfaceFeatures
from harness.predictor.jobs import PredictorJob
from harness.predictor.table import build_table, look_up_rows
from harness.store.checkpoints import Checkpoints
from harness.store.filesystem import FileSystem
from harness.store.store import Store
from harness.sweep.prerequisite_trials import PrerequisiteTrials
from harness.sweep.prerequisites import find_prerequisites, resolve_input
from harness.sweep.workload import Workload
from harness.training.checkpoint import CheckpointSaver, load_checkpoint
from harness.training.prerequisite import Artifact
from tests.support.builders import build_plan
from tests.support.runs import build_run, get_inputs, resolve_in_memory

GRID = {"method": "predicted", "corpus": "planted", "predictor_epochs": 1}
CPU_MACHINE = Capacity([NodeType({"CPU": 2})])
SENTENCES = st.lists(st.lists(st.text("abé", min_size=1), min_size=1), min_size=2, unique_by=tuple)


def load_job(data, task="toy", **axes):
    method = Predicted(**{"corpus": "planted", "predictor_epochs": 1} | axes)
    return get_inputs(data).load_input(method.get_prediction_request(), task)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    return Store(tmp_path)


def predict_positions(text):
    """Return each word's length and position."""
    rows = [(len(word), index) for words in text.to_sentences() for index, word in enumerate(words)]
    return np.array(rows, float)


@given(SENTENCES, st.randoms())
def test_table_returns_standardized_rows_for_any_subset(sentences, rng):
    text = Text.from_tokens(sentences)
    table = build_table(predict_positions, [text], RowLayout("continuous", 2))
    subset = np.array(rng.choices(range(len(text)), k=3))
    raw = predict_positions(text)
    expected = (raw - raw.mean(axis=0)) / np.where(raw.std(axis=0), raw.std(axis=0), 1)
    rows = look_up_rows(table, text.select(subset))
    np.testing.assert_allclose(rows, expected[text.get_word_indices(subset)], atol=0.01)


def test_punctuation_shares_row_of_its_word():
    pair = Text.from_tokens([["Do", "n't", "go", "."], ["No"]], parts=2)
    table = build_table(predict_positions, [pair], RowLayout("continuous", 2))
    # Readers see "Don't go." and "No".
    lengths = np.array([5, 5, 3, 3, 2])
    expected = (lengths - lengths.mean()) / lengths.std()
    np.testing.assert_allclose(look_up_rows(table, pair)[:, 0], expected, atol=0.01)
    with pytest.raises(KeyError, match="without predictions"):
        look_up_rows(table, Text.from_tokens([["Yes"]]))


def test_corpus_word_does_not_count_itself():
    features = SurfaceFeatures(Text.from_tokens([["aa", "bb", "bb"], ["cccc"]]))
    singleton = features.compute(Text.from_tokens([["aa"]]), is_counted=True)
    np.testing.assert_array_equal(singleton, features.compute(Text.from_tokens([["zz"]])))


def test_each_permutation_has_one_predictor(tmp_path):
    plan = build_plan(tmp_path, GRID | {"signal": ["gaze", "surface"]}, seeds=10)
    seeds, keys = {}, set()
    for spec in (run.spec for run in plan.runs if run.spec.method.name == "predicted"):
        seeds.setdefault(spec.method.signal, []).append(spec.method.predictor_seed)
        keys.add(dict(spec.inputs)["predictions"])
        assert spec.method.signal != "permuted" or spec.draw == spec.method.predictor_seed
    assert seeds["gaze"] == seeds["surface"] == [0, 0, 1, 1, 2, 2, 0, 0, 1, 1]
    assert (seeds["permuted"], len(keys)) == ([0, 0, 1, 1, 2, 2, 3, 3, 4, 4], 11)


def test_fixed_predictor_seed_keeps_distinct_permutations():
    method = Predicted(predictor_seed=7, signal="permuted")
    assert [method.resolve_for_seed(index).predictor_seed for index in (0, 1, 2)] == [7, 7, 8]
    assert replace(method, signal="gaze").resolve_for_seed(2).predictor_seed == 7


def test_tasks_share_gaze_predictor(toy_data):
    def count_predictors(signal):
        jobs = (load_job(toy_data, task, signal=signal) for task in ("toy", "rte"))
        return len({job.predictor.checksum for job in jobs})

    assert (count_predictors("gaze"), count_predictors("surface")) == (1, 2)


def test_manipulation_check_passes_only_for_gaze(toy_data):
    gaze, permuted = (
        build_run(toy_data, method="predicted", signal=signal, epochs=1).finish().diagnostics
        for signal in ("gaze", "permuted")
    )
    assert gaze["predictor_advantage"] > 0.02 > permuted["predictor_advantage"]
    assert gaze["predictor_advantage"] == gaze["predictor_surface_loss"] - gaze["predictor_loss"]


def test_resumed_predictor_ignores_held_out_gaze(toy_data, monkeypatch):
    monkeypatch.setenv("HARNESS_LONG_RUN_SECONDS", "0")
    job, saved = load_job(toy_data, predictor_epochs=2).predictor, []
    first = job.start_training(job.inputs, "cpu")
    first.train_epoch()
    CheckpointSaver(first, saved.append)()
    first.train_epoch()
    view = job.inputs["gaze"]
    shuffled = replace(view, held_out_counts=view.held_out_counts[::-1].copy())
    second = job.start_training({"gaze": shuffled}, "cpu")
    second.restore(load_checkpoint(saved[0]))
    second.train_epoch()
    expected, result = first.get_result(), second.get_result()
    np.testing.assert_equal(result.arrays, expected.arrays)
    assert result.facts["held_out_loss"] > expected.facts["held_out_loss"]


def test_pretrained_predictor_restores_and_reads_long_sentences(toy_data):
    job = load_job(toy_data, predictor_encoder="tiny-bert", measure="early+late").predictor
    result, view = resolve_in_memory(job), job.inputs["gaze"]
    predictor = job.restore_predictor(result, job.inputs)
    probabilities = predictor.predict(view.held_out_text)
    loss = -(view.held_out_counts * np.log(probabilities)).sum(axis=1).mean() / 2
    assert loss == pytest.approx(result.facts["held_out_loss"], rel=1e-4)
    # Past the encoder's 512 tokens, two words of one length still differ.
    rows = [
        predictor.predict(Text.from_tokens([["baki"] * 600 + [w]]))[-1] for w in ("zozo", "bubu")
    ]
    assert not np.allclose(*rows)


def build_workload(plan, store, capacity=CPU_MACHINE):
    specs = [run.spec for run in plan.runs]
    return Workload.from_specs(specs, plan.inputs.objects, capacity, store).select_runs(specs)


def list_result_checksums(workload):
    objects = workload.objects | workload.prerequisites.results
    return [key for key, value in objects.items() if isinstance(value, Artifact)]


def execute_prerequisites(plan, store, tmp_path):
    """Return the kind of each result in the order of storing, and each ready run's error."""
    workload, kinds, errors = build_workload(plan, store), [], []
    specs = workload.specs

    def store_result(job, result):
        job.write_result(result, store.get_prerequisite_file(job.kind, job.checksum))
        kinds.append(job.kind)

    source = PrerequisiteTrials(
        workload, Checkpoints(FileSystem(tmp_path)), Console(quiet=True), store_result
    )
    source.call_when_ready(specs, lambda ready: errors.extend(map(source.get_error, ready)))
    while trial := source.suggest_trial("trial"):
        inputs = {key: workload.objects[key] for key in trial.input_keys}
        for result in trial.job(Worker("cpu", inputs.__getitem__, lambda c: c, pytest.fail)):
            source.handle_result("trial", result)
    assert source.is_done
    # The driver keeps no predictor's weights, which no run reads.
    assert set(list_result_checksums(workload)) <= {key for s in specs for _, key in s.inputs}
    return kinds, errors


def test_predictions_are_computed_once_after_predictor(tmp_path, store, monkeypatch):
    plan = build_plan(tmp_path, GRID)
    assert execute_prerequisites(plan, store, tmp_path) == (["predictor", "prediction"], ["", ""])
    monkeypatch.delattr(PredictorJob, "restore_predictor")
    assert execute_prerequisites(plan, store, tmp_path) == ([], ["", ""])
    other_store = Store(tmp_path / "other")
    assert execute_prerequisites(plan, other_store, tmp_path)[0] == ["predictor", "prediction"]
    assert other_store.list_prerequisites() == store.list_prerequisites()


def test_cached_predictor_is_loaded_only_for_missing_predictions(tmp_path, store):
    plan = build_plan(tmp_path, GRID)
    (job,) = (item for item in plan.inputs.objects.values() if hasattr(item, "predictor"))
    job.predictor.write_result(resolve_in_memory(job.predictor), job.predictor.cache_path)
    assert list_result_checksums(build_workload(plan, store)) == [job.predictor.checksum]
    assert execute_prerequisites(plan, store, tmp_path) == (["predictor", "prediction"], ["", ""])
    assert list_result_checksums(build_workload(plan, Store(tmp_path / "other"))) == [job.checksum]


@pytest.mark.parametrize(("job_bytes", "expected_count"), [(0, 8), (6e9, 4), (9e9, 1), (20e9, 1)])
def test_predictor_memory_limits_worker_count(
    tmp_path, store, monkeypatch, job_bytes, expected_count
):
    # A predictor and its predictions, beside runs of just over 1 GB each.
    monkeypatch.setattr(PredictorJob, "estimate_bytes", lambda job: job_bytes)
    plan = build_plan(tmp_path, GRID | {"predictor_seed": 0}, seeds=4)
    machine = Capacity([NodeType({"CPU": 8})], memory_bytes=15e9)
    assert build_workload(plan, store, machine).worker_count == expected_count


def test_failed_predictor_fails_only_its_runs(tmp_path, store):
    plan = build_plan(tmp_path, GRID)
    (job,) = (item for item in plan.inputs.objects.values() if hasattr(item, "predictor"))
    job.predictor.inputs["gaze"].counts[0] = np.nan
    kinds, (baseline_error, arm_error) = execute_prerequisites(plan, store, tmp_path)
    assert (kinds, baseline_error) == ([], "")
    assert "Lower predictor_learning_rate" in arm_error


def test_predictions_of_gpu_predictor_bypass_cache(toy_data, store):
    job = load_job(toy_data)
    predictor, path = (
        job.predictor,
        store.get_prerequisite_file("predictor", job.predictor.checksum),
    )
    job.write_result(resolve_in_memory(job), job.cache_path)
    predictor.write_result(trained := resolve_in_memory(predictor), predictor.cache_path)
    predictor.write_result(trained, path)
    assert find_prerequisites([job], store, uses_gpus=False).cached == [job]
    predictor.write_result(replace(trained, facts={"held_out_loss": 9.0}), path)
    assert resolve_input(job, store).facts["predictor_loss"] == 9.0
    assert resolve_input(job).facts["predictor_loss"] == trained.facts["held_out_loss"]


def test_command_and_function_give_values_that_follow_tags(toy_data, store):
    test = toy_data.get_task("toy").test
    sentences = [" ".join(words) for words in test.text.to_sentences()]
    frame = predict_gaze(sentences, "planted", data=toy_data.path, predictor_epochs=2)
    tags = np.array(toy_data.get_task("toy").label_names)[test.labels]
    means = frame["early"].groupby(tags).mean()
    assert means["NOUN"] < means["VERB"] < means["ADJ"] < means["ADV"]

    arguments = ["gaze", "predict", "--corpus", "planted", "--set", "predictor_epochs=2"]
    arguments += ["--data", str(toy_data.path)]
    output = CliRunner().invoke(app, [*arguments, "-"], input=sentences[0]).output
    expected = frame[frame["sentence"] == 1]
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output)), expected, atol=1e-3)
    rows = json.loads(CliRunner().invoke(app, [*arguments, "--json", "Baki =mu. Ta"]).output)
    assert [(row["sentence"], row["word"]) for row in rows] == [(1, "Baki"), (1, "=mu."), (2, "Ta")]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (" ", {}, "no words"),
        (["Baki", ""], {}, "Sentence 2"),
        ("Baki", {"signal": "permuted"}, "not a setting"),
        ("Baki", {"predictor_epochs": 0}, "predictor_epochs"),
        ("Baki", {"measure": "early,late"}, "takes one value"),
        ("Baki", {"measure": "n400"}, "planted has no"),
    ],
)
def test_invalid_prediction_input_is_rejected(toy_data, text, settings, message):
    with pytest.raises(InputError, match=message):
        predict_gaze(text, "planted", data=toy_data.path, **settings)
