"""Use from a notebook: studies as mappings, methods defined in cells, and displayed reports."""

import subprocess
import sys
from base64 import b64decode
from pathlib import Path
from types import ModuleType
from xml.etree import ElementTree

import cloudpickle
import numpy as np
import pytest
import yaml

import harness
from harness.methods import registry
from harness.study.axes import get_all_axis_parsers
from harness.study.plan import make_plan
from tests.support.builders import TINY, train_in_process

CELL = """
from dataclasses import dataclass
from typing import ClassVar
import numpy as np, torch, harness

SCALE, OFFSETS, NAMES = 0.5, np.zeros(2), {"a", "b", "c"}
WEIGHTS = torch.ones(2)

@harness.register_method
@dataclass(frozen=True)
class Shrink(harness.Method):
    name: ClassVar[str] = "shrink"
    power: int = 2

    def attach(self, setup):
        return Penalty(setup.train, self.power)

class Penalty(harness.Treatment):
    def __init__(self, examples, power):
        super().__init__(examples)
        self.power = power + len(NAMES) * OFFSETS[0]

    def loss_function(self, streams, steps):
        return lambda step: reduce_states(step.states[1] ** self.power) * WEIGHTS[0]

def reduce_states(states, factor=1):
    return SCALE * factor * states.sum()
"""
STUDY = {"simulation": 0, "seeds": 1, "defaults": TINY, "grids": [{"method": "shrink"}]}


@pytest.fixture
def execute_cell(monkeypatch):
    """Return a function that executes source in a new `__main__`, as a kernel does."""
    main = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    monkeypatch.setattr(registry, "_registered", {})
    yield lambda source: exec(source, vars(main))
    registry.get_methods.cache_clear()
    get_all_axis_parsers.cache_clear()
    for name in ("lab", "lab.api", "lab.losses", "lab_helper"):
        sys.modules.pop(name, None)


@pytest.fixture
def list_run_ids(simulated):
    """Return a function that gives the ids of the baseline's run and the method's."""

    def list_ids():
        study = harness.load_study(STUDY | {"simulation": None})
        return [run.spec.id for run in make_plan(study.source, simulated.path).runs]

    return list_ids


def test_unchanged_code_keeps_run_ids(execute_cell, list_run_ids):
    execute_cell(CELL)
    expected = list_run_ids()
    execute_cell("states = power = 3")  # also the names of a local variable and an attribute
    assert list_run_ids() == expected
    execute_cell("# a comment\n\n" + CELL)
    assert list_run_ids() == expected


@pytest.mark.parametrize(
    "edit",
    [
        "SCALE = 0.25",
        "OFFSETS[0] = 1",
        "WEIGHTS[0] = 2",
        "NAMES.add('d')",
        "def reduce_states(states, factor=2):\n    return SCALE * factor * states.sum()",
        "Penalty.layers = [0]",
        CELL.replace("** self.power", "* self.power"),
        CELL.replace("@harness.register_method", "").replace("self.power)\n\nclass", "4)\n\nclass"),
    ],
    ids=range(8),
)
def test_edit_changes_only_the_methods_run_id(execute_cell, list_run_ids, edit):
    execute_cell(CELL)
    baseline, arm = list_run_ids()
    execute_cell(edit)
    new_baseline, new_arm = list_run_ids()
    assert new_baseline == baseline and new_arm != arm


@pytest.mark.parametrize(
    "source",
    [
        "from lab.losses import reduce_states",
        "from lab_helper import forward_states as reduce_states",
        "import lab.losses\ndef reduce_states(states): return lab.losses.reduce_states(states)",
        "def reduce_states(x):\n    from lab import losses\n    return losses.reduce_states(x)",
    ],
    ids=["direct", "indirect", "attribute", "local"],
)
def test_only_imported_files_change_run_id(
    execute_cell, list_run_ids, tmp_path, monkeypatch, source
):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lab").mkdir()
    files = {
        "lab/__init__.py": "",
        "lab/plots.py": "",
        "lab/losses.py": "def reduce_states(states): return states.sum()",
        "lab/api.py": "from .losses import reduce_states",
        "lab_helper.py": "import lab.api\ndef forward_states(x): return lab.api.reduce_states(x)",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    execute_cell(CELL + source)
    _, arm = list_run_ids()
    (tmp_path / "lab/plots.py").write_text("WIDTH = 3")
    assert list_run_ids()[1] == arm
    (tmp_path / "lab/losses.py").write_text("def reduce_states(states): return states.max()")
    assert list_run_ids()[1] != arm


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@dataclass(frozen=True)\n", "", "must be a @dataclass"),
        ('"shrink"', '"lexicon"', "unique lowercase `name`"),
        ('    name: ClassVar[str] = "shrink"\n', "", "got 'none'"),
        ("power: int", "hidden: int", "no other axis has"),
        ("SCALE, OFFSETS, NAMES = 0.5", "SCALE, OFFSETS, NAMES = (n for n in ())", "uses 'SCALE'"),
        ("def reduce_states", "import functools\n@functools.cache\ndef reduce_states", "pickle"),
    ],
)
def test_invalid_method_is_rejected(execute_cell, old, new, message):
    with pytest.raises(harness.InputError, match=message):
        execute_cell(CELL.replace(old, new))
        harness.load_study(STUDY)


def test_worker_computes_the_drivers_fingerprint(execute_cell):
    execute_cell(CELL.replace("harness.Method", "harness.BinnedMethod"))
    method = registry.get_methods()["shrink"](power=3)
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).fingerprint)"
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, input=cloudpickle.dumps(method))
    assert output.decode().strip() == method.fingerprint


def test_report_is_displayed_without_the_class(execute_cell, tmp_path):
    execute_cell(CELL)
    name = "<script>$a$ & b"
    plan = make_plan(harness.load_study(STUDY | {"name": name, "seeds": 2}).source)
    train_in_process(plan, tmp_path)
    registry.get_methods.cache_clear()
    with pytest.raises(harness.InputError, match="neither installed nor registered"):
        registry.get_methods()["shrink"]

    report = harness.load_report(tmp_path)
    page = ElementTree.fromstring(report._repr_html_())
    assert page.findtext("h3") == name
    assert [item.text for item in page.iter("li")] == report.findings
    svg = b64decode(page.find("img").get("src").partition(",")[2])
    assert ElementTree.fromstring(svg).tag.endswith("svg") and b"shrink" in svg


def test_mapping_equals_study_file():
    path = Path(harness.load_study("demo").source.path)
    study = harness.load_study(yaml.safe_load(path.read_text()), quick=True)
    assert study.source.study == harness.load_study("demo", quick=True).source.study


def test_mapping_takes_python_values():
    grid = {"task": "toy", "method": ("auxiliary",), "lambda_": np.array([0, 1e-5])}
    grid |= {"k": {32, 16}, "patience": None, "trim_start": False, "vectors": Path("a/b.txt")}
    study = harness.load_study({"seeds": range(3, 5), "model_seed": None, "grids": [grid]})
    assert (study.name, study.source.study.seeds) == ("study", [3, 4])
    (parsed,) = study.source.study.grids
    expected = {"lambda": [0, 1e-5], "k": [16, 32], "patience": ["none"], "trim_start": [False]}
    assert parsed == expected | {"task": ["toy"], "method": ["auxiliary"], "vectors": ["a/b.txt"]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": -1}, r"study\['grids'\]\[0\]\['k'\]: '-1' is not a value of 'k'"),
        ({"method": harness.Method}, "given by its name"),
        ({"K": 1, "k": 2}, "'k' is given twice"),
        ({"k": range(1, 10**12)}, "over 100,000 values"),
    ],
)
def test_invalid_mapping_is_located(change, message):
    with pytest.raises(harness.InputError, match=message):
        harness.load_study({"grids": [{"task": "toy", "method": "none"} | change]})
