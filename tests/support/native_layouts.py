"""Simulated recordings, and writers for each published corpus's native layout."""

import zipfile

import numpy as np
import pandas as pd
import rdata

WORDS = ["The", "null", "café,", '"Stop', "NA", 'now"', "true", "ended."]
READER_COUNT, TEXT_COUNT = 3, 4


def simulate_readings():
    """Return word and fixation frames. As in EyeLink, `first_run` includes visits after a skip."""
    rng, fixations, words = np.random.default_rng(0), [], []
    for reader in range(1, READER_COUNT + 1):
        for trial, text in enumerate(rng.permutation(TEXT_COUNT) + 1, start=1):
            keys = {"reader": reader, "text": text, "trial": trial}
            labels = [*np.roll(WORDS[:-1], text), WORDS[-1]]
            path = [1, *rng.integers(0, len(WORDS) + 1, 11)]  # 0 is off any word
            durations = rng.integers(80, 400, len(path))
            for number, (position, duration) in enumerate(zip(path, durations, strict=True), 1):
                word = labels[position - 1] if position else None
                location = {"position": position or None, "word": word}
                fixations.append(keys | location | {"number": number, "duration": duration})
            for position, word in enumerate(labels, start=1):
                first = path.index(position) if position in path else len(path)
                end = next((n for n in range(first, len(path)) if path[n] != position), len(path))
                times = {
                    "first_run": durations[first:end].sum(),
                    "total": durations[np.array(path) == position].sum(),
                    "skip": int(first == len(path) or max([0, *path[:first]]) > position),
                }
                words.append(keys | {"position": position, "word": word} | times)
    return pd.DataFrame(words), pd.DataFrame(fixations).astype({"position": "Int64"})


def build_viewer_word_report(words, **extra_columns):
    columns = {
        "TRIAL_INDEX": words["trial"],
        "IA_ID": words["position"],
        "IA_LABEL": words["word"] + " ",
        "IA_FIRST_RUN_DWELL_TIME": words["first_run"].astype(str).replace("0", "."),
        "IA_DWELL_TIME": words["total"],
        "IA_SKIP": words["skip"],
    }
    return pd.DataFrame(columns | extra_columns)


def build_viewer_fixation_report(fixations, **extra_columns):
    columns = {
        "TRIAL_INDEX": fixations["trial"],
        "CURRENT_FIX_INDEX": fixations["number"],
        "CURRENT_FIX_DURATION": fixations["duration"],
        "CURRENT_FIX_INTEREST_AREA_ID": fixations["position"],
        "CURRENT_FIX_INTEREST_AREA_LABEL": fixations["word"],
    }
    return pd.DataFrame(columns | extra_columns)


def write_unquoted(frame, path):
    """Write `frame` to `path` as TSV without escaping quotes, and return `path`."""
    rows = [frame.columns, *frame.astype(object).fillna(".").to_numpy()]
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), "utf-8")
    return path


def write_celer(directory, words, fixations):
    (directory / "data_v2.0").mkdir()
    for name, frame, report in (
        ("ia", words, build_viewer_word_report),
        ("fix", fixations, build_viewer_fixation_report),
    ):
        frame = pd.concat([frame, frame[frame["reader"] == 1].assign(reader=9)], ignore_index=True)
        extra_columns = {"list": frame["reader"], "sentenceid": "s-" + frame["text"].astype(str)}
        write_unquoted(report(frame, **extra_columns), directory / f"data_v2.0/sent_{name}.tsv")
    metadata = pd.DataFrame({"List": [1, 2, 3, 9], "L1": [*["English"] * 3, "Japanese"]})
    write_unquoted(metadata, directory / "metadata.tsv")


def write_onestop(directory, words, fixations):
    flags = ["question_preview", "repeated_reading_trial", "practice_trial"]
    words = words.assign(position=words["position"] - 1)
    reports = (
        ("ia", words, build_viewer_word_report),
        ("fixations", fixations, build_viewer_fixation_report),
    )
    for name, frame, report in reports:
        extra_columns = {
            "participant_id": "l" + frame["reader"].astype(str),
            "article_batch": 1,
            "article_id": (frame["text"] + 1) // 2,
            "paragraph_id": 1,
            "difficulty_level": np.where(frame["text"] % 2, "Adv", "Ele"),
        }
        ordinary = report(frame, **extra_columns, **dict.fromkeys(flags, False))
        all_trials = pd.concat([ordinary, *(ordinary.assign(**{flag: True}) for flag in flags)])
        with zipfile.ZipFile(directory / f"{name}_Paragraph.csv.zip", "w") as archive:
            archive.writestr(f"{name}_Paragraph.csv", all_trials.to_csv(index=False, na_rep="."))
            archive.writestr(f"__MACOSX/._{name}_Paragraph.csv", b"\0")


def write_geco(directory, words, fixations):
    ids = "1-" + words["text"].astype(str) + "-" + words["position"].astype(str)
    sheet = {
        "PP_NR": "pp" + words["reader"].astype(str),
        "PART": 1,
        "TRIAL": words["text"],
        "WORD_ID_WITHIN_TRIAL": words["position"],
        "WORD_ID": ids,
        "WORD": [True if word == "true" else word for word in words["word"]],
        "WORD_GAZE_DURATION": [time or "." for time in words["first_run"]],
        "WORD_SELECTIVE_GO_PAST_TIME": [
            time or "." for time in (words["first_run"] + words["total"]) // 2
        ],
        "WORD_TOTAL_READING_TIME": [time or "." for time in words["total"]],
        "WORD_SKIP": words["skip"],
    }
    pd.DataFrame(sheet).to_excel(
        directory / "MonolingualReadingData.xlsx", sheet_name="DATA", index=False
    )
    sentences = "1-" + (2 * words["text"] + (words["position"] > 5)).astype(str)
    material = pd.DataFrame({"WORD_ID": ids, "SENTENCE_ID": sentences})
    material = material[~words["position"].isin([1, 5])].drop_duplicates()
    material.to_excel(directory / "EnglishMaterial.xlsx", sheet_name="ALL", index=False)


def is_dundee_blink(fixations):
    """Return a mask of the fixations off any word that `write_dundee` writes as blinks."""
    return fixations["position"].isna() & (fixations["number"] % 3 == 0)


def write_dundee(directory, words, fixations):
    for text, rows in words[words["reader"] == 1].groupby("text"):
        lines = [f"{row.word:<20}{' 1' * 11} {row.position:>4} 7" for row in rows.itertuples()]
        (directory / f"tx{text:02}wrdp.dat").write_text("\r\n".join(lines), "cp437")
    for (reader, text), rows in fixations.groupby(["reader", "text"]):
        lines = ["WORD TEXT LINE OLEN WLEN XPOS WNUM FDUR OBLP WDLP LAUN TXFR"]
        for row in rows.fillna({"position": 0}).itertuples():
            word = row.word if row.position else ("*Blink", "*Off-screen", "")[row.number % 3]
            screen = getattr(row, "screen", 1)
            lines.append(
                f"{word:<20} {screen} 1 3 3 12 {row.position:>4} {row.duration:>4} 1 1 -99 7"
            )
        name = f"s{'abc'[reader - 1]}{text:02}ma1p.dat"
        (directory / name).write_text("\r\n".join([*lines, "\x1a"]), "cp437")


def write_meco(directory, words, fixations, position="wordnum", word="word", **text_columns):
    """`text_columns` maps `trialid` and `itemid` to the simulated columns that they hold."""
    extra_columns = {
        "words": {
            "sentnum": 1.0,
            "dur": words["total"].replace(0, np.nan),
            "firstrun.dur": words["first_run"].replace(0, np.nan),
            "firstrun.skip": words["skip"],
        },
        "fixations": {"fixid": fixations["number"], "dur": fixations["duration"]},
    }
    for name, frame in (("words", words), ("fixations", fixations)):
        keys = {
            "uniform_id": "en_" + frame["reader"].astype(str),
            "lang": "en",
            "trialid": frame["text"].astype(float),
            **{name: frame[source].astype(float) for name, source in text_columns.items()},
            position: frame["position"].astype(float),
            word: frame["word"].astype("category"),
        }
        english = pd.DataFrame(keys | extra_columns[name])
        german = english[frame["reader"] == 1].assign(lang="ge", uniform_id="ge_1")
        combined = pd.concat([english, german], ignore_index=True)
        combined = combined.astype({"uniform_id": "category", "lang": "category"})
        rdata.write_rda(directory / f"{name}.rda", {f"joint.{name}": combined})
