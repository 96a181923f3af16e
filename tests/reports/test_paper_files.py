import re
import shutil

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

from harness.errors import InputError
from harness.report_writer import write_report_to_directory
from harness.results import load_results
from harness.store.filesystem import FileSystem
from harness.store.ledger import Ledger
from harness.store.store import Store
from harness.study.loader import load_study
from harness.study.manifest_builder import build_manifest
from harness.study.plan import make_plan
from tests.support.builders import build_plan, read_report_text, train_in_process, write_study
from tests.support.latex import compile_latex, list_table_scales

CORPUS, CREDIT = "Lab_1", "Ø. Müller & Co 2026, 100% {free} \\o/"
GRID = {"method": "lexicon", "corpus": CORPUS, "signal": ["gaze", "permuted"], "epochs": 1}
DISPLAY_NAMES = {
    "task": {"toy": "POS #1"},
    "corpus": {CORPUS: "Lab & $co"},
    "encoder": {"bilstm": "Tagger_λ"},
    "method": {"lexicon": "TypeGaze"},
    "signal": {"permuted": "Shuffled"},
}


def normalize_text(text):
    return re.sub(r"[\s\u200b]", "", text)


@pytest.fixture(scope="module")
def output(tmp_path_factory, simulated):
    """A report with display names, written over the files of a version that numbered them."""
    directory = tmp_path_factory.mktemp("paper")
    data = shutil.copytree(simulated.path, directory / "data")
    ((data / "planted").rename(data / CORPUS) / "credit.txt").write_text(CREDIT, encoding="utf-8")
    keys = {"margins": {"accuracy": 1}, "primary": [{"against": "baseline"}]}
    plan = build_plan(
        directory, GRID, seeds=5, simulation=None, data=data, display_names=DISPLAY_NAMES, **keys
    )
    output = directory / "out"
    train_in_process(plan, output)
    old_files = dict.fromkeys(["tables/01-baselines.tex", "tables/02-data.tex"], b"% old")
    Ledger(FileSystem(output)).write_files(old_files, print)
    (output / "tables/02-data.tex").write_text("% edited")
    write_report_to_directory(load_results(Store(output)), output)
    return output


def test_report_compiles_as_paper(output, tmp_path):
    directory = shutil.copytree(output, tmp_path / "paper", ignore=shutil.ignore_patterns("02-*"))
    tables = sorted((directory / "tables").iterdir())
    for path in tables:
        assert re.search(r"\\caption\{.{10,}\}\n\\label\{tab:study:" + path.stem, path.read_text())
    body = r"\input{method}\bibliographystyle{plainnat}\bibliography{method}"
    body += "".join(rf"\input{{tables/{path.stem}}}" for path in tables)
    text, log = compile_latex(directory, body, has_references=True)
    assert min(list_table_scales(log)) > 0.9
    assert "Co2026,100%{free}\\o/." in normalize_text(text)
    assert "Lab&$co" in normalize_text(text)
    cited = set(re.findall(r"\\cite[pt]\{(.*?)\}", (output / "method.tex").read_text()))
    assert cited == set(re.findall(r"@\w+\{(.*),", (output / "method.bib").read_text()))


def test_pdf_numbers_tables_and_figures(output):
    text = read_report_text(output)
    for noun, directory in (("Table", "tables"), ("Figure", "figures")):
        file_count = len(list((output / directory).glob("[!0]*")))
        numbers = [int(number) for number in re.findall(rf"{noun} (\d+):", text)]
        assert numbers == list(range(1, file_count + 1)) and numbers
    (number,) = re.findall(r"Table (\d+): Hyperparameters", text)
    assert f"Table {number} gives the hyperparameters" in text
    assert "U+FDD0" not in text, "a reference names no table or figure"
    assert "(Holm 1979)" in text and "Scandinavian Journal of Statistics" in text
    assert normalize_text(CREDIT) in normalize_text(text)


def test_pdf_has_no_half_empty_page(output):
    for page in PdfReader(output / "report.pdf").pages[:-1]:
        heights = []

        def record_height(text, transform, text_matrix, *_, heights=heights):
            if text.strip():
                heights.append(text_matrix[5] * transform[3] + transform[5])

        page.extract_text(visitor_text=record_height)
        gaps = np.diff([*sorted(heights), float(page.mediabox.height)])
        assert gaps.max() < 0.5 * float(page.mediabox.height)  # a figure has no text, and is a gap


def test_display_names_are_not_csv_keys(output):
    rows = pd.read_csv(output / "comparisons.csv")
    assert rows[["task", "corpus", "encoder", "method", "against"]].iloc[-1].tolist() == [
        *("toy", CORPUS, "bilstm", "lexicon", "permuted")
    ]
    names = [name for names in DISPLAY_NAMES.values() for name in names.values()]
    text = normalize_text(read_report_text(output).partition("The study as it was run")[0])
    assert all(normalize_text(name) in text for name in names)
    latex = "".join(path.read_text() for path in output.glob("tables/*"))
    shown = text + re.sub(r"\\(label|ref)\{.*?\}", "", latex)
    assert not re.findall(r".{0,20}(?:Lab\\?_1|bilstm|Simulated ?tagging).{0,20}", shown)
    tables = "".join(path.read_text() for path in output.glob("*.csv"))
    assert not any(name in tables for name in names)


def test_numbered_files_are_removed_unless_edited(output):
    assert [path.name for path in output.glob("tables/0*")] == ["02-data.tex"]
    assert (output / "tables/02-data.tex").read_text() == "% edited"
    assert {"baselines.tex", "data.tex"} < {path.name for path in output.glob("tables/*")}


def test_display_names_keep_run_ids_and_round_trip(tmp_path):
    grid = GRID | {"corpus": "noise+planted", "learning_rate": 0.01}
    names = {"corpus": {"noise": "N", "lengths": "L"}, "learning_rate": {"1e-2": "fast"}}
    plain, named = build_plan(tmp_path, grid), build_plan(tmp_path, grid, display_names=names)
    assert [run.spec.id for run in plain.runs] == [run.spec.id for run in named.runs]
    assert "display_names" not in build_manifest(plain).to_dict()["about"]
    (tmp_path / "copy.yaml").write_text(named.source.to_yaml())
    metadata = build_manifest(make_plan(load_study(tmp_path / "copy.yaml"), None)).metadata
    assert metadata.get_display_name("corpus", "noise+planted") == "N+planted"
    assert metadata.get_display_name("learning_rate", 0.01) == "fast"
    assert metadata.get_display_name("task", "toy", "Title") == "Title"
    assert "corpus 'lengths' is unused" in metadata.data_notes[-1]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"corpus": {"noise": "planted"}}, "corpus 'noise' and 'planted' both as 'planted'"),
        ({"corpus": {"noise": "A", "planted": "A"}}, "both as 'A'"),
        ({"signal": {"permuted": "baseline"}}, "both as 'baseline'"),
    ],
)
def test_ambiguous_display_names_are_rejected(tmp_path, names, message):
    plan = build_plan(tmp_path, GRID | {"corpus": ["noise", "planted"]}, display_names=names)
    with pytest.raises(InputError, match=message):
        build_manifest(plan)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"tasks": {"toy": "POS"}}, "'tasks' is not an axis. Did you mean 'task'"),
        ({"toy": "POS"}, "expected `axis: {value: name}`"),
        ({"method": {"lexicom": "L"}}, "Did you mean 'lexicon'"),
        ({"task": {"toy": " "}}, "from 1 to 60 characters"),
    ],
)
def test_invalid_display_names_are_rejected(tmp_path, names, message):
    with pytest.raises(InputError, match=rf"line \d+: .*{re.escape(message)}"):
        load_study(write_study(tmp_path, GRID, display_names=names))
