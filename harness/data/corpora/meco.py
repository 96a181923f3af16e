"""Parser for the R data files of MECO L1, one language at a time."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.data.corpora.corpus import Corpus
from harness.data.corpora.extra_measures import add_measure_prefix
from harness.data.corpora.published import CorpusSpec
from harness.data.corpora.recordings import (
    Recordings,
    drop_empty_areas,
    index_trials,
    mask_skipped_first_pass,
)
from harness.data.tables.header import ColumnSpec
from harness.data.tables.r_data import is_r_data, read_r_frames
from harness.data.tables.table import Table, build_table
from harness.data.tables.typed import convert_frame_to_cells
from harness.errors import InputError

MECO = CorpusSpec("meco", "MECO L1 (Siegelman et al. 2022), CC BY 4.0", texts=12)
READER_COUNTS = {
    "du": 45, "ee": 52, "en": 46, "fi": 49, "ge": 45, "gr": 45, "he": 47,
    "it": 54, "ko": 32, "no": 42, "ru": 46, "sp": 48, "tr": 29,
}  # fmt: skip
"""The published reader count for each MECO language code."""
ISO_CODES = {"du": "nl", "ee": "et", "ge": "de", "gr": "el", "sp": "es"}
"""The ISO 639 code of each language whose MECO code differs from it."""
KEYS = {"reader": "uniform_id", "trial": "trialid", "position": "wordnum", "word": "word"}
RELEASE_1_KEYS = {"position": "ianum", "word": "ia"}
ITEM = "itemid"
WORD_COLUMNS = {
    "sentence": "sentnum",
    "first_pass": "firstrun.dur",
    "skip": "firstrun.skip",
    "total": "dur",
}
WORD_MEASURES = add_measure_prefix(
    {
        "first_fixation": "firstfix.dur",
        "go_past": "firstrun.gopast",
        "selective_go_past": "firstrun.gopast.sel",
        "fixation_count": "nfix",
        "regression_in": "reg.in",
    }
)
FIXATION_COLUMNS = {"fixation": "fixid", "duration": "dur"}


def read_meco(directory: Path, language: str = "en") -> Corpus:
    """Read the rows of `language`, a MECO code, from the R files under `directory`."""
    word_tables, fixation_tables = [], []
    for path in filter(is_r_data, sorted(directory.glob("**/[!.]*"))):
        for frame in read_r_frames(path).values():
            if FIXATION_COLUMNS["fixation"] in frame:
                fixation_tables.append(_select_columns(path, frame, FIXATION_COLUMNS, language))
            elif WORD_COLUMNS["first_pass"] in frame:
                present = {
                    name: source for name, source in WORD_MEASURES.items() if source in frame
                }
                word_tables.append(_select_columns(path, frame, WORD_COLUMNS | present, language))
    if len(word_tables) != 1 or len(fixation_tables) > 1:
        raise InputError(
            f"{directory} has {len(word_tables)} tables of MECO's words and "
            f"{len(fixation_tables)} of its fixations. Keep one of words, and at most one of "
            "fixations."
        )
    words, fixations = _assign_texts(word_tables[0], next(iter(fixation_tables), None))
    words = mask_skipped_first_pass(drop_empty_areas(words))
    code = ISO_CODES.get(language, language) if language in READER_COUNTS else None
    spec = replace(MECO, readers=READER_COUNTS.get(language), language=code)
    corpus = spec.build_corpus(Recordings(None, words, fixations))
    # Trials often open in mid-text, and the published flag then marks the first words as skipped.
    return replace(corpus, checks_first_pass=corpus.has_first_pass_and_fixations)


def _assign_texts(words: Table, fixations: Table | None) -> tuple[Table, Table | None]:
    """Add `text`: `itemid`, or `trialid` if readers agree better on the words under that.

    From release 2, `trialid` is the presentation order. Release 1 documents it as the text, and its
    `itemid` as unusable.
    """
    column = min(
        filter(words.__contains__, (ITEM, "trial")),
        key=lambda name: len(words.cells[[name, "position", "word"]].drop_duplicates()),
    )
    words = words.assign(text=words.cells[column])
    if fixations is None or column in fixations:
        return words, fixations and fixations.assign(text=fixations.cells[column])
    text_by_trial = words.cells.groupby(["reader", "trial"])["text"].first()
    texts = text_by_trial.reindex(index_trials(fixations, "trial"), fill_value="")
    return words, fixations.assign(text=texts.array)


def _select_columns(
    path: Path, frame: pd.DataFrame, extras: dict[str, str], language: str
) -> Table:
    has_release_1_names = KEYS["position"] not in frame and RELEASE_1_KEYS["position"] in frame
    columns = KEYS | (RELEASE_1_KEYS if has_release_1_names else {}) | extras
    if ITEM in frame:
        columns[ITEM] = ITEM
    table = build_table(
        path, convert_frame_to_cells(path, frame, ColumnSpec([*columns.values(), "lang"]))
    )
    is_requested = table.cells["lang"].str.lower() == language
    if not is_requested.any():
        names = ", ".join(f"meco-{code}" for code in sorted(set(table.cells["lang"]) - {""}))
        raise InputError(f"{path} has no language '{language}'. Use one of: {names}.")
    cells = table.cells[is_requested]
    return Table(path, pd.DataFrame({name: cells[source] for name, source in columns.items()}))
