import gzip
import json
import random
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import f1_score

from harness.analysis.metrics import METRICS, GoldLabels
from harness.data.directory import DataDirectory
from harness.data.importers.task import write_task
from harness.data.tables.limits import MAX_ROWS
from harness.data.tables.selection import Selection
from harness.data.tasks import spans
from harness.data.tasks.layouts import are_task_files
from harness.data.tasks.pos import read_conllu_task
from harness.errors import InputError

SPLITS = ("train", "dev", "test")


def add_task(directory, files, columns=(), where=(), kind=None, metric=None, positive=None):
    """Import a task. `files` maps each name to its text, or to a function that writes the file."""
    for name, content in files.items():
        content(directory / name) if callable(content) else (directory / name).write_text(content)
    target = Path(tempfile.mkdtemp(dir=directory))
    paths, selection = [directory / name for name in files], Selection.parse(columns, where)
    write_task(target, paths, selection, kind=kind, metric=metric, positive=positive)
    return DataDirectory(directory).get_task(target.name)


def get_label_names(task, split):
    return [task.label_names[label] for label in split.labels]


def build_frame(split, labels=("good", "bad")):
    rows = [(f'The {split} "film", no. {n}', labels[n % len(labels)]) for n in range(30)]
    return pd.DataFrame(rows, columns=["sentence", "label"])


def build_tables(labels=("good", "bad"), extra="", test_labels=None):
    return {
        "train.csv": build_frame("train", labels).to_csv(index=False),
        "test.csv": build_frame("test", test_labels or labels).to_csv(index=False) + extra,
    }


def build_tagged_files(sentence, suffix="txt", extra=""):
    """Return a file per split that repeats `sentence`, with each @ replaced by a unique word."""
    files = {
        f"{split}.{suffix}": "".join(sentence.replace("@", f"{split}{n}") + "\n" for n in range(12))
        for split in SPLITS
    }
    return files | {f"test.{suffix}": files[f"test.{suffix}"] + extra}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["eng.train", "eng.testa", "eng.testb"], True),
        (["nerTrain.tsv", "TEST_set.tsv"], True),
        (["a.conllu.gz"], True),
        (["test.csv"], False),
        (["latest.csv", "constraint.csv", "device.csv"], False),
    ],
)
def test_task_files_are_detected_by_name(files, expected):
    assert are_task_files(list(map(Path, files)), Selection()) is expected


TAGS = st.sampled_from(["O", *(f"{role}-{kind}" for role in "BIES" for kind in ("PER", "LOC"))])


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.lists(st.tuples(TAGS, TAGS), min_size=1, max_size=8), min_size=2, max_size=8))
@pytest.mark.parametrize("rewritten", [True, False])
def test_typed_span_f1_matches_seqeval(rewritten, sentences):
    """Predictions are scored without conversion to IOB2, including orphan I tags."""
    sides = [[[pair[side] for pair in sentence] for sentence in sentences] for side in (0, 1)]
    if not rewritten:
        to_iob = str.maketrans("ES", "IB")
        sides = [[[t[0].translate(to_iob) + t[1:] for t in s] for s in side] for side in sides]
    labels = spans.build_label_names(["B-PER", "B-LOC"])
    rewrite = spans.convert_to_iob2 if rewritten else list
    gold, predicted = (
        np.array([labels.index(t) for s in side for t in rewrite(s)]) for side in sides
    )
    starts = np.concatenate([np.arange(len(sentence)) == 0 for sentence in sentences])
    score = METRICS["typed_span_f1"].score(GoldLabels(gold, starts, starts.cumsum() - 1), predicted)
    assert score == pytest.approx(100 * f1_score(*sides))


@pytest.mark.parametrize(
    "tags",
    [
        "B-PER I-PER B-PER O B-LOC",
        "I-PER I-PER B-PER O I-LOC",
        "B-PER E-PER S-PER O S-LOC",
        "B-PER L-PER U-PER O U-LOC",
        "PER-B PER-I PER-B O LOC-B",
    ],
)
def test_span_schemes_give_equal_spans(tmp_path, tags):
    rows = zip(["#", "@", '"', "NA", "北京"], tags.split(), strict=True)
    task = add_task(
        tmp_path, build_tagged_files("".join(f"{word} NN {tag}\n" for word, tag in rows))
    )
    assert task.metric == "typed_span_f1"
    assert task.test.text.to_sentences()[0] == ["#", "test0", '"', "NA", "北京"]
    assert get_label_names(task, task.test)[:5] == ["B-PER", "I-PER", "B-PER", "O", "B-LOC"]
    assert ("rewritten in IOB2" in task.caveat) == (tags != "B-PER I-PER B-PER O B-LOC")


CONLLU = "# text = a b\n" + "".join(
    "\t".join([*row, *"_____"]) + "\n"
    for row in [
        ("1-2", "ab", "_", "_", "_"),
        ("1", "Hà Nội", "_", "PROPN", "Nb"),
        ("2", "@", "_", "VERB", "NB"),
        ("2.1", "gone", "_", "X", "X"),
    ]
)


def test_conllu_reads_selected_tag_column_and_documents(tmp_path):
    files = build_tagged_files(CONLLU, "conllu", f"# newdoc id = b\n{CONLLU}")
    assert add_task(tmp_path, files).label_names == ("PROPN", "VERB")
    task = add_task(tmp_path, files, ["tag=XPOS"])
    assert task.test.text.to_sentences()[0] == ["Hà Nội", "test0"]
    assert (task.metric, get_label_names(task, task.test)[:2]) == ("accuracy", ["Nb", "NB"])
    assert task.test.units.tolist() == [0] * 12 + [1]


def test_conllu_task_checksum_is_stable(simulated):
    task = simulated.get_task("toy")
    assert task.checksum == read_conllu_task(simulated.path / "toy").checksum
    assert task.checksum.startswith("d4346a2a32af7afe")


def test_header_and_docstart_are_not_words(tmp_path):
    files = build_tagged_files(
        "a\tX\tD\n@\tY\tN\n", "tsv", "-DOCSTART-\t-X-\tO\n\nb\tX\tD\nc\tY\tN\n"
    )
    files = {name: f"Token\tmine\tother\n{text}" for name, text in files.items()}
    task = add_task(tmp_path, files, ["tag=mine"])
    assert (task.label_names, task.test.text.to_sentences()[0]) == (("X", "Y"), ["a", "test0"])
    assert task.test.gold.unit_count == 2


def test_word_table_is_sorted_by_position(tmp_path):
    def format_words(split):
        rows = [f"{n},{p},{split}{n}.{p},{'DNV'[p]}" for n in range(12) for p in range(3)]
        return "\n".join(["sent,position,word,tag", *random.Random(0).sample(rows, len(rows))])

    task = add_task(tmp_path, {f"{s}.csv": format_words(s) for s in SPLITS}, ["sentence=sent"])
    assert get_label_names(task, task.test) == list("DNV") * 12
    assert ["test3.0", "test3.1", "test3.2"] in task.test.text.to_sentences()
    files = {f"{s}.csv": format_words(s).replace("\n3,0,", "\n?,0,") for s in SPLITS}
    with pytest.raises(InputError, match="sentence '3' lacks its first word"):
        add_task(tmp_path, files, ["sentence=sent"])


def test_checksum_ignores_unicode_normalization(tmp_path):
    composed, decomposed = (
        add_task(tmp_path, build_tagged_files(f"caf{e} {e}\n@ V\n")) for e in ("\xe9", "e\u0301")
    )
    assert composed.checksum == decomposed.checksum


WRITERS = {
    "csv": lambda rows, path: rows[::-1].to_csv(path, sep=";", index=False, encoding="utf-16"),
    "tsv": lambda rows, path: rows.to_csv(path, sep="\t", index=False, quoting=3),
    "xlsx": lambda rows, path: rows.rename(columns=str.upper).to_excel(path, index=False),
    "parquet": lambda rows, path: rows.to_parquet(path),
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("labels", [("good", "bad"), (0, 1), [n / 4 for n in range(15)]])
def test_checksum_ignores_table_format(tmp_path, suffix, labels):
    expected = add_task(tmp_path, build_tables(labels))
    files = {
        f"{split}.{suffix}": lambda path, split=split: WRITERS[suffix](
            build_frame(split, labels), path
        )
        for split in ("train", "test")
    }
    assert add_task(tmp_path, files).checksum == expected.checksum
    assert (expected.dev, expected.max_train_size, expected.caveat) == (None, 27, "")
    assert expected.test.text.to_sentences()[1] == ["The", "test", '"film",', "no.", "1"]
    if expected.kind == "regression":
        scores = build_frame("train", labels)["label"]
        assert expected.test.labels[1] == pytest.approx((0.25 - scores.mean()) / scores.std(ddof=0))
    else:
        assert get_label_names(expected, expected.test)[:2] == list(map(str, labels))


def test_positive_class_has_index_one(tmp_path):
    task = add_task(tmp_path, build_tables(), positive="Bad")
    assert (task.metric, task.label_names) == ("f1", ("good", "bad"))


def test_caveat_counts_dropped_rows_and_overlaps(tmp_path):
    def format_pairs(numbers):
        rows = (f"p {n // 2},h {n},{n % 2}.0,{'pilot' if n == 3 else 'main'}" for n in numbers)
        return "\n".join(["A,B,gold,part", *rows])

    files = {"train.csv": format_pairs(range(30)), "test.csv": format_pairs(range(28, 40))}
    columns = ["sentence1=A", "sentence2=B", "label=gold"]
    task = add_task(tmp_path, files, [*columns, "unit=A"], ["part!=pilot"])
    assert (task.test.text.parts, task.test.gold.unit_count, len(task.train)) == (2, 6, 29)
    assert task.caveat == (
        "1 rows of train.csv dropped by --where part!=pilot (train); "
        "2 of 12 test examples also in train"
    )
    assert "12 test pairs that share a first" in add_task(tmp_path, files, columns).caveat


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("我很喜欢这部iPhone电影。", [*"我很喜欢这部", "iPhone", *"电影。"]),
        ("我 很 喜欢 电影", ["我", "很", "喜欢", "电影"]),
        ("ฉันชอบมาก", ["ฉั", *"นชอบมาก"]),
    ],
)
def test_only_unspaced_text_is_segmented(tmp_path, text, words):
    files = {
        f"{split}.csv": "text,label\n" + "".join(f"{text} {split}{n},{n % 2}\n" for n in range(20))
        for split in ("train", "test")
    }
    assert add_task(tmp_path, files).test.text.to_sentences()[0] == [*words, "test0"]


NER, SENTIMENT = "a B-PER\n@ O\n", ("positive", "negative")


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (
            build_tables(extra="x,Good\n"),
            {},
            "test.csv, line 32: .*'Good' is elsewhere spelled 'good'",
        ),
        (build_tables((1.5, 2.5), "Total,60\n"), {"kind": "regression"}, "line 32: .*summary row"),
        (build_tables(test_labels=(0, 1)), {}, "test.csv, line 2: .*never seen in training"),
        (
            build_tables((0, 1), test_labels=(-1,)),
            {"kind": "classification"},
            "every label is '-1'",
        ),
        (build_tables(extra="x,\n"), {}, "test.csv, line 32: 'label' is empty"),
        (build_tables(extra=",good\n"), {}, "test.csv, line 32: 'sentence' is empty"),
        (build_tables(extra="x,#N/A\n"), {}, "line 32: .*spreadsheet error value"),
        (build_tables(extra="sentence,label\n"), {}, "line 32: .*repeats the header"),
        (build_tables((0, 1), "x,NA\n"), {"kind": "classification"}, "line 32: .*not a number"),
        (build_tables((1, 2, 3, 4, 5)), {}, "5 numbers from 1 to 5.*--kind"),
        (build_tables((300, 900), 'x,"1,200"\n'), {"kind": "regression"}, "line 32: .*thousand"),
        (build_tables(), {"kind": "regression"}, "train.csv, line 2: .*not a number"),
        (build_tables((1, 2)), {"metric": "f1"}, "--positive"),
        (build_tables("abc"), {"metric": "matthews"}, "two classes"),
        (build_tables(), {"metric": "acuracy"}, "Did you mean 'accuracy'"),
        (build_tables(), {"columns": ["lable=x"]}, "Did you mean 'label'"),
        (build_tables(), {"where": ["label!=god"]}, "Did you mean 'good'"),
        (build_tables() | {"test.csv": build_tables()["train.csv"]}, {}, "the same examples"),
        (build_tables() | {"notes.csv": ""}, {}, "notes.csv: its name does not say"),
        ({"train.csv": "a,b\n1,2\n", "test.csv": "a,b\n1,2\n"}, {}, "--column.*It has: a, b"),
        ({"train.csv": "text,sentence,label\na,b,c\n", "test.csv": ""}, {}, "could be in"),
        ({"train.csv": "text,text_b,label\na,b,c\n", "test.csv": ""}, {}, "second sentence"),
        (build_tagged_files(NER, extra="b 0\n"), {}, "test.txt, line 37: '0' is not a span tag"),
        (build_tagged_files(NER, extra="b B-per\n"), {}, "line 37: .*elsewhere spelled 'PER'"),
        (build_tagged_files(NER, extra="b\n"), {}, "line 37: 1 cells"),
        (build_tagged_files("a NOUN\n@ VERB\n", extra="b noun\n"), {}, "line 37: .*spelled 'NOUN'"),
        (build_tagged_files("@ O\n\na B-X\n"), {}, "every sentence has one word"),
        (build_tagged_files("1 a X P\n2 @ Y Q\n"), {}, "--column tag=HEADER"),
        (build_tagged_files(CONLLU, "conllu", CONLLU * 2), {}, "line 7[0-9]: "),
        (build_tagged_files(CONLLU.replace("VERB", "_"), "conllu"), {}, "line 4: .*missing"),
        (build_tagged_files("A fine film @\tgood", "tsv"), {}, "needs a header"),
    ],
)
def test_add_task_rejects_invalid_input(tmp_path, files, options, message):
    with pytest.raises(InputError, match=message):
        add_task(tmp_path, files, **options)


def test_oversized_gzip_column_file_is_rejected(tmp_path):
    def write_gzip(path):
        path.write_bytes(gzip.compress(b"\n" * (MAX_ROWS * 2)))

    with pytest.raises(InputError, match="over the limit"):
        add_task(tmp_path, {"train.conllu.gz": write_gzip, "test.conllu": ""})


@pytest.mark.parametrize(
    ("files", "label"),
    [
        (build_tagged_files("a NNP\n@ VB\n", extra="b NNPS\n"), "NNPS"),
        (build_tagged_files(NER, extra="b B-PRE\n"), "B-PRE"),
        (build_tables(SENTIMENT, "x,postive\n"), "postive"),
        (build_tables(SENTIMENT, "x,positive?\n"), "positive?"),
    ],
)
def test_rare_unseen_test_label_is_kept_and_counted(tmp_path, files, label):
    task = add_task(tmp_path, files)
    assert get_label_names(task, task.test).count(label) == 1
    assert task.caveat == "1 test labels that train never has"


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("task.json", lambda text: json.dumps(json.loads(text) | {"format": 2}), "Upgrade"),
        ("task.json", lambda text: text[:40], "task.json is corrupt"),
        ("test.jsonl", lambda text: text.partition("\n")[2], "29 of 30 examples"),
        ("test.jsonl", lambda text: text.replace('"bad"', '"sad"'), "line 2: .*corrupt"),
    ],
)
def test_modified_task_files_are_rejected(tmp_path, file, change, message):
    name = add_task(tmp_path, build_tables()).title
    (tmp_path / name / file).write_text(change((tmp_path / name / file).read_text()))
    with pytest.raises(InputError, match=message):
        DataDirectory(tmp_path).get_task(name)
