"""Parsers of published corpora, on simulated data in their layouts and on real files."""

import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness.data.corpora.celer import CELER
from harness.data.corpora.geco import GECO
from harness.data.corpora.recordings import Recordings
from harness.data.corpora.registry import list_corpus_names, read_corpus
from harness.data.tables.table import Table
from harness.errors import InputError
from harness.gaze.reading_times import compute_reading_times
from tests.support import native_layouts

WORDS, FIXATIONS = native_layouts.simulate_readings()


def write_and_read_corpus(tmp_path, name, words=WORDS, fixations=FIXATIONS, **options):
    directory = tmp_path / name.partition("-")[0]
    directory.mkdir()
    getattr(native_layouts, f"write_{directory.name}")(directory, words, fixations, **options)
    return read_corpus(tmp_path, name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("celer", "dundee", "geco", "meco", "onestop")),
        ("meco-en", {"position": "ianum", "word": "ia"}),
    ],
)
def test_native_layouts_parse_identically(tmp_path, name, options):
    corpus = write_and_read_corpus(tmp_path, name, **options)
    words = WORDS.sort_values(["reader", "text", "position"])
    assert corpus.words["word"].tolist() == words["word"][words["reader"] == 1].tolist()
    times = compute_reading_times(corpus, trim_start=False).rows.fillna(0)
    assert times["total"].tolist() == words["total"].tolist()
    assert times["early"].tolist() == (words["first_run"] * (1 - words["skip"])).tolist()
    assert times["early"].sum() < words["first_run"].sum()
    if name != "geco":
        fixations = FIXATIONS.sort_values(["reader", "text", "number"])
        if name == "dundee":
            fixations = fixations[~native_layouts.is_dundee_blink(fixations)]
        word = (fixations["text"] - 1) * len(native_layouts.WORDS) + fixations["position"] - 1
        assert corpus.fixations["word"].tolist() == word.fillna(-1).tolist()
        assert corpus.fixations["duration"].tolist() == fixations["duration"].tolist()
    assert corpus.caveat.startswith("3 readers in place of ")
    assert list_corpus_names(tmp_path) == [name.partition("-")[0]]


def test_geco_sentences_come_from_material(tmp_path):
    corpus = write_and_read_corpus(tmp_path, "geco")
    assert corpus.text.lengths.tolist() == [5, 3] * 4
    assert sorted(count for note, count in corpus.notes.items() if "skip" not in note) == [8, 12]


def test_meco_language_selection(tmp_path):
    assert write_and_read_corpus(tmp_path, "meco-ge").reader_names == ["ge_1"]
    with pytest.raises(InputError, match=r"no language 'de'\. Use one of: meco-en, meco-ge"):
        read_corpus(tmp_path, "meco-de")


def test_infrequent_errors_are_repaired_and_counted(tmp_path):
    words, fixations = WORDS.copy(), FIXATIONS.copy()
    words.loc[0, "first_run"] = words["total"][0] + 5
    words.loc[8, ["total", "first_run"]] = -1
    words.loc[16, "word"] = words["word"][16].upper() + "'"
    words.loc[24:31, "word"] = np.roll(words["word"][24:32], 1)
    fixations.loc[0, "word"], fixations.loc[12, "position"] = "other", 99
    corpus = write_and_read_corpus(tmp_path, "celer", pd.concat([words, words[1:3]]), fixations)
    repairs = {note: n for note, n in corpus.notes.items() if not re.search("L1|skip flag", note)}
    assert repairs == {
        "second rows for a reader and word, dropped": 2,
        "negative durations, taken as missing": 2,
        "readings whose words differ from most readers', dropped": 1,
        "words spelled as for most readers": 1,
        "first passes longer than their total, cut to it": 1,
        "fixations of those readings, dropped": 12,
        "fixations past a text's words, off any": 1,
        "fixations labelled with another word, kept at their position": 1,
    }
    assert len(corpus.measures) == len(WORDS) - 8
    assert set(corpus.words["word"]) == set(native_layouts.WORDS)


@pytest.mark.parametrize(
    ("words", "fixations", "message"),
    [
        (pd.concat([WORDS, WORDS]), FIXATIONS, r"sent_ia.tsv, line \d+: a second row"),
        (WORDS, FIXATIONS.assign(position=FIXATIONS["position"] % 8 + 1), "ids may be off by one"),
        (WORDS.assign(total=WORDS["total"] / 1000), FIXATIONS, "looks like seconds"),
    ],
)
def test_frequent_errors_are_rejected(tmp_path, words, fixations, message):
    with pytest.raises(InputError, match=message):
        write_and_read_corpus(tmp_path, "celer", words, fixations)


def test_provo_and_ucl_match_published_sizes(real_data):
    provo, ucl = real_data.get_corpus("provo"), real_data.get_corpus("ucl")
    assert (provo.caveat, ucl.caveat, ucl.notes) == ("", "", {})
    # The words with a total, less those with a first pass; and the repeated trials' fixations.
    assert list(provo.notes.values()) == [153_566 - 128_807, 3624]


def test_onestop_reads_only_ordinary_trials(viewer_reports, tmp_path):
    (tmp_path / "onestop").mkdir()
    for path, name in zip(viewer_reports, ("ia", "fixations"), strict=True):
        shutil.copyfile(path, tmp_path / f"onestop/{name}_Paragraph.csv.gz")
    with pytest.raises(InputError, match="no ordinary reading"):
        read_corpus(tmp_path, "onestop")
    for path in (tmp_path / "onestop").iterdir():
        frame = pd.read_csv(path, dtype=str, keep_default_na=False)
        frame.assign(question_preview=False).to_csv(path, index=False)
    corpus = read_corpus(tmp_path, "onestop")
    assert corpus.sizes == {"readers": 3, "texts": 12, "words": 1307, "fixations": 3209}
    assert corpus.caveat == "3 readers in place of 180 and 12 texts in place of 324"


def test_geco_paper_early_is_selective_go_past(tmp_path):
    words = WORDS.sort_values(["reader", "text", "position"])
    expected = (words["first_run"] + words["total"]) // 2
    times = compute_reading_times(
        write_and_read_corpus(tmp_path, "geco"), early="paper"
    ).rows.fillna(0)
    assert times["early"].tolist() == expected.tolist()
    assert times["late"].tolist() == (words["total"] - expected).tolist()


@pytest.mark.parametrize(("name", "expected"), [("dundee", "en"), ("meco-ge", "de")])
def test_native_language(tmp_path, name, expected):
    assert write_and_read_corpus(tmp_path, name).language == expected


@pytest.mark.parametrize(
    "columns", [{"trialid": "trial", "itemid": "text"}, {"trialid": "text", "itemid": "trial"}]
)
def test_meco_text_is_not_presentation_order(tmp_path, columns):
    corpus = write_and_read_corpus(tmp_path, "meco", **columns)
    expected = WORDS.sort_values(["reader", "text", "position"])["total"]
    assert corpus.measures["total"].tolist() == expected.tolist()
    assert len(corpus.fixations) == len(FIXATIONS)


def test_meco_keeps_readings_of_both_layouts(tmp_path):
    def insert_area(rows):
        is_shifted = (rows["reader"] < 3) & (rows["text"] == 3) & (rows["position"] > 2)
        return rows.assign(position=rows["position"] + is_shifted.fillna(False).astype(int))

    empty_areas = WORDS.query("reader < 3 and text == 3 and position == 3")
    empty_areas = empty_areas.assign(word="", total=0, first_run=0)
    words = pd.concat([insert_area(WORDS), empty_areas], ignore_index=True)
    (tmp_path / "plain").mkdir()
    corpus = write_and_read_corpus(tmp_path, "meco", words, insert_area(FIXATIONS))
    assert corpus.checksum == write_and_read_corpus(tmp_path / "plain", "meco").checksum
    assert corpus.notes["texts that readers saw in several layouts, each kept as one text"] == 1


def test_dundee_trims_each_screen_and_ignores_blinks(tmp_path):
    # The second row is a blink. The second screen has words 4 to 8, and is entered at word 7.
    path = pd.array([1, None, 1, 2, 3, 7, 4, 5, 6, 7, 8], "Int64")
    words = WORDS.query("reader == 1 and text == 1")
    fixations = pd.DataFrame(
        {"reader": 1, "text": 1, "position": path, "number": range(2, 13), "duration": 100}
    ).assign(screen=[1] * 5 + [2] * 6)
    fixations["word"] = fixations["position"].map(words.set_index("position")["word"])
    times = compute_reading_times(write_and_read_corpus(tmp_path, "dundee", words, fixations))
    assert times.rows["early"].tolist() == times.rows["total"].tolist() == [200, *[100] * 7]
    assert times.notes == {"blinks, dropped": 1, "fixations before a trial's start, dropped": 1}


def test_onestop_ordinary_files_are_read(tmp_path):
    expected = write_and_read_corpus(tmp_path, "onestop").checksum
    for path in list((tmp_path / "onestop").iterdir()):
        with zipfile.ZipFile(path) as archive:
            frame = pd.read_csv(archive.open(path.stem), dtype=str, keep_default_na=False)
        ordinary = frame[: len(frame) // 4].drop(columns="question_preview")
        ordinary.to_csv(str(path).replace("Paragraph", "Paragraph_ordinary"), index=False)
        path.unlink()
    assert read_corpus(tmp_path, "onestop").checksum == expected


@pytest.mark.parametrize(
    ("spec", "reader_count", "text_count", "word_count", "expected"),
    [
        (CELER, 69, 5455, 5455, ""),
        (CELER, 69, 5400, 5400, "5,400 texts in place of 5,455"),
        (GECO, 14, 588, 56_410, ""),
        (GECO, 14, 588, 50_000, "50,000 words in place of 56,381"),
    ],
)
def test_only_incomplete_corpus_has_caveat(spec, reader_count, text_count, word_count, expected):
    position, text = np.divmod(np.arange(word_count), text_count)
    columns = {"reader": text % reader_count, "text": text, "position": position + 1}
    cells = pd.DataFrame(columns).assign(word="on", total=100).astype("str")
    assert spec.build_corpus(Recordings(None, Table(Path("words"), cells))).caveat == expected
