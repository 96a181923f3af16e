"""The positive control's cells and contrasts, and how outputs mark it as synthetic."""

import json
from dataclasses import dataclass, replace
from typing import ClassVar

import pytest

import harness
from harness.errors import InputError
from harness.export import export_run
from harness.methods.registry import get_methods
from harness.study.axes import get_all_axis_parsers
from harness.study.manifest_builder import build_manifest
from harness.tracking.tracker import Tracker
from tests.support.builders import build_plan, build_record, list_mlflow_runs, train_in_process

GAZE = {
    "method": ["auxiliary", "lexicon"],
    "corpus": "noise",
    "measure": ["early", "late"],
    "view": ["mean", "union"],
    "signal": ["gaze", "permuted"],
    "lambda": [0.1, 1],
}
PLANTED = GAZE | {"signal": "planted", "strength": [0, 1]}


def list_synthetic_contrasts(plan):
    return [contrast for contrast in plan.contrasts if contrast.is_synthetic]


def test_planted_arm_is_shared_by_views_and_has_one_contrast(tmp_path):
    plan = build_plan(tmp_path, PLANTED | {"signal": ["gaze", "permuted", "planted"]}, seeds=2)
    manifest, contrasts = build_manifest(plan), list_synthetic_contrasts(plan)
    arms = [manifest.cells[contrast.arms[0]] for contrast in contrasts]
    assert [(arm.axes["method"], arm.axes["strength"]) for arm in arms] == [
        (method, strength) for method in ("auxiliary", "lexicon") for strength in (0, 1)
    ]
    assert not any({"measure", "view"} & arm.axes.keys() or arm.view for arm in arms)
    assert {(c.against, c.is_control, c.family_size) for c in contrasts} == {("baseline", False, 4)}
    assert [contrast.choices for contrast in contrasts] == [2, 2, 1, 1]
    assert sum("strength" in cell.axes for cell in manifest.cells) == 4
    assert all(run.spec.draw is None for run in plan.runs if run.spec.get_params().get("strength"))
    assert plan.data_notes[-1].startswith("Planted controls: 4.")


def test_planted_arm_changes_no_other_run_or_contrast(tmp_path):
    keys = {
        "primary": [{"method": "lexicon", "view": "mean"}, {"effect": "type minus token"}],
        "versus": [{"arm": {"method": "lexicon"}, "reference": {"method": "auxiliary"}}],
    }
    before = build_plan(tmp_path, GAZE, **keys)
    after = build_plan(tmp_path, GAZE, PLANTED, **keys)
    assert [c for c in after.contrasts if not c.is_synthetic] == before.contrasts
    assert len(list_synthetic_contrasts(after)) == 4
    assert [run.spec.id for run in after.runs][: len(before.runs)] == [
        run.spec.id for run in before.runs
    ]


def test_primary_and_versus_select_planted_arm_by_name(tmp_path):
    plan = build_plan(
        tmp_path,
        PLANTED | {"method": "auxiliary", "lambda": 1},
        primary=[{"signal": "planted", "strength": 1, "against": "baseline"}],
        versus=[{"arm": {"strength": 1}, "reference": {"strength": 0}}],
    )
    assert [(c.against, c.family == "primary", c.is_synthetic) for c in plan.contrasts] == [
        ("baseline", False, True),
        ("baseline", True, True),
        ("strength 0.0", False, True),
    ]


def test_planted_arm_is_in_no_glue_average(tmp_path, toy_data):
    grid = {"task": ["sst2", "rte"], "method": "lexicon", "corpus": "noise"}
    plan = build_plan(
        tmp_path, grid | {"signal": ["gaze", "planted"]}, simulation=None, data=toy_data.path
    )
    assert [c.is_synthetic for c in plan.contrasts if len(c.arms) > 1] == [False]


def test_scanpath_has_no_planted_arm(tmp_path):
    grid = {"method": ["lexicon", "scanpath"], "corpus": "noise", "signal": "planted"}
    plan = build_plan(tmp_path, grid)
    assert plan.left_out == {"scanpath has no planted control": 1}
    assert "strength" in build_manifest(plan).axes


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"strength": 0.5}, "applies only to `signal: planted`"),
        ({"signal": "planted", "strength": 1.5}, ">= 0 and <= 1"),
    ],
)
def test_invalid_strength_is_rejected(tmp_path, axes, message):
    with pytest.raises(InputError, match=message):
        build_plan(tmp_path, {"method": "lexicon", "corpus": "noise", **axes})


@dataclass(frozen=True)
class Binned(harness.BinnedMethod):
    name: ClassVar[str] = "binned"
    level: ClassVar[str] = "type"


@dataclass(frozen=True)
class OwnStrength(Binned):
    name: ClassVar[str] = "own_strength"
    strength: float = 2.0


def test_plugin_has_planted_arm_unless_it_redefines_strength(tmp_path, monkeypatch):
    for method in (Binned, OwnStrength):
        monkeypatch.setitem(get_methods(), method.name, method)
    get_all_axis_parsers.cache_clear()
    grid = {"corpus": "noise", "signal": ["gaze", "planted"]}
    try:
        plan = build_plan(
            tmp_path,
            grid | {"method": "binned"},
            grid | {"method": "own_strength", "strength": [2, 3]},
        )
    finally:
        get_all_axis_parsers.cache_clear()
    assert [contrast.is_synthetic for contrast in plan.contrasts] == [False, True, False, False]
    assert plan.left_out == {"own_strength redefines `strength`, and so has no planted control": 2}
    assert len({run.spec.id for run in plan.runs}) == 5


def test_export_marks_planted_model(tmp_path, toy_data):
    grid = {"task": "sst2", "encoder": "tiny-bert", "method": "auxiliary", "corpus": "noise"}
    grid |= {"signal": "planted", "strength": 0.5, "epochs": 1, "dev_size": 16}
    plan = build_plan(tmp_path, grid, simulation=None, data=toy_data.path)
    train_in_process(replace(plan, runs=plan.runs[1:]), tmp_path / "out")
    export_run(tmp_path / "out", plan.runs[1].spec.id, tmp_path / "model", toy_data.path)
    assert json.loads((tmp_path / "model/config.json").read_text())["harness_synthetic"] is True


def test_mlflow_tags_only_planted_runs(tmp_path):
    records = {
        signal: build_record(signal, None, params={"task": "toy", "signal": signal, "seed": 0})
        for signal in ("gaze", "planted")
    }
    tracker = Tracker(tmp_path, "study", pytest.fail)
    tracker.log_runs(records, records.__getitem__)
    assert tracker.wait()
    tracker.close()
    tags = [run.data.tags for run in list_mlflow_runs(tmp_path)[1]]
    assert {tag["harness.run_id"]: tag.get("harness.synthetic") for tag in tags} == {
        "gaze": None,
        "planted": "true",
    }
