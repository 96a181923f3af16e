import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.reports.bibliography import ENTRIES
from harness.reports.contents import Contents
from harness.reports.document import Prose, Table, TableCell, cite_source, refer_to_table
from harness.reports.latex import SUPPORTED_CHARACTERS, render_latex_section
from harness.reports.latex_table import render_latex_table
from tests.support.latex import compile_latex, list_table_scales

MARKUP = r"\input{missing} ^^5cend & 50% #1 $x_y$ ~ <b> [2pt] * --only } {"
HOSTILE_TEXTS = [
    MARKUP,
    "[1cm] starts like an option",
    "W" * 300,
    "/home/" + "directory_name/" * 12,
    "词性 Разметка 🙂 \x00\x1b\r\n\u2028 e\u0301",
    "词" * 500,
    "\ufdd0table:missing\ufdd1 \ufdd0citep:}\\bye\ufdd1",
]
SCORE = TableCell(["85.01", "+0.12***†", "[\N{MINUS SIGN}0.05, +0.29]"])


def render_tables(*tables):
    contents = Contents(tables, "study")
    return [render_latex_table(entry, contents) for entry in contents.tables]


def remove_whitespace(text):
    return re.sub(r"\s", "", text)


def test_user_text_is_literal_and_fits(tmp_path):
    characters = "".join(sorted(SUPPORTED_CHARACTERS))
    tables = [
        Table(
            text,
            text[:200],
            [[TableCell([text], span=2), ""], [text, "Arm", text]],
            [[TableCell([text], fill="band", span=3)], [text, text, SCORE]],
            text_columns=2,
            legend=[text[:200]],
        )
        for text in [*HOSTILE_TEXTS, characters]
    ]
    prose = Prose([*HOSTILE_TEXTS, characters])
    body = render_latex_section([prose], Contents([], "study")) + "".join(render_tables(*tables))
    text, _ = compile_latex(tmp_path, body)
    assert remove_whitespace(MARKUP) in remove_whitespace(text)
    assert "[U+8BCD][U+6027]" in text


def test_tables_fit_without_scaling(tmp_path):
    arm = "auxiliary, provo+ucl+zuco, first_fixation, variance, bins paper"
    setting = "Part-of-speech tagging, bert_uncased_L-2_H-128_A-2, K = 1,000"
    header = ["Setting", "Arm", "Against", "Gain", "Adjusted p", "TOST p", "Verdict"]
    row = [setting, arm, "permuted", SCORE, "< 0.0001", "0.031", "typically better"]
    narrow = Table("narrow", "Scores.", [["Arm", "Score"]], [["lexicon", SCORE]])
    wide = Table("wide", "Contrasts.", [header], [row] * 3, text_columns=3)
    sources = render_tables(narrow, wide)
    assert r"\begin{table}" in sources[0] and r"\begin{table*}" in sources[1]
    scales = list_table_scales(compile_latex(tmp_path, "".join(sources))[1])
    assert scales == pytest.approx([1, 1], abs=0.02)


def test_long_table_is_split_without_losing_rows(tmp_path):
    rows = [[f"arm{index}x", SCORE] for index in range(70)]
    band = [TableCell(["Section"], fill="band", span=2)]
    table = Table("long", "Scores.", [["Arm", "Score"]], [band, *rows], legend=["Legend. " * 90])
    (source,) = render_tables(table)
    text, log = compile_latex(tmp_path, source)
    assert re.findall(r"arm\d+x", text) == [row[0] for row in rows]
    assert text.count("Section") == len(list_table_scales(log)) > 2
    assert source.count(r"\label{tab:study:long}") == 1


def test_every_reference_compiles(tmp_path):
    (tmp_path / "all.bib").write_text("\n".join(ENTRIES.values()))
    table = Table("Main effects", "Effects.", [["Effect"]], [["none"]])
    prose = Prose([" ".join(map(cite_source, ENTRIES)), f"See {refer_to_table(table.name)}."])
    body = render_latex_section([prose], Contents([table], "study")) + render_tables(table)[0]
    body += r"\bibliographystyle{plainnat}\bibliography{all}"
    text, _ = compile_latex(tmp_path, body, has_references=True)
    assert "KlerkeandPlank,2019" in remove_whitespace(text)
    assert "SeeTable1." in remove_whitespace(text)


@given(st.lists(st.text(min_size=1) | st.sampled_from(["a b", "A-b", "a_b"]), max_size=6))
def test_file_stems_are_unique_and_safe(names):
    stems = [entry.stem for entry in Contents([Table(n, "", [], []) for n in names], "s").tables]
    assert len(set(stems)) == len(names)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9-]{0,99}", stem) for stem in stems)


def test_file_stem_does_not_depend_on_other_tables():
    def get_stems(*names):
        tables = Contents([Table(name, "", [], []) for name in names], "study").tables
        return {entry.block.name: entry.stem for entry in tables}

    few, many = (
        get_stems("baselines", "views 命名"),
        get_stems("views 词性", "views 命名", "baselines"),
    )
    assert few.items() < many.items() and few["baselines"] == "baselines"
