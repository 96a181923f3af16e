"""`harness data add` keeps the meaning of gaze tables, and counts what it changes."""

import json

import numpy as np
import pandas as pd
import pytest
import rdata
from typer.testing import CliRunner

from harness.cli import app
from harness.data.corpora.registry import read_corpus
from harness.errors import InputError
from harness.gaze.reading_times import compute_reading_times
from tests.support.builders import build_corpus

WORDS = ["Old", "well-", "known", "boats", "drift."]
TEXTS = pd.DataFrame({"text": "t1", "position": range(1, 6), "word": WORDS})
ROWS = TEXTS.assign(reader="a")
PASSAGE = "Seven tall herons waited beside the frozen canal until the barge had passed".split()  # noqa: SIM905


def build_fixations(*path, reader="a"):
    return pd.DataFrame({"reader": reader, "text": "t1", "position": path, "duration": 100})


def build_reading(reader, words, positions=None, text="t1"):
    positions = positions or range(1, len(words) + 1)
    return pd.DataFrame(
        {"reader": reader, "text": text, "position": positions, "word": words, "total": 100}
    )


class Importer:
    def __init__(self, directory):
        self.directory = directory

    def add(self, *tables, options="", **named_tables):
        """Add `tables`, which are frames or paths, and frames by file stem. Return the output."""
        files = []
        for name, table in [*enumerate(tables), *named_tables.items()]:
            files.append(self.directory / f"{name}.csv" if hasattr(table, "to_csv") else table)
            if hasattr(table, "to_csv"):
                files[-1].parent.mkdir(exist_ok=True)
                table.to_csv(files[-1], index=False)
        arguments = [*files, *options.split(), "--replace", "--data", self.directory / "data"]
        command = ["data", "add", "lab", *map(str, arguments)]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    def read_corpus(self):
        return read_corpus(self.directory / "data", "lab")

    def read_times(self, trim_start=True):
        rows = compute_reading_times(self.read_corpus(), trim_start).rows.fillna(0)
        return rows.filter(["early", "late", "total"]).to_dict("list")


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


@pytest.mark.parametrize("options", ["", "--column first_pass=first_pass"])
def test_fixations_zero_first_run_after_skip(importer, options):
    words = ROWS.assign(first_pass=100, total=100)
    output = importer.add(words, build_fixations(1, 3, 2, 4, 5), options=options)
    assert importer.read_times()["early"] == [100, 0, 100, 100, 100]
    assert importer.read_times()["late"] == [0, 100, 0, 0, 0]
    assert "1 first-pass times that follow a later word in the fixations, zeroed" in output


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"first_pass": 100}, ""),
        ({"first_pass": 100, "skip": 0}, ""),
        ({"GD": 100}, "--column first_pass=GD"),
        (
            {"IA_FIRST_RUN_DWELL_TIME": 100, "IA_SKIP": [0, 1, 0, 0, 0]},
            "--column first_pass=IA_FIRST_RUN_DWELL_TIME",
        ),
    ],
)
def test_possible_first_run_needs_a_decision(importer, columns, options):
    words = ROWS.assign(total=150, **columns)
    with pytest.raises(InputError, match=r"--column first_run=.* --first-pass-as-given"):
        importer.add(words, options=options)
    importer.add(words, options=f"{options} --first-pass-as-given")
    assert importer.read_times()["early"] == [100] * 5


def test_declared_first_run_is_not_early(importer):
    words = ROWS.assign(first_pass=100, total=150)
    output = importer.add(words, options="--column first_run=first_pass")
    assert importer.read_times() == {"total": [150] * 5}
    assert "5 first-run times left out" in output


def test_partial_fixations_do_not_resolve_first_run(importer):
    words = pd.concat([ROWS, ROWS.assign(reader="b")]).assign(first_pass=100, total=100)
    with pytest.raises(InputError, match="may be the first run"):
        importer.add(words, build_fixations(1, 2, 3, 4, 5))


MID_TEXT_START = build_fixations(4, 1, 2, 3, 4, 5)
FLAGGED = ROWS.assign(first_run=100, skip=[1, 1, 1, 0, 0], total=[100, 100, 100, 200, 100])


@pytest.mark.parametrize("words", [TEXTS, FLAGGED, FLAGGED.drop(columns=["first_run", "skip"])])
def test_times_do_not_depend_on_word_table(importer, words):
    assert "1 fixations before a trial's start" in importer.add(words, MID_TEXT_START)
    assert importer.read_times() == {"early": [100] * 5, "late": [0] * 5, "total": [100] * 5}
    untrimmed = importer.read_times(trim_start=False)
    assert (untrimmed["early"], sum(untrimmed["total"])) == ([0, 0, 0, 100, 100], 600)


def test_named_strict_first_pass_is_unchanged(importer):
    words = ROWS.assign(GD=[0, 0, 0, 100, 100], total=FLAGGED["total"])
    importer.add(words, MID_TEXT_START, options="--column first_pass=GD")
    assert importer.read_times()["early"] == [0, 0, 0, 100, 100]


def test_detected_flag_does_not_override_named_first_pass(importer):
    assert "3 first-run times that the skip flag marks, zeroed" in importer.add(FLAGGED)
    output = importer.add(FLAGGED, options="--column first_pass=first_run")
    assert importer.read_times()["early"] == [100] * 5
    assert "3 first-pass times that the flag 'skip' marks, not zeroed" in output
    importer.add(FLAGGED, options="--column first_pass=first_run --column skip=skip")
    assert importer.read_times()["early"] == [0, 0, 0, 100, 100]


def test_corpus_without_check_record_is_used_as_given(importer):
    importer.add(ROWS.assign(first_pass=100, total=100), build_fixations(1, 3, 2, 4, 5))
    checked = importer.read_corpus()
    (importer.directory / "data/lab/added.json").write_text('{"format": 1, "notes": {}}')
    assert importer.read_corpus().checksum != checked.checksum
    assert importer.read_times()["early"] == [100] * 5
    assert compute_reading_times(importer.read_corpus()).notes == {
        "first-pass times that follow a later word, used as given": 1
    }


def test_add_prints_absent_rows_cuts_and_empty_columns(importer):
    long_reading = build_reading("a", ["on"] * 450)
    output = importer.add(
        pd.concat([long_reading, long_reading[:50].assign(reader="b")]).assign(first_pass=0)
    )
    assert "400 words with no row, taken as not fixated" in output
    assert "2 cuts in sentences of over 200 words" in output
    assert "1 columns of times with no value, left out" in output


@pytest.mark.parametrize("name", ["T1", "t1."])
def test_text_spelled_two_ways_is_rejected(importer, tmp_path, name):
    rows = pd.concat([build_reading("a", WORDS), build_reading("b", WORDS, text=name)])
    with pytest.raises(InputError, match=f"line 7: the text '{name}' looks like 't1'"):
        importer.add(rows)
    with pytest.raises(InputError, match="looks like 't1'"):
        build_corpus(tmp_path, measures=rows.to_csv(index=False))
    importer.add(pd.concat([build_reading("a", WORDS), build_reading("a", PASSAGE, text=name)]))
    assert importer.read_corpus().sizes["texts"] == 2


@pytest.mark.parametrize("key", ["text", "trial"])
def test_split_word_is_joined_in_one_text(importer, key):
    joined = ["Old", "well-known", "boats", "drift."]
    words = pd.concat(
        [build_reading("a", WORDS), build_reading("b", WORDS), build_reading("c", joined)]
    )
    fixations = pd.concat(
        [build_fixations(1, 2, 3, 4, 5), build_fixations(1, 2, 3, 4, reader="c")]
    ).assign(word=WORDS + joined)
    output = importer.add(
        *(table.rename(columns={"text": key}) for table in (words, fixations)),
        options="--column first_pass=total --first-pass-as-given",
    )
    corpus = importer.read_corpus()
    assert corpus.words["word"].tolist() == joined
    assert importer.read_times()["total"] == [100, 200, 100, 100] * 2 + [100] * 4
    assert corpus.fixations["word"].tolist() == [0, 1, 1, 2, 3, 0, 1, 2, 3]
    assert "2 parts of words that a layout splits" in output
    assert "1 texts that readers saw in several layouts" in output


def test_layouts_align_with_empty_areas_and_absent_rows(importer):
    with_empty_area = build_reading("a", ["Old", "", *WORDS[1:]]).assign(total=[100, 0, *[100] * 4])
    partial = build_reading("c", ["Old", "boats"], [1, 4])
    importer.add(pd.concat([with_empty_area, build_reading("b", WORDS), partial]))
    assert importer.read_corpus().words["word"].tolist() == WORDS
    assert importer.read_times()["total"] == [100] * 10 + [100, 0, 0, 100, 0]


@pytest.mark.parametrize("words", [["Old", "known", "boats", "drift."], ["New", *WORDS[1:]]])
def test_other_words_are_no_layout(importer, words):
    with pytest.raises(InputError, match="but another on an earlier line"):
        importer.add(pd.concat([build_reading("a", WORDS), build_reading("b", words)]))


def test_duplicate_row_in_layout_is_not_summed(importer):
    split = build_reading("a", WORDS)
    joined = build_reading("b", ["Old", "well-known", "boats", "drift."])
    with pytest.raises(InputError, match="a second row"):
        importer.add(pd.concat([split, split[1:2], joined]))


def read_splits(directory, texts):
    rows = [build_reading("a", words, text=f"t{index}") for index, words in enumerate(texts)]
    corpus = build_corpus(directory, measures=pd.concat(rows).to_csv(index=False))
    return corpus.sentence_splits.tolist()


@pytest.mark.parametrize(
    "copy",
    [PASSAGE, ["Seven", "tall", "her-", "ons", *PASSAGE[3:]], [*PASSAGE[:6], "wide", *PASSAGE[7:]]],
)
def test_near_copy_has_split_of_original(tmp_path, copy):
    others = [[f"{word}{index}" for word in PASSAGE] for index in range(9)]
    expected = ["test", "test", *["train"] * 7, "dev", "test"]
    assert read_splits(tmp_path, [PASSAGE, copy, *others]) == expected


def test_adjacent_versions_leave_a_dev_text(tmp_path):
    items = [[f"{word}{index}" for word in PASSAGE] for index in range(10)]
    texts = [[*words[:-1], ending] for words in items for ending in ("left", "sunk")]
    assert read_splits(tmp_path, texts) == ["test"] * 2 + ["train"] * 16 + ["dev"] * 2


READING = TEXTS.assign(total=100)


@pytest.mark.parametrize(
    ("stems", "options", "expected"),
    [
        (["p1", "p2.v2"], "--reader-from-filename", ["p1", "p2.v2"]),
        (["p1_day1", "p2_day1"], "--reader-pattern (p\\d)_", ["p1", "p2"]),
        (["p1/words", "p2/words"], "--reader-pattern ([^/]+)/[^/]+$", ["p1", "p2"]),
        (["p1", "p2"], "--reader-from-filename --where reader!=p1", ["p2"]),
    ],
)
def test_reader_comes_from_path(importer, stems, options, expected):
    output = importer.add(options=options, **dict.fromkeys(stems, READING))
    assert importer.read_corpus().reader_names == expected
    assert importer.read_times()["total"] == [100] * 5 * len(expected)
    assert f"Readers: {', '.join(expected)}." in output


def test_word_and_fixation_files_share_reader_names(importer):
    fixations = build_fixations(1, 3, 2, 4, 5).drop(columns="reader")
    files = {"p1_words": READING, "p11_words": READING, "fix-p1": fixations, "fix-p11": fixations}
    importer.add(options="--reader-from-filename", **files)
    assert importer.read_corpus().reader_names == ["p1", "p11"]
    assert importer.read_times()["early"] == [100, 0, 100, 100, 100] * 2


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"p1": READING}, "", "pass --reader-from-filename"),
        ({"p1/w": READING, "p2/w": READING}, "--reader-from-filename", "every file is named w"),
        ({"p1": READING.assign(reader=[*"aabbb"])}, "--reader-from-filename", "has 2 readers"),
        ({"p1": READING}, "--reader-pattern ^subject", "matches no reader"),
        ({"p1": READING}, "--reader-pattern (", "no regular expression"),
        ({"p1": READING}, "--reader-from-filename --column reader=text", "Omit one"),
        ({"p1": READING}, "--reader-from-filename --first-pass-as-given", "needs a column"),
        ({"p1": READING}, "--data-frame words", "only to R data"),
        ({"p1": READING}, "--reader-from-filename --kind tagging", "only to a gaze corpus"),
    ],
)
def test_invalid_corpus_options_are_rejected(importer, files, options, message):
    with pytest.raises(InputError, match=message):
        importer.add(options=options, **files)


@pytest.mark.parametrize("name", ["fixations", "regressive"])
def test_column_with_other_meaning_is_not_suggested(importer, name):
    with pytest.raises(InputError, match=f"there is no '{name}'. The names are: duration, eye"):
        importer.add(READING, options=f"--column {name}=total")


def convert_to_r_frame(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes("str"), "category"))


@pytest.mark.parametrize(
    ("name", "compression"), [("a.rda", "bzip2"), ("a.RData", "gzip"), ("a.rds", "xz")]
)
def test_r_data_is_read(importer, tmp_path, name, compression):
    frame = convert_to_r_frame(
        ROWS.assign(word=["Łódź", *WORDS[1:]], total=[90.5, np.nan, 90, 90, 90])
    )
    if name.endswith("rds"):
        rdata.write_rds(tmp_path / name, frame, compression=compression)
    else:
        workspace = {"ages": frame[["reader"]], "words": frame, "alpha": 0.05}
        rdata.write_rda(tmp_path / name, workspace, compression=compression)
    importer.add(tmp_path / name)
    assert importer.read_corpus().words["word"][0] == "Łódź"
    assert importer.read_times()["total"] == [90.5, 0, 90, 90, 90]


def test_r_workspace_needs_data_frame_names(importer, tmp_path):
    path, frames = tmp_path / "all.RData", {"words": TEXTS, "fix": build_fixations(1, 3, 2)}
    rdata.write_rda(path, {name: convert_to_r_frame(frame) for name, frame in frames.items()})
    with pytest.raises(InputError, match=r"data frames words, fix\. .* --data-frame"):
        importer.add(path)
    importer.add(path, options="--data-frame words --data-frame fix")
    assert importer.read_times()["early"] == [100, 0, 100, 0, 0]
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match="cannot be read as R data"):
        importer.add(path)


def test_r_string_in_legacy_encoding_needs_option(importer, tmp_path):
    path, frame = tmp_path / "a.rds", ROWS.assign(word=["XXXX", *WORDS[1:]], total=90)
    rdata.write_rds(path, convert_to_r_frame(frame), compression=None, format_version=2)
    # A string is its flags, length and bytes. Clear the flag that states its encoding.
    marked, unmarked = b"\0\x04\0\x09\0\0\0\x04XXXX", b"\0\0\0\x09\0\0\0\x04"
    path.write_bytes(path.read_bytes().replace(marked, unmarked + "Łódź".encode("cp1250")))
    with pytest.raises(InputError, match="--encoding"):
        importer.add(path)
    importer.add(path, options="--encoding cp1250")
    assert importer.read_corpus().words["word"][0] == "Łódź"


def test_pymovements_measures_are_recognized_and_recorded(importer):
    table = pd.DataFrame({"word": WORDS, "word_index": range(5), "FFD": 80, "FRT": 100, "TFT": 150})
    table = table.assign(FPRT=[100, 0, 100, 100, 100], subject_id=7, text_id="b0", genre="news")
    assert "Numeric columns not used: FRT.\n" in importer.add(table)
    assert importer.read_times()["late"] == [50, 150, 50, 50, 50]
    record = json.loads((importer.directory / "data/lab/added.json").read_text())
    assert record["columns"] == {
        "reader": ["subject_id"],
        "text": ["text_id"],
        "position": ["word_index"],
        "word": ["word"],
        "first_pass": ["FPRT"],
        "total": ["TFT"],
        "first_fixation": ["FFD"],
    }
    assert record["unused_columns"] == ["FRT"]


@pytest.mark.parametrize("extension", ["xlsx", "parquet"])
def test_unused_numeric_columns_are_listed(importer, tmp_path, extension):
    path, table = (
        tmp_path / f"a.{extension}",
        ROWS.assign(total=100, FFD=[np.nan, *[80] * 4], tag="N"),
    )
    getattr(table, "to_" + extension.replace("xlsx", "excel"))(path, index=False)
    assert "Numeric columns not used: FFD.\n" in importer.add(path)


def test_meco_columns_are_recognized(importer):
    names = {"reader": "uniform_id", "text": "itemid", "position": "ianum", "word": "ia"}
    times = {"first_run": "firstrun.dur", "skip": "firstrun.skip", "total": "dur"}
    fixations = MID_TEXT_START.assign(fixid=range(6)).rename(columns=names | {"duration": "dur"})
    importer.add(FLAGGED.rename(columns=names | times).assign(trialid=9), fixations[::-1])
    assert importer.read_corpus().text_names == ["t1"]
    assert importer.read_times()["early"] == [100] * 5


@pytest.mark.parametrize("reader", ["a", "c"])
@pytest.mark.parametrize("options", ["", "--first-pass-as-given"])
def test_fixations_without_measures_change_no_time(importer, reader, options):
    times = [100, 100, 100, 0, 100]
    words = ROWS.assign(reader="b", first_pass=times, total=100)
    extra = build_fixations(3, 2, 1, 5, 4, 1, reader=reader)
    output = importer.add(
        words,
        pd.concat([build_fixations(2, 3, 5, 4, reader="b"), extra]),
        options=options,
    )
    assert "1 readings with fixations and no measures" in output
    assert (importer.read_times()["early"], importer.read_times()["total"]) == (times, [100] * 5)


def test_flag_of_unfixated_words_does_not_make_first_run_early(importer):
    times = [100, 0, 100, 100, 100]
    words = ROWS.assign(GD=times, total=times, skip=[0, 1, 0, 0, 0])
    assert "4 first-run times left out" in importer.add(words, options="--column first_run=GD")
    assert importer.read_times() == {"total": times}
    importer.add(words, options="--column first_run=GD --column skip=skip")
    assert importer.read_times()["early"] == times


def test_tagged_texts_with_fixations_are_a_corpus(importer):
    importer.add(TEXTS.assign(sentence=1, tag="N"), build_fixations(1, 2, 3))
    assert importer.read_times()["total"] == [100, 100, 100, 0, 0]


def test_first_pass_without_total_has_unverified_note(importer):
    words, note = ROWS.assign(first_pass=[100, 0, 100, 100, 100]), "first-pass times taken as given"
    assert f"4 {note}" in importer.add(words)
    assert any(key.startswith(note) for key in importer.read_corpus().notes)
    assert note not in importer.add(words.assign(total=100))
    assert note not in importer.add(words, build_fixations(1, 3, 4, 5))


def test_credit_decoding_error_omits_encoding_option(importer):
    importer.add(ROWS.assign(total=100))
    (importer.directory / "data/lab/credit.txt").write_text("Müller 2020", "cp1252")
    with pytest.raises(InputError, match=r"credit.txt, line 1: .*save the file as UTF-8\.$"):
        importer.read_corpus()


@pytest.mark.parametrize(
    ("middle", "expected"),
    [(["near"], "test"), ([], "test"), (["right", "beside"], "test"), (["far", "from"], "train")],
)
def test_minimal_pair_has_one_split(tmp_path, middle, expected):
    texts = [PASSAGE[:9], [*PASSAGE[:4], *middle, *PASSAGE[5:9]], PASSAGE[::-1]]
    assert read_splits(tmp_path, texts) == ["test", expected, "train"]
