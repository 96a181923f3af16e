"""Plug-in methods: their limits, their diagnostics and the documentation of their hooks."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import harness
from harness.methods.registry import get_methods
from harness.study.axes import get_all_axis_parsers
from tests.support.builders import build_plan, train_in_process


class DiagnosticTreatment(harness.Treatment):
    def compute_diagnostics(self):
        return {"mixing_entropy": np.float32(0.25), "seed": 7}


@dataclass(frozen=True)
class Mixture(harness.Method):
    name: ClassVar[str] = "mixture"
    ratio: float = harness.setting(0.5, ge=0, le=1)  # `auxiliary` allows above 0, up to 1,000

    def attach(self, setup):
        return DiagnosticTreatment(setup.train)


@pytest.fixture(autouse=True)
def registered_plugin(monkeypatch):
    monkeypatch.setitem(get_methods(), "mixture", Mixture)
    get_all_axis_parsers.cache_clear()
    yield
    get_all_axis_parsers.cache_clear()


def test_plugin_accepts_value_that_builtin_rejects(tmp_path):
    plan = build_plan(tmp_path, {"method": "mixture", "ratio": 0})
    assert plan.runs[-1].spec.method == Mixture(ratio=0)


@pytest.mark.parametrize(("method", "ratio"), [("mixture", 50), ("auxiliary", 0)])
def test_each_method_enforces_own_limits(tmp_path, method, ratio):
    with pytest.raises(harness.InputError, match=f"'ratio' for the method {method}"):
        build_plan(tmp_path, {"method": method, "ratio": ratio})


def test_diagnostics_reach_runs_csv(tmp_path):
    train_in_process(build_plan(tmp_path, {"method": "mixture"}), tmp_path / "out")
    harness.load_report(tmp_path / "out", write=True)
    row = pd.read_csv(tmp_path / "out/runs.csv").set_index("method").loc["mixture"]
    assert row[["mixing_entropy", "diagnostic_seed", "seed"]].tolist() == [0.25, 7, 0]


@pytest.mark.parametrize("name", ["Method", "BinnedMethod", "Treatment", "Setup", "TaskPass"])
def test_public_attributes_are_documented(name):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    documented = set(re.findall(r"`(\w+)[`(]", page))
    plugin_class = getattr(harness, name)
    attributes = {*dir(plugin_class), *plugin_class.__annotations__}
    public = {attribute for attribute in attributes if not attribute.startswith("_")}
    assert public and public <= documented
