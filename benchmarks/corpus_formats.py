"""Simulated corpora in the formats that `harness data add` reads, for `data_speed`."""

from pathlib import Path

import numpy as np
import pandas as pd
import rdata

READER_COUNT, TEXT_COUNT, TEXT_LENGTH, VOCABULARY_SIZE = 40, 20, 100, 5000
SPLIT_POSITION = 50


def write_format(name: str, growth: int, directory: Path) -> None:
    """Write `growth` times 80,000 rows, the size of the UCL corpus, in the format `name`."""
    rows = _simulate_rows(growth)
    if name == "reader_files":
        for (reader, text), reading in rows.groupby(["reader", "text"]):
            path = directory / f"reader{reader}_{text}.csv"
            if reader < 4:
                reading.drop(columns="reader").to_csv(path, index=False)
        for reader, readings in rows[rows["reader"] >= 4].groupby("reader"):
            path = directory / f"reader{reader}_all.csv"
            readings.drop(columns="reader").to_csv(path, index=False)
    elif name == "r_data":
        rdata.write_rda(directory / "words.rda", {"words": rows.astype({"word": "category"})})
    elif name == "pymovements":
        names = ["subject_id", "text_id", "word_index", "word", "FPRT", "TFT"]
        other_measures = dict.fromkeys(["FFD", "SFD", "FD", "FRT", "RRT", "RBRT"], rows["total"])
        table = rows.assign(position=rows["position"] - 1).set_axis(names, axis=1)
        table.assign(**other_measures).to_csv(directory / "measures.csv", index=False)
    else:
        # In every text, half the readers have an empty interest area. There are fixations too.
        is_shifted = (rows["reader"] % 2 == 0) & (rows["position"] >= SPLIT_POSITION)
        rows["position"] += is_shifted
        rows.to_csv(directory / "words.csv", index=False)
        fixations = rows[["reader", "text", "position"]].assign(duration=rows["total"])
        fixations.to_csv(directory / "fixations.csv", index=False)


def _simulate_rows(growth: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    levels = [range(READER_COUNT), range(TEXT_COUNT * growth), range(1, TEXT_LENGTH + 1)]
    index = pd.MultiIndex.from_product(levels, names=["reader", "text", "position"])
    words = [f"w{code}" for code in rng.integers(VOCABULARY_SIZE, size=len(index) // READER_COUNT)]
    total = rng.integers(80, 900, len(index))
    first_pass = total * (rng.random(len(index)) < 0.8)
    rows = index.to_frame(index=False)
    return rows.assign(word=words * READER_COUNT, first_pass=first_pass, total=total)
