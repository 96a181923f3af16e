"""Further measures, surprisal and reader groups, in `harness data add` and in native readers."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from harness.cli import app
from harness.data.corpora.registry import read_corpus
from harness.data.directory import DataDirectory
from harness.errors import InputError
from harness.gaze.reading_times import compute_reading_times
from harness.gaze.requests import ViewRequest
from harness.gaze.view_cache import ViewCache
from tests.data.test_corpus_meaning import ROWS, TEXTS, Importer, build_fixations, build_reading
from tests.support import native_layouts
from tests.support.builders import build_corpus, build_plan

WORDS = pd.concat([ROWS, ROWS.assign(reader="b")], ignore_index=True).assign(total=100)
AMPLITUDES = [-1.25, 0, np.nan, 0.1 + 0.2, 7] * 2


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


def read_measure(importer, name):
    return compute_reading_times(importer.read_corpus()).rows[name].fillna(-99).tolist()


def run_data_command(importer, *arguments):
    arguments = ["data", *arguments, "--data", str(importer.directory / "data")]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.mark.parametrize("words", [WORDS, WORDS.drop(columns="total")], ids=["times", "no times"])
def test_any_numeric_column_becomes_a_measure(importer, words):
    output = importer.add(words.assign(uV=AMPLITUDES, cloze=0.5), options="--measure N400=uV")
    assert read_measure(importer, "n400") == [-1.25, 0, -99, 0.1 + 0.2, 7] * 2
    assert "Numeric columns not used: cloze.\nTo make one a measure" in output
    assert "n400=uV" in output


def test_measure_groups_and_unused_columns_are_shown(importer):
    words = WORDS.assign(uV=AMPLITUDES, cloze=0.5, L1=WORDS["reader"].map({"a": "en", "b": "da"}))
    importer.add(words, options="--measure n400=uV --column group=L1")
    shown = run_data_command(importer, "show", "lab")
    for expected in ("Reader groups: da (1), en (1).", "not used: cloze.", "20.0%  as given"):
        assert expected in shown
    entries = json.loads(run_data_command(importer, "list", "--json"))
    assert entries[0]["measures"] == ["total", "n400"]
    assert "reader groups: da, en" in run_data_command(importer, "list")


def test_replaced_column_is_not_read_from_the_cache(importer):
    words = pd.concat([WORDS, WORDS.assign(text="t2")]).assign(first_pass=[100, 0] * 10)
    checksums = set()
    for counts in (range(20), range(20, 0, -1)):
        importer.add(words.assign(fixation_count=counts))
        data = DataDirectory(importer.directory / "data")
        view = ViewCache(data).get_view(ViewRequest("lab", "fixation_count", "mean", "token"))
        checksums.add((data.get_corpus("lab").checksum, view.checksum))
    assert [len(set(values)) for values in zip(*checksums, strict=True)] == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--measure n400", "write NAME=COLUMN"),
        ("--measure n400=absent", "--measure n400=absent: no file has such a column.* It has: "),
        ("--measure a+b=uV", "cannot name a measure"),
        ("--measure erly=uV", "Did you mean 'early'"),
        ("--measure early=uV", "--column first_pass=uV instead"),
        ("--measure late=uV", "computed from other columns"),
        ("--measure n400=uV --measure N400=total", "given twice"),
        ("--measure n400=word", "line 2: 'Old' .* is not a number"),
        ("--measure n400=empty", "'n400' has no values"),
        ("--measure skip=total", "line 2: 'skip' is 100. Use a number from 0 to 1"),
        ("--column fixation_count=uV", "line 2: 'fixation_count' is -1.25"),
        ("--column group=position", "line 3: reader 'a' is in the groups '1' and '2'"),
        ("--column group=empty", "a group for none of the corpus's readers"),
    ],
)
def test_invalid_option_is_rejected(importer, options, message):
    with pytest.raises(InputError, match=message):
        importer.add(WORDS.assign(uV=AMPLITUDES, empty=np.nan), options=options)
    assert not (importer.directory / "data/lab").exists()


def test_measure_in_a_fixation_table_is_rejected(importer):
    with pytest.raises(InputError, match="a table with a value for each word"):
        importer.add(TEXTS, build_fixations(1, 2).assign(pupil=3), options="--measure size=pupil")


@pytest.mark.parametrize(
    "names",
    [
        "IA_DWELL_TIME IA_FIRST_RUN_DWELL_TIME IA_SKIP IA_FIRST_FIXATION_DURATION "
        "IA_REGRESSION_PATH_DURATION IA_SELECTIVE_REGRESSION_PATH_DURATION IA_FIXATION_COUNT "
        "IA_REGRESSION_IN",
        "dur firstrun.dur firstrun.skip firstfix.dur firstrun.gopast firstrun.gopast.sel nfix "
        "reg.in",
        "TFT FPRT skipped FFD RPD_inc RBRT TFC TRC_in",
    ],
    ids=["Data Viewer", "popEye", "pymovements"],
)
def test_standard_columns_are_recognized(importer, names):
    # The second word is fixated only after a skip, and the third never.
    values = [
        [500, 200, 0, 100, 400, 300, 3, 0],
        [150, 0 if "FPRT" in names else 150, int("FPRT" not in names), 150, 150, 150, 1, 1],
        [np.nan, np.nan, 1, np.nan, np.nan, np.nan, 0, np.nan],
    ]
    importer.add(WORDS.drop(columns="total").join(pd.DataFrame(values * 4, columns=names.split())))
    expected = {
        "first_fixation": [100, -99, -99],
        "go_past": [400, -99, -99],
        "selective_go_past": [300, -99, -99],
        "fixation_count": [3, 1, 0],
        "skip": [0, 1, 1],
        "regression_in": [0, 1, 0],
    }
    corpus = importer.read_corpus()
    rows = compute_reading_times(corpus).rows[:3].fillna(-99)
    assert rows[list(expected)].to_dict("list") == expected
    assert not corpus.has_selective_go_past


def test_first_fixation_needs_a_skip_flag_unless_it_is_named(importer):
    words = WORDS.assign(IA_FIRST_FIXATION_DURATION=80)
    assert "Numeric columns not used: IA_FIRST_FIXATION_DURATION." in importer.add(words)
    importer.add(words.assign(IA_FIRST_FIX_PROGRESSIVE=[1, 0] * 5))
    assert read_measure(importer, "first_fixation") == [80, -99] * 5
    importer.add(words, options="--measure first_fixation=IA_FIRST_FIXATION_DURATION")
    assert read_measure(importer, "first_fixation") == [80] * 10


def test_unusable_detected_column_does_not_prevent_an_import(importer):
    first, second = WORDS[:5], WORDS[5:].assign(IA_REGRESSION_IN=1)
    output = importer.add(*(part.assign(IA_FIXATION_COUNT=-1) for part in (first, second)))
    assert "1 columns of fixation_count with invalid values, left out" in output
    assert "Numeric columns not used: IA_FIXATION_COUNT, IA_REGRESSION_IN." in output


def test_parts_of_a_split_word_are_combined(importer):
    whole = build_reading("a", ["Old", "wellknown", "boats"])
    split = build_reading("b", ["Old", "well-", "known", "boats"])
    words = pd.concat([whole, split]).assign(fixation_count=range(1, 8), uV=-2)
    importer.add(words, options="--measure n400=uV")
    assert read_measure(importer, "fixation_count") == [1, 2, 3, 4, 5 + 6, 7]
    assert read_measure(importer, "n400") == [-2, -2, -2, -2, -99, -2]


@pytest.mark.parametrize(
    "tables", [[WORDS], [TEXTS, build_fixations(1, 2)]], ids=["words", "texts"]
)
def test_surprisal_is_stored_by_word_outside_the_checksum(importer, tables):
    words = tables[0].assign(gpt2=(tables[0]["position"] / 2).where(tables[0]["position"] > 1))
    importer.add(words, *tables[1:], options="--column surprisal=gpt2")
    corpus = importer.read_corpus()
    assert corpus.words["surprisal"].fillna(-99).tolist() == [-99, 1, 1.5, 2, 2.5]
    assert corpus.checksum == replace(corpus, words=corpus.words.drop(columns="surprisal")).checksum


def test_groups_come_from_a_table_of_readers(importer):
    readers = pd.DataFrame({"participant_id": ["a", "b", "c"], "native": ["L1", None, "L2"]})
    output = importer.add(WORDS, readers, options="--column group=native")
    assert importer.read_corpus().reader_groups == {"a": "L1"}
    assert "1 readers with no group" in output


def test_placed_corpus_lists_its_unused_columns(tmp_path):
    header = "reader,text,position,word,total,go_past,measure:n400,cloze\n"
    corpus = build_corpus(tmp_path, measures=header + "a,1,1,x,90,95,-1,0.5\n")
    assert (list(corpus.extra_measures)[2:], corpus.unused_columns) == (
        ["go_past", "n400"],
        ["cloze"],
    )


def test_meco_reader_reads_its_own_measures(tmp_path):
    import rdata

    words, fixations = native_layouts.simulate_readings()
    (tmp_path / "meco").mkdir()
    native_layouts.write_meco(tmp_path / "meco", words, fixations)
    (tmp_path / "meco/fixations.rda").unlink()
    before = read_corpus(tmp_path, "meco")
    frame = rdata.read_rda(tmp_path / "meco/words.rda")["joint.words"]
    frame.columns = list(map(str, frame.columns))
    frame = frame.assign(**{"firstfix.dur": frame["firstrun.dur"], "nfix": 2.0})
    rdata.write_rda(tmp_path / "meco/words.rda", {"joint.words": frame.reset_index(drop=True)})
    corpus = read_corpus(tmp_path, "meco")
    rows = compute_reading_times(corpus).rows
    assert rows["first_fixation"].equals(rows["early"])
    assert set(rows["fixation_count"]) == {2}
    assert corpus.checksum == before.checksum


def test_study_names_a_custom_measure(importer, simulated):
    words = pd.concat([WORDS, WORDS.assign(text="t2")])
    importer.add(words.assign(uV=AMPLITUDES * 2), options="--measure n400=uV")
    data = importer.directory / "data"
    (data / "toy").symlink_to(simulated.path / "toy")
    grid = {"task": "toy", "method": "lexicon", "corpus": "lab", "vectors": "none"}
    options = {"data": data, "simulation": None}
    plan = build_plan(importer.directory, grid | {"measure": ["N400", "skip"]}, **options)
    assert [cell.cell.axes.get("measure") for cell in plan.cells] == [None, "n400"]
    with pytest.raises(InputError, match=r"'n40' is not a value of 'measure' for lab. .*'n400'"):
        build_plan(importer.directory, grid | {"measure": ["n400", "n40"]}, **options)


def test_small_custom_measure_is_shown_with_its_mean(importer):
    importer.add(WORDS.drop(columns="total").assign(volts=2e-7), options="--measure text=volts")
    assert "2e-06     2e-07" in run_data_command(importer, "show", "lab")


def test_empty_skip_column_is_no_flag(importer):
    words = WORDS.assign(IA_SKIP=".", IA_FIRST_FIXATION_DURATION=80)
    assert "A study can name: total." in importer.add(words)
