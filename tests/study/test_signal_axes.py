"""The cells, run ids and contrasts of the surprisal signals, targets and several measures."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd
import pytest

from harness.analysis.effects import build_pooled_effects
from harness.errors import InputError
from harness.methods.binned import BinnedMethod
from harness.study.data_requirements import find_data_requirements
from harness.study.loader import load_study
from harness.study.manifest_builder import build_manifest
from tests.support.builders import build_plan, write_study
from tests.support.toy_data import write_decoder

LEXICON = {"method": "lexicon", "corpus": "noise"}
SURPRISAL = LEXICON | {"signal": ["gaze", "surprisal"], "surprisal_model": "tiny-gpt2"}


@pytest.fixture
def plan_grid(tmp_path, toy_data):
    return lambda *grids, **keys: build_plan(
        tmp_path, *grids, data=toy_data.path, simulation=None, **keys
    )


def list_pairs(plan):
    return {
        (plan.cells[c.arms[0]].cell.axes["signal"], c.against, c.is_control) for c in plan.contrasts
    }


def list_run_ids(plan, signal):
    return [run.spec.id for run in plan.runs if run.spec.get_params().get("signal") == signal]


def test_residual_is_an_arm_with_its_own_control(plan_grid):
    plan = plan_grid(SURPRISAL | {"signal": ["gaze", "surprisal", "residual"]}, seeds=4)
    assert list_pairs(plan) == {
        ("gaze", "baseline", False),
        ("gaze", "surprisal", True),
        ("gaze", "permuted", True),
        ("residual", "baseline", False),
        ("residual", "permuted_residual", True),
    }
    draws = {(run.spec.get_params().get("signal"), run.spec.draw) for run in plan.runs}
    assert {signal for signal, draw in draws if draw is None} == {None, "gaze", "residual"}
    views = {cell.axes.get("signal"): cell.view for cell in build_manifest(plan).cells}
    assert views["residual"]["coverage"] == views["gaze"]["coverage"]
    assert views["residual"]["occupancy"] == [None] * 6


def test_residual_is_in_no_main_effect(plan_grid):
    grid = SURPRISAL | {"signal": ["gaze", "residual"], "measure": ["early", "late"], "k": [16, 32]}
    plan = plan_grid(grid)
    tasks = [planned.cell.task for planned in plan.cells]
    arms = pd.DataFrame(
        plan.cells[c.arms[0]].cell.axes
        | {"pair": next(iter(c.build_terms(tasks))), "against": c.against}
        | {"is_control": c.is_control, "group": "", "lambdas": []}
        for c in plan.contrasts
    )
    axes = ["task", "method", "measure", "view", "signal", "k"]
    effects = build_pooled_effects(arms.assign(examples=arms["k"]), axes)
    pairs = [pair for effect in effects if effect.kind != "view" for pair in effect.terms]
    assert {plan.cells[pair.arm.cell].cell.axes["signal"] for pair in pairs} == {"gaze"}


def test_surprisal_models_are_separate_controls_of_one_arm(plan_grid):
    plan = plan_grid(SURPRISAL | {"surprisal_model": ["tiny-gpt2", "tiny-llama"]})
    assert {against for _, against, _ in list_pairs(plan)} == {
        "baseline",
        "permuted",
        "surprisal (tiny-gpt2)",
        "surprisal (tiny-llama)",
    }
    assert list_run_ids(plan, "gaze") == list_run_ids(plan_grid(LEXICON), "gaze")


def test_run_id_follows_model_content(tmp_path, plan_grid, toy_data):
    model = shutil.copytree(toy_data.path / "tiny-gpt2", tmp_path / "model")
    grid = SURPRISAL | {"surprisal_model": str(model)}
    before = list_run_ids(plan_grid(grid), "surprisal")
    assert list_run_ids(plan_grid(grid), "surprisal") == before
    write_decoder(model, "gpt2", max_position_embeddings=64)
    assert list_run_ids(plan_grid(grid), "surprisal") != before


def test_planning_surprisal_imports_no_torch(tmp_path, toy_data):
    study = write_study(tmp_path, SURPRISAL | {"signal": "residual"}, simulation=None)
    script = (
        "import sys, pathlib; from harness.study import loader, manifest_builder, plan;"
        "source, data = loader.load_study(sys.argv[1]), pathlib.Path(sys.argv[2]);"
        "manifest_builder.build_manifest(plan.make_plan(source, data));"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, study, toy_data.path], check=True)


def test_default_surprisal_model_is_a_data_requirement(tmp_path, simulated):
    source = load_study(write_study(tmp_path, LEXICON | {"signal": "surprisal"}))
    assert find_data_requirements(source, simulated).encoders == ["openai-community/gpt2"]


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"surprisal_model": "tiny-bert"}, "'tiny-bert' is not a causal language model"),
        ({"signal": "gaze"}, "applies only to `signal: surprisal` and `signal: residual`"),
    ],
)
def test_invalid_surprisal_model_is_rejected(plan_grid, axes, message):
    with pytest.raises(InputError, match=message):
        plan_grid(SURPRISAL | axes)


@pytest.mark.parametrize(
    ("axes", "reason"),
    [
        (SURPRISAL | {"surprisal_model": "Corpus"}, "noise has no surprisal column"),
        ({"target": "continuous", "view": "union"}, "noise has no continuous union"),
        ({"method": "scanpath", "signal": "residual"}, "scanpath has no residual signal"),
    ],
)
def test_meaningless_cell_is_skipped(plan_grid, axes, reason):
    (actual,) = plan_grid(LEXICON, LEXICON | axes).left_out
    assert actual.startswith(reason)


def test_equivalent_settings_share_runs(plan_grid):
    grid = LEXICON | {"measure": ["early+late", "late + early"], "bins": ["paper", "quantile"]}
    plan = plan_grid(grid | {"target": ["bins", "continuous"]})
    assert len(set(list_run_ids(plan, "gaze"))) == len(plan.cells) - 1 == 3


def test_binned_plugin_skips_several_measures():
    @dataclass(frozen=True)
    class OwnBins(BinnedMethod):
        name: ClassVar[str] = "own_bins"

    assert OwnBins().get_skip_reason("tagging", None) is None
    reason = OwnBins(measure="early+late").get_skip_reason("tagging", None)
    assert reason == "own_bins reads one measure at a time"
