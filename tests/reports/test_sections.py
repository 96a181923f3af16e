"""The tables and the glossary show what a study has, and nothing else."""

import pytest

from harness.reports.document import Table, to_table_cell
from harness.reports.glossary import build_glossary
from harness.reports.sections.contrast_tables import build_contrast_table
from harness.reports.sections.gaze import build_gaze_data_section
from harness.reports.sections.robustness import build_robustness_section
from harness.reports.sections.scores import build_scores_section
from tests.reports.simulated_results import simulate_report

CONTROLLED = {"gain": 2, "controls": {"permuted": 0.75}}


def get_tables(blocks):
    return {block.name: block for block in blocks if isinstance(block, Table)}


def get_texts(table):
    return [[" ".join(to_table_cell(cell).lines) for cell in row] for row in table.rows]


@pytest.mark.parametrize(("task", "name"), [("pos", "views pos, bilstm, 100"), ("own", "scores")])
def test_paper_layout_is_only_for_paper_tasks(task, name):
    arm = CONTROLLED | {"task": task, "measure": "early", "hidden": 150, "char_width": 64}
    arm["optimiser"] = "sgd"
    tables = get_tables(build_scores_section(simulate_report(arm, arm | {"view": "union"})))
    assert list(tables) == [name]
    assert ("Klerke" in tables[name].caption) == (task == "pos")
    cells = [text for row in get_texts(tables[name]) for text in row]
    assert sum(text.startswith("+1.25") for text in cells) == 2
    assert not any("80.75" in text for text in cells)


def test_deng_layout_separates_control_score_from_gain():
    arm = CONTROLLED | {"task": "rte", "method": "scanpath", "measure": None, "view": None}
    arm |= {"epochs": 10, "generator_layers": 8, "generator_width": 128, "generator_cues": False}
    table = get_tables(build_scores_section(simulate_report(arm)))["scanpath controls"]
    rows = dict(row for row in get_texts(table) if len(row) == 2)
    assert rows["permuted control"] == "80.75"
    assert rows["gain over permuted"].startswith("+1.25*** [")


@pytest.mark.parametrize("gain", [0, 2])
def test_tost_column_and_legend_follow_rows(gain):
    report = simulate_report({"gain": gain})
    table = build_contrast_table(report, "Contrasts", report.contrasts)
    cells, legend = dict(zip(table.header[0], get_texts(table)[0], strict=True)), str(table.legend)
    assert cells.get("TOST p") == (None if gain else "< 0.0001")
    assert ("≈" in legend, "***" in legend) == (not gain, bool(gain))
    assert not {"Setting", "Task", "Reference"} & cells.keys()
    assert not any(mark in legend for mark in "†‡§!")


@pytest.mark.parametrize("gain", [-2, 2])
def test_pooled_table_omits_all_zero_count(gain):
    report = simulate_report({"gain": gain}, {"gain": gain, "corpus": "d"})
    (table,) = get_tables(build_robustness_section(report)).values()
    assert ("Real gains" in table.header[0]) == (gain > 0)


def test_display_names_replace_axis_values():
    names = {"method": {"lexicon": "Lex"}, "corpus": {"c": "GECO"}, "task": {"t": "UD POS"}}
    report = simulate_report(CONTROLLED, display_names=names | {"signal": {"permuted": "Shuffled"}})
    table = get_tables(build_scores_section(report))["scores"]
    assert table.header[0][-1] == "vs. Shuffled"
    labels = [row[0] for row in get_texts(table)]
    assert labels == ["UD POS, bilstm, K = 100 (accuracy)", "baseline", "Lex"]
    assert "the corpus is GECO" in table.legend[0]


def test_planted_controls_have_distinct_names():
    planted = {"signal": "planted", "strength": 1.0, "measure": None, "view": None}
    report = simulate_report(*(planted | {"lexicon_width": width} for width in (40, 70)))
    names = [f"lexicon, c, strength 1, lexicon_width {width}" for width in (40, 70)]
    assert report.planted_contrasts["name"].tolist() == names


def test_glossary_defines_used_values_only():
    report = simulate_report(
        {"method": "predicted", "measure": "early+pupil", "controls": {"surprisal": 0}},
        {"method": "attention", "target": "continuous", "readers": "L2:12", "adapter": "lora"},
        {"signal": "residual", "controls": {"permuted_residual": 0}},
        decoders=["openai-community/gpt2"],
    )
    text = " ".join(build_glossary(report))
    used = ["predicted", "attention", "early+pupil", "surprisal", "continuous", "12 L2 readers"]
    assert all(f" {term}: " in text for term in [*used, "LoRA", "residual", "permuted_residual"])
    assert "gpt2: a decoder LM" in text
    assert not any(f" {term}: " in text for term in ("auxiliary", "permuted", "late", "union"))


def test_manipulation_checks_are_tabulated_by_method():
    summary = {"occupancy": [0, 20, 20, 20, 20, 20], "near_constant": False}
    report = simulate_report(
        summary | {"method": "predicted", "predictor_advantage": 0.12},
        summary | {"method": "attention", "gaze_head_advantage": 0.0},
        summary | {"coverage": 61, "surface_r2": 0.5, "surprisal_r2": 0.55},
    )
    tables = get_tables(build_gaze_data_section(report))
    assert {name: get_texts(table)[0][-1] for name, table in tables.items()} == {
        "gaze heads": "0.00",
        "lexicons": "61",
        "predictors": "0.12",
        "surprisal": "0.550",
    }
    assert tables["lexicons"].header == [["Gaze", *"12345", "Coverage"]]
