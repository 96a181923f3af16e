"""`harness data add`, for gaze corpora."""

import json

import numpy as np
import pandas as pd
import pytest

from harness.data.corpora.registry import read_corpus
from harness.data.importers.add import add_data
from harness.data.tables.selection import Selection
from harness.errors import InputError
from harness.gaze.reading_times import compute_reading_times, sum_fixations
from tests.support.builders import read_report_text, run_cli, write_study
from tests.support.native_layouts import (
    build_viewer_fixation_report,
    build_viewer_word_report,
    simulate_readings,
    write_unquoted,
)

WORDS, FIXATIONS = simulate_readings()
WORD_REPORT = build_viewer_word_report(
    WORDS, RECORDING_SESSION_LABEL=WORDS["reader"], item=WORDS["text"]
)
FIXATION_REPORT = build_viewer_fixation_report(
    FIXATIONS, RECORDING_SESSION_LABEL=FIXATIONS["reader"], item=FIXATIONS["text"]
)
AREA, LABEL = "CURRENT_FIX_INTEREST_AREA_ID", "CURRENT_FIX_INTEREST_AREA_LABEL"
REPEATED_TRIAL = FIXATION_REPORT[:12].assign(TRIAL_INDEX=9, CURRENT_FIX_INDEX=range(13, 25))
SKIP_NOTE = "first-run times that the skip flag marks, zeroed in first pass"
SKIPPED_COUNT = (WORDS["skip"] * WORDS["first_run"] > 0).sum()


@pytest.fixture
def add_corpus(tmp_path):
    def add_corpus(*tables, columns=("text=item",), where=(), mend=False, name="lab", replace=True):
        files = [
            write_unquoted(table, tmp_path / f"{index}.xls")
            if isinstance(table, pd.DataFrame)
            else table
            for index, table in enumerate(tables)
        ]
        selection = Selection.parse(columns, where)
        add_data(
            tmp_path / "data",
            name,
            files,
            selection,
            {},
            mend=mend,
            replace=replace,
            check=compute_reading_times,
        )
        return read_corpus(tmp_path / "data", name)

    return add_corpus


def test_first_pass_excludes_skipped_words(add_corpus):
    corpus = add_corpus(WORD_REPORT, FIXATION_REPORT)
    summed = corpus.measures[["reader", "word"]].merge(sum_fixations(corpus.fixations), how="left")
    pd.testing.assert_frame_equal(corpus.measures, summed.fillna(0), check_dtype=False)
    assert corpus.measures["first_pass"].sum() < WORDS["first_run"].sum()


@pytest.mark.parametrize(
    "tables",
    [
        (
            FIXATION_REPORT.sample(frac=1, random_state=0),
            WORD_REPORT.sample(frac=1, random_state=0),
        ),
        (WORD_REPORT.assign(IA_ID=WORD_REPORT["IA_ID"] - 1), FIXATION_REPORT),
        (WORD_REPORT.assign(IA_ID=WORD_REPORT["IA_ID"] - 1), FIXATION_REPORT.drop(columns=LABEL)),
        (
            WORD_REPORT.assign(IA_ID=WORD_REPORT["IA_ID"] - 1),
            FIXATION_REPORT.assign(**{AREA: FIXATION_REPORT[AREA] - 1}),
        ),
        (WORD_REPORT, FIXATION_REPORT.assign(**{AREA: FIXATION_REPORT[AREA] - 1})),
        (WORD_REPORT, FIXATION_REPORT.fillna({AREA: 0})),
        (WORD_REPORT, FIXATION_REPORT.drop(columns="item")),
        (
            WORD_REPORT.assign(Word="target", total=9, skip=0),
            FIXATION_REPORT.assign(Duration=500, trial=1),
        ),
        (
            WORD_REPORT.assign(**{"Age, years": 20, "IA_DWELL_TIME_%": 1}).rename(
                columns=str.lower
            ),
            FIXATION_REPORT,
        ),
        (
            WORD_REPORT.assign(IA_ID=WORD_REPORT["IA_ID"] - 1),
            FIXATION_REPORT.assign(**{AREA: (FIXATION_REPORT[AREA] - 1).fillna(-1)}),
        ),
        (
            WORD_REPORT,
            FIXATION_REPORT.assign(
                **{LABEL: FIXATION_REPORT[LABEL].mask(FIXATION_REPORT.index == 0, "NA")}
            ),
        ),
        (WORD_REPORT, FIXATION_REPORT.astype({"item": float, "RECORDING_SESSION_LABEL": float})),
        (
            WORD_REPORT.drop(columns="IA_SKIP").assign(
                IA_FIRST_FIX_PROGRESSIVE=1 - WORD_REPORT["IA_SKIP"]
            ),
            FIXATION_REPORT,
        ),
        (*(rows for _, rows in WORD_REPORT.groupby("RECORDING_SESSION_LABEL")), FIXATION_REPORT),
    ],
)
def test_equivalent_reports_have_same_checksum(add_corpus, tables):
    assert add_corpus(*tables).checksum == add_corpus(WORD_REPORT, FIXATION_REPORT).checksum


def test_first_pass_without_skip_flag(add_corpus):
    unflagged = WORD_REPORT.drop(columns="IA_SKIP")
    assert (
        compute_reading_times(add_corpus(unflagged, FIXATION_REPORT))
        .rows.sort_index(axis=1)
        .equals(
            compute_reading_times(add_corpus(WORD_REPORT, FIXATION_REPORT)).rows.sort_index(axis=1)
        )
    )
    measures_only = add_corpus(unflagged)
    assert "first_pass" not in measures_only.measures
    assert any("no skip flag" in note for note in measures_only.notes)


def test_texts_are_inferred_from_words(add_corpus):
    corpus = add_corpus(WORD_REPORT, FIXATION_REPORT, columns=())
    assert corpus.sizes == add_corpus(WORD_REPORT, FIXATION_REPORT).sizes
    assert (
        corpus.checksum == add_corpus(WORD_REPORT[::-1], FIXATION_REPORT[::-1], columns=()).checksum
    )


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet"])
def test_column_mapping_and_row_filter(add_corpus, tmp_path, extension):
    table = pd.DataFrame(
        {
            "Subject": WORDS["reader"],
            "story": (WORDS["text"] + 1) // 2,
            "page": (WORDS["text"] + 1) % 2,
            "text": "a source column with a canonical name",
            "No.": WORDS["position"].astype(float),
            "Word": WORDS["word"],
            "GD": WORDS["first_run"] * (1 - WORDS["skip"]),
            "TRT": WORDS["total"].replace(0, np.nan),
            "practice": False,
        }
    )
    with_practice, path = (
        pd.concat([table, table[:8].assign(practice=True)]),
        tmp_path / f"table.{extension}",
    )
    getattr(with_practice, "to_" + extension.replace("xlsx", "excel"))(path, index=False)
    columns = ["reader=subject", "text=story+page", "position=No.", "first_pass=GD", "total=TRT"]
    corpus = add_corpus(path, columns=columns, where=["practice=false"])
    assert corpus.checksum == add_corpus(WORD_REPORT).checksum
    assert corpus.notes == {f"rows of table.{extension} dropped by --where practice=false": 8}


def test_condition_propagates_between_reports(add_corpus):
    marked = WORD_REPORT.assign(condition=np.where(WORD_REPORT["item"] == 2, "filler", "real"))
    corpus = add_corpus(marked, FIXATION_REPORT, where=["condition!=filler", "reader=1,3"])
    retained = [
        report[(report["item"] != 2) & (report["RECORDING_SESSION_LABEL"] != 2)]
        for report in (WORD_REPORT, FIXATION_REPORT)
    ]
    assert corpus.checksum == add_corpus(*retained).checksum


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        (
            (WORD_REPORT, FIXATION_REPORT.assign(**{AREA: FIXATION_REPORT[AREA] % 8 + 1})),
            {},
            r"1.xls, line 3: .* off by one",
        ),
        (
            (
                WORD_REPORT,
                FIXATION_REPORT.assign(**{AREA: FIXATION_REPORT[AREA] % 8 + 1}).drop(columns=LABEL),
            ),
            {},
            "words before",
        ),
        (
            (WORD_REPORT, pd.concat([FIXATION_REPORT, FIXATION_REPORT[:1]])),
            {},
            r"line 146: a second fixation 1 .* --mend",
        ),
        ((WORD_REPORT, WORD_REPORT[:1]), {}, r"1.xls, line 2: a second row"),
        ((WORD_REPORT,), {"columns": ["text=TRIAL_INDEX"]}, "but another on an earlier line"),
        ((WORD_REPORT, pd.concat([FIXATION_REPORT, REPEATED_TRIAL])), {}, "a second trial, '9'"),
        (
            (
                WORD_REPORT,
                FIXATION_REPORT.assign(EYE_USED=np.resize(["LEFT", "RIGHT"], len(FIXATION_REPORT))),
            ),
            {},
            "a second eye",
        ),
        ((WORD_REPORT, FIXATION_REPORT.assign(RECORDING_SESSION_LABEL="s1")), {}, "none in common"),
        (
            (
                WORD_REPORT,
                FIXATION_REPORT.assign(item=FIXATION_REPORT["item"] % 4 + 1).drop(columns=LABEL),
            ),
            {},
            "other words than",
        ),
        ((WORD_REPORT[WORD_REPORT["IA_DWELL_TIME"] > 0],), {"columns": []}, "--column text=COLUMN"),
        ((WORD_REPORT.assign(IA_SKIP="."),), {}, "column of skips is empty"),
        ((WORD_REPORT.assign(item="UNDEFINED"),), {}, "'text' is empty"),
        (
            (WORD_REPORT[:64], WORD_REPORT[64:].assign(IA_DWELL_TIME=0.3)),
            {},
            "1.xls, line 2: .* looks like seconds",
        ),
        ((WORD_REPORT,), {"where": ["item>=2"]}, "write COLUMN=V1,V2"),
        (
            (WORD_REPORT.drop(columns="IA_SKIP"), FIXATION_REPORT[12:]),
            {},
            "in the measures or the fixations but not both",
        ),
        ((FIXATION_REPORT,), {}, "Also give the word report"),
        ((WORD_REPORT,), {"columns": ["txet=item"]}, "Did you mean 'text'"),
        ((WORD_REPORT,), {"columns": ["text=iten"]}, "no file has such a column"),
        (
            (WORD_REPORT.drop(columns="IA_ID"),),
            {},
            "--column position=COLUMN. It has: TRIAL_INDEX, IA_LABEL",
        ),
        ((WORD_REPORT,), {"where": ["itme=1"]}, "has no such column"),
        (
            (WORD_REPORT.assign(kind="practice"),),
            {"where": ["kind!=practise"]},
            "Did you mean 'practice'",
        ),
        ((WORD_REPORT,), {"where": ["item!=1,2,3,4"]}, "--where matches 0 rows"),
        ((WORD_REPORT,), {"name": "provo"}, "'provo' is reserved"),
        ((WORD_REPORT,), {"name": "../lab"}, "Invalid name '../lab'"),
    ],
)
def test_invalid_input_is_rejected_without_writing(add_corpus, tmp_path, tables, options, message):
    with pytest.raises(InputError, match=message):
        add_corpus(*tables, **options)
    assert list(tmp_path.glob("data/*")) == []


def test_repair_drops_repeated_and_misaligned_trials(add_corpus):
    repeated = WORD_REPORT[:8].assign(TRIAL_INDEX=9, IA_DWELL_TIME=5000)
    repaired = add_corpus(
        pd.concat([repeated, WORD_REPORT]), pd.concat([REPEATED_TRIAL, FIXATION_REPORT]), mend=True
    )
    assert repaired.checksum == add_corpus(WORD_REPORT, FIXATION_REPORT).checksum
    shifted = FIXATION_REPORT.assign(
        **{
            AREA: FIXATION_REPORT[AREA].mask(
                FIXATION_REPORT.index < 12, FIXATION_REPORT[AREA] % 8 + 1
            )
        }
    )
    assert (
        add_corpus(WORD_REPORT, shifted, mend=True).checksum
        == add_corpus(WORD_REPORT, FIXATION_REPORT[12:]).checksum
    )


def test_notes_are_counted_once(add_corpus):
    assert add_corpus(WORD_REPORT, FIXATION_REPORT[12:]).notes == {
        SKIP_NOTE: SKIPPED_COUNT,
        "readings with measures and no fixations": 1,
    }


def test_replace_requires_flag_and_ledger(add_corpus, tmp_path):
    first = add_corpus(WORD_REPORT)
    with pytest.raises(InputError, match="Pass --replace"):
        add_corpus(WORD_REPORT, FIXATION_REPORT, replace=False)
    with pytest.raises(InputError, match="a second row"):
        add_corpus(WORD_REPORT, WORD_REPORT)
    (tmp_path / "data/lab/consent.pdf").touch()
    with pytest.raises(InputError, match="did not write"):
        add_corpus(WORD_REPORT, FIXATION_REPORT)
    assert read_corpus(tmp_path / "data", "lab").checksum == first.checksum


def test_error_lists_all_missing_columns(add_corpus):
    table = pd.DataFrame({"Subject": ["a"], "Item": 1, "No": 1, "Word": "Go", "TRT": 200})
    expected = (f"--column {name}=COLUMN" for name in ("reader", "position", "text", "total"))
    with pytest.raises(InputError, match=" ".join(expected)):
        add_corpus(table, columns=[])


def test_replace_preserves_user_credit(add_corpus, tmp_path):
    add_corpus(WORD_REPORT)
    (tmp_path / "data/lab/credit.txt").write_text("Our lab, 2020")
    assert [add_corpus(WORD_REPORT, FIXATION_REPORT).credit, add_corpus(WORD_REPORT).credit] == [
        "Our lab, 2020"
    ] * 2


def test_real_zero_based_reports_import_and_sweep(viewer_reports, toy_data, tmp_path):
    data = tmp_path / "data"
    options = (
        "--data",
        data,
        "--column",
        "text=article_batch,article_id,paragraph_id,difficulty_level",
    )
    result = run_cli("data", "add", "lab", *viewer_reports, *options)
    assert (result.returncode, "counted from 0" in result.stdout) == (0, True), result.stderr
    description = json.loads(run_cli("data", "show", "lab", "--data", data, "--json").stdout)
    source_report = pd.read_csv(viewer_reports[0], na_values=".")
    assert description["measures"]["total"]["sum"] == source_report["IA_DWELL_TIME"].sum()
    assert (description["readers"], description["rows"], description["fixations"]) == (
        3,
        len(source_report) - 1,  # one reader saw a word split at a line break
        3209,
    )
    # Data Viewer's totals verify that each fixation is assigned to the right word.
    corpus = read_corpus(data, "lab")
    summed = corpus.measures[["reader", "word"]].merge(sum_fixations(corpus.fixations), how="left")
    has_fixations = summed["reader"].isin(corpus.fixations["reader"])  # one reader has none
    assert (summed["total"].fillna(0) == corpus.measures["total"])[has_fixations].all()

    (data / "toy").symlink_to(toy_data.path / "toy")
    generator = {"generator_epochs": 1, "generator_layers": 1, "generator_width": 8}
    grid = {"method": ["auxiliary", "scanpath"], "corpus": "lab", **generator}
    grid["generator_encoder"] = str(toy_data.path / "tiny-bert")
    study = write_study(tmp_path, grid, simulation=None)
    sweep_result = run_cli("sweep", study, "--data", data, "--out", tmp_path / "out")
    assert (sweep_result.returncode, "Left out" in sweep_result.stdout) == (0, False), (
        sweep_result.stderr
    )
    assert "3,922 rows of words that counted from 0" in read_report_text(tmp_path / "out")


def test_credit_is_stored_outside_checksum(add_corpus, tmp_path):
    plain, data = add_corpus(WORD_REPORT), tmp_path / "data"
    credit = "Müller & Ng 2020, CC BY 4.0"
    options = ["--column", "text=item", "--data", data, "--replace", "--credit"]
    assert run_cli("data", "add", "lab", tmp_path / "0.xls", *options, credit).returncode == 0
    credited = read_corpus(data, "lab")
    assert (credited.credit, credited.checksum) == (credit, plain.checksum)
    (data / "lab/credit.txt").write_text("Müller & Ng 2020,\r\nCC BY 4.0\r\n", encoding="utf-16")
    assert read_corpus(data, "lab").credit == credit
    rejected = run_cli("data", "add", "lab", tmp_path / "0.xls", *options, "a" * 501)
    assert rejected.returncode == 2 and read_corpus(data, "lab").credit == credit
