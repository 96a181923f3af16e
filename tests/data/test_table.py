"""Tests of the table reader: file formats, encodings, block boundaries and size limits."""

import csv
import datetime
import gzip
import io
import resource

import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from harness.data.files import read_lines
from harness.data.tables import text_stream
from harness.data.tables.table import read_table
from harness.errors import InputError
from tests.support.builders import run_cli

CELLS = st.text('ab é漢",;\t\n.0', max_size=6).map(lambda text: f"x{text}x")


def read_cells(path, *columns):
    return read_table(path, columns).cells.to_numpy().tolist()


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "d-mmm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return path


@given(
    st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(20, 200),
)
def test_csv_writer_round_trip(tmp_path_factory, rows, separator, encoding, quoting, block_size):
    text, path = io.StringIO(), tmp_path_factory.mktemp("table") / "t.csv"
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(
        [("one", "two", "three"), *rows]
    )
    path.write_bytes(text.getvalue().encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_stream, "BLOCK_CHARACTERS", block_size)
        assert read_cells(path, "three", "one") == [[row[2], row[0]] for row in rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_unicode_needs_no_option(tmp_path, encoding, mark):
    (tmp_path / "t.csv").write_text(mark + "a,b\n" + "漢字,é\n" * 50, encoding)
    assert read_cells(tmp_path / "t.csv", "a", "b") == [["漢字", "é"]] * 50


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252", "mac_roman", "cp437"])
@pytest.mark.parametrize("suffix", [".txt", ".gz"])
def test_encoding_applies_unless_file_has_byte_order_mark(tmp_path, encoding, suffix):
    content, path = "£5 naïve\r\ncafé".encode(encoding), tmp_path / f"t{suffix}"
    path.write_bytes(gzip.compress(content) if suffix == ".gz" else content)
    option = "cp1252" if encoding.startswith("utf") else encoding
    assert read_lines(path, option) == ["£5 naïve", "café"]


@pytest.mark.parametrize(
    "content",
    [
        "a\nb\ncafé".encode("utf-16")[:-1],
        "a\r\nb\r\n".encode("utf-8-sig") + "café\n".encode("cp1252"),
        "café\n\n".encode() + "café\n".encode("cp1252"),
        "a\rb\r今日は\r".encode("shift_jis"),
        "a\nb\nksiążka\n".encode("cp1250"),
        b"a\nb\n\xed\xa0\xbd\n",
    ],
    ids=["truncated", "wrong byte-order mark", "mixed", "shift_jis", "cp1250", "surrogate"],
)
@pytest.mark.parametrize("block_size", [1, 100])
def test_decoding_error_names_line(tmp_path, monkeypatch, content, block_size):
    monkeypatch.setattr(text_stream, "BLOCK_CHARACTERS", block_size)
    (tmp_path / "t.txt").write_bytes(content)
    with pytest.raises(InputError, match=r"t.txt, line 3: .*save the file as UTF-8\.$"):
        read_lines(tmp_path / "t.txt")


@pytest.mark.parametrize("encoding", ["cp9999", "hex", ""])
def test_unknown_encoding_is_rejected(encoding):
    with pytest.raises(InputError, match="is not a text encoding"):
        text_stream.check_encoding(encoding)


@pytest.mark.parametrize("text", ['"a"\t"b"\n"1"\t"x"\t7\n"2"\t"y"\t8\n', "a,b\nx,7,\ny,8,\n"])
def test_unnamed_column_is_ignored(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    assert read_cells(tmp_path / "t.csv", "a", "b") == [["x", "7"], ["y", "8"]]


def test_literal_quotes_are_preserved(tmp_path):
    (tmp_path / "t.txt").write_text('a\tb\n"Yes",\t1\n"no"\t2\n')
    assert read_cells(tmp_path / "t.txt", "a", "b") == [['"Yes",', "1"], ['"no"', "2"]]


def test_workbook_preserves_values_and_row_numbers(tmp_path):
    rows = [
        [],
        ["A title"],
        ["", "Word", "Time"],
        ["", True, 1],
        [],
        ["", "null", 2.5],
        ["", 1, ""],
    ]
    path = write_workbook(tmp_path / "t.xlsx", notes=[["About"]], empty=[], data=rows)
    table = read_table(path, ["word", "time"])
    assert table.cells.to_numpy().tolist() == [["TRUE", "1"], ["null", "2.5"], ["1", ""]]
    assert table.cells.index.tolist() == [4, 6, 7]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"a": [["x", "y"], [1, 2]], "b": [["x", "y"], [3, 4]]}, "sheets 'a' and 'b' both"),
        (
            {"a": [["x", "y"], [1, 2], [datetime.date(2020, 1, 5), 2]]},
            "line 3: .* converted a cell to the date",
        ),
        ({"a": [["x", "z"], [1, 2]]}, "no column is named 'y'"),
        ({"a": []}, "is empty"),
    ],
)
def test_invalid_workbook_is_rejected(tmp_path, sheets, message):
    with pytest.raises(InputError, match=message):
        read_table(write_workbook(tmp_path / "t.xlsx", **sheets), ["x", "y"])


@pytest.mark.parametrize("signature", [b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"])
def test_truncated_file_is_rejected(tmp_path, signature):
    (tmp_path / "t").write_bytes(signature + bytes(100))
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path / "t", ["x", "y"])


def write_oversized_file(directory, kind):
    header, path = b"reader,text,position,word,total\n", directory / f"{kind}.csv"
    if kind in ("sparse", "one line"):
        with path.open("wb") as file:
            file.write(header + (b"a,1,1,x,90\n" * 10**6 if kind == "sparse" else b""))
            file.truncate(2**37)
    elif kind == "packed":
        path = directory / "packed.csv.gz"
        path.write_bytes(gzip.compress(header) + gzip.compress(b"a,1,1,x,90\n" * 10**6) * 500)
    elif kind == "parquet":
        path = directory / "t.parquet"
        pd.DataFrame({"total": pd.Series(True, range(31 * 10**6))}).to_parquet(path, index=False)
    else:
        with xlsxwriter.Workbook(path := directory / "t.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, header.decode().strip().split(","))
            sheet.write(2**20 - 1, 2**14 - 1, "far away")
    return path


@pytest.mark.parametrize("kind", ["sparse", "one line", "packed", "parquet", "workbook"])
def test_oversized_input_is_rejected_under_memory_limit(tmp_path, kind):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30, 2 * 2**30))

    result = run_cli(
        "data",
        "add",
        "big",
        write_oversized_file(tmp_path, kind),
        "--data",
        tmp_path,
        preexec_fn=limit_memory,
    )
    assert (result.returncode, "limit" in result.stderr) == (2, True), result.stderr
