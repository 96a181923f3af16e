"""The input files of the docs' examples, generated from simulated data."""

import numpy as np
import pandas as pd

from harness.gaze.reading_times import compute_reading_times
from tests.support.native_layouts import (
    build_viewer_fixation_report,
    build_viewer_word_report,
    simulate_readings,
)


def write_example_files(directory, simulated):
    _write_gaze_tables(directory, simulated.get_corpus("planted"))
    _write_viewer_reports(directory)
    _write_tasks(directory, simulated.get_task("toy"))
    _write_results(directory)


def _write_gaze_tables(directory, corpus):
    rows = compute_reading_times(corpus).rows.fillna(0)
    words = corpus.words.assign(position=corpus.words.groupby("text").cumcount() + 1)
    table = rows[["reader", "total"]].assign(first_pass=rows["early"])
    table = table.join(words[["text", "position", "word"]].iloc[rows["word"]].set_axis(rows.index))
    table.to_csv(directory / "reading.csv", index=False)
    table = table[table["text"] < 12]
    for subject, (_, reader_rows) in zip(
        ["s01", "s02", "s07", "s12"], table.groupby("reader"), strict=False
    ):
        columns = {
            "Subject": subject,
            "Story": reader_rows["text"] // 2,
            "Page": reader_rows["text"] % 2,
            "WordNo": reader_rows["position"],
            "Word": reader_rows["word"],
            "GD": reader_rows["first_pass"],
            "TRT": reader_rows["total"],
            "Practice": reader_rows["text"] == 0,
        }
        pd.DataFrame(columns).to_excel(directory / f"subject-{subject}.xlsx", index=False)


def _write_viewer_reports(directory):
    writers = {"words": build_viewer_word_report, "fixations": build_viewer_fixation_report}
    for (name, report), rows in zip(writers.items(), simulate_readings(), strict=True):
        table = report(rows, RECORDING_SESSION_LABEL=rows["reader"])
        table.to_csv(directory / f"{name}.xls", sep="\t", index=False, encoding="utf-16")


def _write_tasks(directory, toy):
    for name, split in zip(("train", "dev", "test"), toy.splits, strict=True):
        tags = np.split(np.array(toy.label_names)[split.labels], split.text.starts[1:])
        tagged = [
            list(zip(*sentence, strict=True))
            for sentence in zip(split.text.to_sentences(), tags, strict=True)
        ]
        layouts = {
            f"{name}.conll": lambda position, word, tag: (
                f"{word} {'B-PER' if tag == 'NOUN' else 'O'}"
            ),
            f"zh-{name}.conllu": lambda position, word, tag: (
                f"{position}\t{word}\t_\tX\t{tag}" + "\t_" * 5
            ),
        }
        for file, format_line in layouts.items():
            lines = (
                [format_line(position, *pair) for position, pair in enumerate(words, 1)]
                for words in tagged
            )
            (directory / file).write_text(
                "".join("\n".join(sentence) + "\n\n" for sentence in lines)
            )
        sentences = list(map(" ".join, split.text.to_sentences()))
        nouns = np.array([(sentence == "NOUN").sum() for sentence in tags])
        opinions = {"sentence": sentences, "label": np.where(nouns > 1, "positive", "negative")}
        pd.DataFrame(opinions).to_csv(directory / f"{name}.csv", index=False)
        reviews = {
            "Review": sentences,
            "Stars": nouns,
            "Source": np.resize(["pilot", "shop"], len(nouns)),
        }
        pd.DataFrame(reviews).to_excel(directory / f"{name}.xlsx", index=False)


def _write_results(directory):
    rng = np.random.default_rng(0)
    levels = {"system": ["bert", "ours"], "seed": range(5), "example": range(50)}
    rows = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    rows.assign(score=rng.random(len(rows))).to_csv(directory / "scores.csv", index=False)
    predictions = {"label": rows["example"] % 2, "prediction": rng.integers(2, size=len(rows))}
    rows.assign(**predictions).to_csv(directory / "predictions.csv", index=False)
