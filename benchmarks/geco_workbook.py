"""Workbooks of GECO's size and layout, made from a corpus of GECO's total times.

The XML is written as Excel writes it, with shared strings and cell references. A spreadsheet
library would take many minutes over the 44 million cells.
"""

import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

ROW_COUNT, COLUMN_COUNT, ROWS_PER_CHUNK = 775_000, 57, 20_000
MISSING = "."
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
PACKAGE = "http://schemas.openxmlformats.org/package/2006"
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
CONTENT = "application/vnd.openxmlformats-officedocument.spreadsheetml"


def write_geco(measures: pd.DataFrame, directory: Path) -> None:
    """Write GECO's workbooks from `measures`, a measures.csv with texts named PART-TRIAL."""
    directory.mkdir(parents=True, exist_ok=True)
    words = measures.drop_duplicates(["text", "position"])
    material = {
        "WORD_ID": _build_word_ids(words),
        "SENTENCE_ID": words["sentence"],
        "WORD": words["word"],
    }
    _write_sheet(pd.DataFrame(material), "ALL", directory / "EnglishMaterial.xlsx")
    _write_sheet(
        _build_reading_data(_pad_rows(measures)), "DATA", directory / "MonolingualReadingData.xlsx"
    )


def _build_word_ids(rows: pd.DataFrame) -> pd.Series:
    return rows["text"] + "-" + rows["position"].astype(str)


def _pad_rows(measures: pd.DataFrame) -> pd.DataFrame:
    """Pad to ROW_COUNT by repeating words after their trial. As in GECO, they have no sentence."""
    words = measures.groupby(["text", "position"]).size().sample(frac=1, random_state=0)
    repeated = words[words.cumsum() <= ROW_COUNT - len(measures)].index.to_frame(index=False)
    ends = repeated["text"].map(measures.groupby("text")["position"].max())
    repeated["later"] = ends + repeated.groupby("text").cumcount() + 1
    extra = measures.merge(repeated).assign(position=lambda rows: rows.pop("later"))
    rows = pd.concat([measures, extra[measures.columns]], ignore_index=True)
    rows[["part", "trial"]] = rows["text"].str.split("-", expand=True).astype(int)
    return rows.sort_values(["reader", "part", "trial", "position"], ignore_index=True)


def _build_reading_data(rows: pd.DataFrame) -> pd.DataFrame:
    """Total times are the corpus's. The other measures are drawn at random."""
    rng = np.random.default_rng(0)
    total = rows["total"].where(rows["total"] > 0)
    gaze = np.ceil(total * rng.uniform(0.4, 2, len(rows)).clip(max=1))
    columns = {
        "PP_NR": rows["reader"],
        "PART": rows["part"],
        "TRIAL": rows["trial"],
        "WORD_ID_WITHIN_TRIAL": rows["position"],
        "WORD_ID": _build_word_ids(rows),
        "WORD": rows["word"],
        "WORD_GAZE_DURATION": gaze,
        "WORD_SELECTIVE_GO_PAST_TIME": gaze,
        "WORD_TOTAL_READING_TIME": total,
        "WORD_SKIP": (total.isna() | (rng.random(len(rows)) < 0.1)).astype(int),
    }
    for number in range(COLUMN_COUNT - len(columns)):
        # As with second and third fixations, many of the other columns are mostly missing.
        present = total.notna() & (rng.random(len(rows)) < (1, 1, 0.25)[number % 3])
        values = rng.uniform(0, 2000, len(rows)).round(number % 2)
        columns[f"WORD_OTHER_{number + 1}"] = pd.Series(values).where(present)
    return pd.DataFrame(columns)


def _write_sheet(table: pd.DataFrame, sheet: str, path: Path) -> None:
    texts = [table[name].unique() for name in table.select_dtypes(exclude="number")]
    strings = pd.Index(
        dict.fromkeys([MISSING, *table, *(s for value in texts for s in value)]).keys()
    )
    shared = "".join(f"<si><t>{escape(value)}</t></si>" for value in strings)
    last = f"{_format_column_letters(table.shape[1] - 1)}{len(table) + 1}"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for name, content in _build_package_parts(sheet).items():
            book.writestr(name, content)
        book.writestr("xl/sharedStrings.xml", f'<sst xmlns="{MAIN}">{shared}</sst>')
        with book.open("xl/worksheets/sheet1.xml", "w") as file:
            file.write(
                f'<worksheet xmlns="{MAIN}"><dimension ref="A1:{last}"/><sheetData>'.encode()
            )
            file.write(_serialize_rows(pd.DataFrame([list(table)]), 1, strings))
            for start in range(0, len(table), ROWS_PER_CHUNK):
                file.write(
                    _serialize_rows(table.iloc[start : start + ROWS_PER_CHUNK], start + 2, strings)
                )
            file.write(b"</sheetData></worksheet>")


def _serialize_rows(table: pd.DataFrame, first: int, strings: pd.Index) -> bytes:
    numbers = pa.array(np.arange(first, first + len(table))).cast(pa.string())
    pieces = ['<row r="', numbers, '">']
    for index, (_, column) in enumerate(table.items()):
        if pd.api.types.is_numeric_dtype(column):
            values = pa.array(column).cast(pa.string())
            kinds = pc.if_else(values.is_null(), '" t="s"><v>', '"><v>')
            values = values.fill_null(str(strings.get_loc(MISSING)))
        else:
            # Excel made booleans of these words.
            truth = column.str.lower().map({"false": 0, "true": 1}).to_numpy()
            kinds = pc.if_else(np.isnan(truth), '" t="s"><v>', '" t="b"><v>')
            codes = np.where(np.isnan(truth), strings.get_indexer(column), truth)
            values = pa.array(codes.astype(int)).cast(pa.string())
        pieces += [f'<c r="{_format_column_letters(index)}', numbers, kinds, values, "</v></c>"]
    return "".join(pc.binary_join_element_wise(*pieces, "</row>", "").to_pylist()).encode()


def _format_column_letters(column: int) -> str:
    return (_format_column_letters(column // 26 - 1) if column >= 26 else "") + chr(
        ord("A") + column % 26
    )


def _build_package_parts(sheet: str) -> dict[str, str]:
    """Return the package parts that locate a workbook's sheet and shared strings."""

    def format_relationships(**targets: str) -> str:
        links = "".join(
            f'<Relationship Id="{kind}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
            for kind, target in targets.items()
        )
        return f'<Relationships xmlns="{PACKAGE}/relationships">{links}</Relationships>'

    parts = {
        "workbook": "sheet.main",
        "worksheets/sheet1": "worksheet",
        "sharedStrings": "sharedStrings",
    }
    types = "".join(
        f'<Override PartName="/xl/{part}.xml" ContentType="{CONTENT}.{kind}+xml"/>'
        for part, kind in parts.items()
    )
    return {
        "[Content_Types].xml": (
            f'<Types xmlns="{PACKAGE}/content-types"><Default Extension="rels" ContentType='
            f'"application/vnd.openxmlformats-package.relationships+xml"/>{types}</Types>'
        ),
        "_rels/.rels": format_relationships(officeDocument="xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": format_relationships(
            worksheet="worksheets/sheet1.xml", sharedStrings="sharedStrings.xml"
        ),
        "xl/workbook.xml": (
            f'<workbook xmlns="{MAIN}" xmlns:r="{RELATIONS}"><sheets>'
            f'<sheet name="{sheet}" sheetId="1" r:id="worksheet"/></sheets></workbook>'
        ),
    }
