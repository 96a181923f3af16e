"""The report names the column that was read as GECO's Early."""

from types import SimpleNamespace

import pytest

from harness.reports.document import Table
from harness.reports.sections.provenance import build_provenance_section
from harness.study.loader import load_study
from harness.study.manifest_builder import build_manifest
from tests.support import native_layouts
from tests.support.builders import build_plan


@pytest.mark.parametrize(
    ("early", "expected"),
    [("first_pass", "WORD_GAZE_DURATION"), ("paper", "WORD_SELECTIVE_GO_PAST_TIME")],
)
def test_provenance_names_early_column(tmp_path, simulated, early, expected):
    (tmp_path / "geco").mkdir()
    native_layouts.write_geco(tmp_path / "geco", *native_layouts.simulate_readings())
    (tmp_path / "toy").symlink_to(simulated.path / "toy")
    grid = {"method": "auxiliary", "corpus": "geco", "early": early}
    metadata = build_manifest(build_plan(tmp_path, grid, simulation=None, data=tmp_path)).metadata
    blocks = build_provenance_section(SimpleNamespace(metadata=metadata))
    table = next(block for block in blocks if isinstance(block, Table))
    assert f"({expected})" in next(row[1] for row in table.rows if row[0] == "geco")


@pytest.mark.parametrize("name", ["klerke2019", "all", "exhaustive"])
def test_paper_grids_use_paper_early(name):
    grids = [grid for grid in load_study(name).study.merged_grids if grid.get("bins") == ["paper"]]
    assert [grid["early"] for grid in grids] == [["paper"]]
