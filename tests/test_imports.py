import importlib
import pkgutil
import subprocess
import sys

import pytest

import benchmarks


def test_gpu_benchmark_imports_without_data_libraries():
    blocked = ["nltk", "platformdirs", "pyarrow", "rapidfuzz", "ray"]
    modules = (
        "benchmarks.speed.gpu, harness.models.bilstm.model, harness.models.transformer.loading"
    )
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked})); import {modules}"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_planning_and_training_avoid_heavy_imports():
    def list_heavy_imports(code):
        heavy = {"torch", "ray", "mlflow", "pydantic"}
        script = f"{code}\nimport sys; print(*{heavy} & set(sys.modules))"
        return subprocess.check_output([sys.executable, "-c", script], text=True).split()

    planning = "from harness.study import loader, plan; plan.make_plan(loader.load_study('demo'))"
    assert list_heavy_imports(planning) == ["pydantic"]
    assert list_heavy_imports(
        "import harness.training.run, harness.methods.registry, harness.gaze.view_cache"
    ) == ["torch"]


@pytest.mark.parametrize(
    "name", [module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]
)
def test_benchmark_is_importable(name):
    assert importlib.import_module(name).__doc__
