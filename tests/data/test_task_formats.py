"""Tests of `data add` on the file formats in which tasks are published."""

import gzip
import json
import tempfile
from pathlib import Path

import datasets
import pandas as pd
import pytest
from typer.testing import CliRunner

from harness.cli import app
from harness.data.directory import DataDirectory
from harness.errors import InputError

SIZES = {"train": 24, "test": 8}
TAGS = ["O", "B-PER", "I-PER"]


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Return a function that runs `data add` in `tmp_path`, and returns the task."""
    monkeypatch.chdir(tmp_path)

    def add_task(*arguments):
        data = tempfile.mkdtemp(dir=tmp_path)
        command = ["data", "add", "mine", *map(str, arguments), "--data", data]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return DataDirectory(Path(data)).get_task("mine")

    return add_task


def build_reviews(split, count=None, labels=("bad", "good")):
    return [
        {"text": f'{split} książka {n}, "late"', "label": labels[n % len(labels)]}
        for n in range(count or SIZES[split])
    ]


def build_tagged(split, tags=TAGS):
    return [
        {"tokens": [f"{split}{n}", "Ann", '"'], "ner_tags": list(tags)} for n in range(SIZES[split])
    ]


def write_splits(suffix, build, write):
    for split in SIZES:
        write(build(split), Path(f"{split}.{suffix}"))
    return [f"{split}.{suffix}" for split in SIZES]


def write_csv(rows, path, **options):
    pd.DataFrame(rows).to_csv(path, index=False, **options)


def format_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write_jsonl(rows, path):
    path.write_text(format_jsonl(rows))


def write_column_files(sentence, suffix="tsv", test_sentence=None):
    def write(split, path):
        text = test_sentence if split == "test" and test_sentence else sentence
        path.write_text("".join(text.replace("@", f"{split}{n}") for n in range(SIZES[split])))

    return write_splits(suffix, str, write)


def list_labels(task, split):
    return [task.label_names[label] for label in split.labels]


WRITERS = {
    "jsonl": write_jsonl,
    "txt": write_jsonl,
    "JSON": lambda rows, path: path.write_text(json.dumps(rows, indent=2), "utf-16"),
    "jsonl.gz": lambda rows, path: path.write_bytes(gzip.compress(format_jsonl(rows).encode())),
    "parquet": lambda rows, path: pd.DataFrame(rows).to_parquet(path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_sentence_records_equal_csv(add, suffix):
    task = add(*write_splits(suffix, build_reviews, WRITERS[suffix]))
    assert (len(task.train), len(task.test), task.label_names) == (24, 8, ("bad", "good"))
    assert task.checksum == add(*write_splits("csv", build_reviews, write_csv)).checksum


@pytest.mark.parametrize("suffix", WRITERS)
def test_list_columns_equal_column_file(add, suffix):
    task = add(*write_splits(suffix, build_tagged, WRITERS[suffix]))
    assert task.metric == "typed_span_f1"
    assert task.checksum == add(*write_column_files('@\tO\nAnn\tB-PER\n"\tI-PER\n\n')).checksum


def test_nested_keys_and_token_lists_give_sentences(add):
    def build(split):
        rows = build_reviews(split)
        return [{"tokens": row["text"].split(), "gold": {"y": row["label"]}} for row in rows]

    files = write_splits("jsonl", build, write_jsonl)
    task = add(*files, "--column", "sentence=tokens", "--column", "label=gold.y")
    assert task.checksum == add(*write_splits("csv", build_reviews, write_csv)).checksum


@pytest.mark.parametrize(
    ("build", "line", "message"),
    [
        (build_reviews, '{"text": "a", "label": "bad"', "line 9: invalid JSON"),
        (build_reviews, '"a"', "line 9: expected a JSON object"),
        (build_reviews, '{"text": "a", "label": NaN}', "line 9: 'label' is empty"),
        (build_reviews, r'{"text": "\ud83d", "label": "bad"}', "line 9: .*surrogate"),
        (build_tagged, '{"tokens": ["a", "b"], "ner_tags": ["O"]}', "line 9: 2 words have 1 tags"),
        (build_tagged, '{"tokens": ["a"], "ner_tags": [null]}', "line 9: .*not a JSON list"),
        (build_tagged, '{"tokens": ["a"]}', "line 9: 'tag' is empty"),
    ],
)
def test_invalid_record_is_rejected(add, build, line, message):
    files = write_splits("jsonl", build, write_jsonl)
    Path("test.jsonl").write_text(format_jsonl(build("test")) + line)
    with pytest.raises(InputError, match=f"test.jsonl, {message}"):
        add(*files)


def test_lists_of_labels_are_rejected(add):
    files = write_splits("jsonl", lambda s: build_reviews(s, labels=([0], [0, 1])), write_jsonl)
    with pytest.raises(InputError, match="line 1: 'label' is a list"):
        add(*files)


def test_empty_lists_and_blank_words_are_counted(add):
    extra = [{"tokens": [], "ner_tags": []}, {"tokens": [" ", "x"], "ner_tags": ["O", "B-PER"]}]
    files = write_splits("jsonl", build_tagged, write_jsonl)
    write_jsonl(build_tagged("test") + extra, Path("test.jsonl"))
    task = add(*files)
    assert (task.test.text.to_sentences()[-1], list_labels(task, task.test)[-1]) == (["x"], "B-PER")
    assert task.caveat == "1 blank words dropped (test); 1 examples with no words, dropped (test)"


def test_tag_indices_need_names(add):
    files = write_splits("jsonl", lambda split: build_tagged(split, [0, 1, 2]), write_jsonl)
    with pytest.raises(InputError, match="--label-names"):
        add(*files)
    with pytest.raises(InputError, match="line 1: the label '2' is not an index"):
        add(*files, "--label-names", "O,B-PER")
    task = add(*files, "--label-names", ",".join(TAGS))
    assert (task.metric, list_labels(task, task.test)[:3]) == ("typed_span_f1", TAGS)
    assert add(*files, "--metric", "accuracy").label_names == ("0", "1", "2")
    assert add(*write_column_files("@ 0\nb 1\n\n")).metric == "accuracy"


def test_several_tag_lists_need_a_choice(add):
    def build(split):
        return [row | {"pos_tags": list("DNV")} for row in build_tagged(split)]

    files = write_splits("parquet", build, WRITERS["parquet"])
    with pytest.raises(InputError, match="--column tag=HEADER, of ner_tags, pos_tags"):
        add(*files)
    assert add(*files, "--column", "tag=pos_tags").label_names == ("D", "N", "V")


def build_dataset(rows, **features):
    dataset = datasets.Dataset.from_list(rows)
    return dataset.cast(datasets.Features({**dataset.features, **features}))


def test_saved_dataset_gives_tag_names(add):
    feature = datasets.List(datasets.ClassLabel(names=TAGS))
    splits = {s: build_dataset(build_tagged(s, [0, 1, 2]), ner_tags=feature) for s in SIZES}
    datasets.DatasetDict(splits).save_to_disk("saved")
    assert add("saved").checksum == add(*write_splits("jsonl", build_tagged, write_jsonl)).checksum


def test_dataset_splits_and_unlabeled_examples(add):
    label = datasets.ClassLabel(names=["worse", "better"])
    rows = {
        "train": build_reviews("train", 36, (0, 1, -1)),
        "validation": build_reviews("validation", 6, (1, 1, 0)),
        "test": build_reviews("test", 8, (-1,)),
        "unsupervised": build_reviews("other", 8, (-1,)),
    }
    splits = {name: build_dataset(split, label=label) for name, split in rows.items()}
    datasets.DatasetDict(splits).save_to_disk("saved")
    with pytest.raises(InputError, match=r"^saved\[test\].* no labels.*--split test=validation"):
        add("saved")
    task = add("saved", "--split", "test=validation", "--metric", "f1")
    assert (task.label_names, task.dev, len(task.train)) == (("worse", "better"), None, 24)
    assert task.test.labels.tolist() == [1, 1, 0, 1, 1, 0]
    assert task.caveat == "12 examples labeled -1, dropped (train)"
    assert add("saved", "--split", "test=validation", "--positive", "0").label_names[1] == "worse"


def test_dataset_by_name_uses_load_dataset(add, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    files = write_splits("jsonl", build_reviews, write_jsonl)
    expected, repository = add(*files), Path("owner/reviews")
    (repository / "polish").mkdir(parents=True)
    for name in files:
        Path(name).rename(repository / "polish" / name)
    (repository / "README.md").write_text(
        "---\nconfigs:\n- config_name: pl\n  data_dir: polish\n---\n"
    )
    assert add("hf:owner/reviews:pl").checksum == expected.checksum
    with pytest.raises(InputError, match=r"could not be loaded.*'de' not found"):
        add("hf:owner/reviews:de")
    with pytest.raises(InputError, match=r"downloads are off \(.*"):
        add("hf:owner/absent")


@pytest.mark.parametrize(("suffix", "separator"), [("tsv", "\t"), ("csv", ","), ("txt", ";")])
def test_file_without_header_keeps_first_row(add, suffix, separator):
    def write(rows, path):
        rows = [["source", row["label"], "", row["text"]] for row in rows]
        write_csv(rows, path, header=False, sep=separator, quoting=3 if suffix == "tsv" else 0)

    files = write_splits(suffix, build_reviews, write)
    task = add(*files, "--column", "sentence=4", "--column", "label=2")
    assert task.checksum == add(*write_splits("jsonl", build_reviews, write_jsonl)).checksum


def test_malformed_row_does_not_change_separator(add):
    rows = [f"{n % 2}\tlate, item {n}\n" for n in range(29)]
    Path("all.tsv").write_text("".join([*rows, "1\tlate,\titem\n"]))
    with pytest.raises(InputError, match="line 30: 3 cells, where most rows have 2"):
        add("all.tsv", "--column", "sentence=2", "--column", "label=1")


def test_column_numbers_and_headers(add):
    def write_workbook(rows, path):
        pd.DataFrame(rows).to_excel(path, index=False, header=False)

    def write_numbered(rows, path):
        write_csv([list(row.values()) for row in rows], path)

    numbers = ["--column", "sentence=1", "--column", "label=2"]
    files = write_splits("csv", build_reviews, write_csv)
    expected = add(*files).checksum
    with pytest.raises(InputError, match=r"line 1 looks like a header.*'sentence=text'"):
        add(*files, *numbers)
    assert add(*write_splits("xlsx", build_reviews, write_workbook), *numbers).checksum == expected
    files = write_splits("csv", build_reviews, write_numbered)
    assert add(*files, "--column", "sentence=0", "--column", "label=1").checksum == expected


def test_single_file_is_split_by_seed(add):
    rows = build_reviews("all", 50)
    write_csv(rows, "reviews.csv")
    write_csv(rows[::-1], "reversed.csv")
    task = add("reviews.csv")
    assert (len(task.train), len(task.test)) == (40, 10)
    assert task.caveat == "10 of 50 examples drawn at random with --split-seed 0 (test)"
    assert add("reversed.csv", "--split-seed", "0").checksum == task.checksum
    assert add("reviews.csv", "--split-seed", "1").checksum != task.checksum
    assert len(add("reviews.csv", "--test-fraction", "0.5").test) == 25


@pytest.mark.parametrize("has_units", [False, True])
def test_random_split_keeps_duplicates_and_units_together(add, has_units):
    rows = [
        {"text": f"item {n} {copy}", "label": n % 2, "unit": n}
        if has_units
        else {"text": f"item {n}".upper() if copy else f"item {n}", "label": n % 2}
        for n in range(40)
        for copy in range(2)
    ]
    write_csv(rows, "all.csv")
    train, test = ({words[1] for words in s.text.to_sentences()} for s in add("all.csv").splits)
    assert (len(train), len(test), train & test) == (32, 8, set())


def test_split_column_gives_official_splits(add):
    rows = [row | {"Split": split.title()} for split in SIZES for row in build_reviews(split)]
    write_csv(rows, "all.csv")
    assert add("all.csv").checksum == add(*write_splits("csv", build_reviews, write_csv)).checksum
    write_csv([*rows, {"text": "a", "label": "bad", "Split": "extra"}], "all.csv")
    with pytest.raises(InputError, match="column of splits: extra: its name does not say"):
        add("all.csv")
    assert add("all.csv", "--split", "test=Test").caveat.startswith("1 examples of other splits")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--split-seed", "0"], "test.csv is the test split"),
        (["--test-fraction", "1"], r"must be in \(0, 1\)"),
        (["--split", "test=other.csv"], "name exactly one of train.csv, test.csv"),
        (["--split", "dev=test.csv"], "--split test=NAME"),
        (["--relabel", "god=good"], "Did you mean 'good'"),
    ],
)
def test_invalid_option_is_rejected(add, options, message):
    with pytest.raises(InputError, match=message):
        add(*write_splits("csv", build_reviews, write_csv), *options)


def test_nested_entity_columns_need_a_choice(add):
    files = write_column_files("@\tB-ORG\tB-LOC\nClub\tI-ORG\tO\nAnn\tB-PER\tO\n\n")
    with pytest.raises(InputError, match=r"tag=2 \(72 tags .* or --column tag=3 \(24 tags"):
        add(*files)
    task = add(*files, "--column", "tag=2")
    assert list_labels(task, task.test)[:3] == ["B-ORG", "I-ORG", "B-PER"]


def test_conll_2003_layout_gives_entities(add):
    task = add(*write_column_files("@ NNP B-NP B-PER\nruns VBZ B-VP O\n\n"))
    assert list_labels(task, task.test)[:2] == ["B-PER", "O"]


@pytest.mark.parametrize(
    ("tags", "option", "expected"),
    [(("Adv", "ADV"), "ADV=Adv", "Adv"), (("B-PER", "B-Per"), "Per=PER", "B-PER")],
)
def test_relabel_merges_spellings(add, tags, option, expected):
    files = write_column_files(f"@ O\nb {tags[0]}\n\n", "txt", f"@ O\nb {tags[1]}\n\n")
    with pytest.raises(InputError, match=f"pass --relabel {option}"):
        add(*files)
    task = add(*files, "--relabel", option)
    assert list_labels(task, task.test) == ["O", expected] * 8
    assert task.caveat == f"8 labels renamed by --relabel {option} (test)"


@pytest.mark.parametrize("layout", ["table", "column file"])
def test_legacy_encoding_needs_option(add, layout):
    if layout == "table":
        files = write_splits("csv", build_reviews, write_csv)
    else:
        files = write_column_files("@ X\nksiążka N\n\n", "conll")
    for path in map(Path, files):
        path.write_text(path.read_text(), "cp1250")
    with pytest.raises(InputError, match=r"train.\w+, line 2: .*--encoding"):
        add(*files)
    assert "książka" in add(*files, "--encoding", "cp1250").test.text.forms


def test_encoding_does_not_garble_utf8_file(add):
    files = write_splits("csv", build_reviews, write_csv)
    write_csv(build_reviews("train"), "train.csv", encoding="cp1250")
    task = add(*files, "--encoding", "cp1250")
    assert "książka" in task.train.text.forms
    assert "książka" in task.test.text.forms


def test_label_names_reject_classes_from_minus_one(add):
    files = write_splits("csv", lambda split: build_reviews(split, labels=(-1, 0, 1)), write_csv)
    with pytest.raises(InputError, match="--relabel=-1=bad"):
        add(*files, "--label-names", "bad,neutral,good")
    task = add(*files, "--relabel=-1=bad", "--relabel=0=neutral", "--relabel=1=good")
    assert (task.label_names, len(task.train)) == (("bad", "good", "neutral"), SIZES["train"])


@pytest.mark.parametrize(("premise_count", "shared_count"), [(30, 0), (2, 2)])
def test_drawn_test_set_shares_only_frequent_premises(add, premise_count, shared_count):
    rows = [
        {"premise": f"p{n % premise_count}", "hypothesis": f"h{n}", "label": "abc"[n // 30]}
        for n in range(90)
    ]
    write_csv(rows, "pairs.csv")
    task = add("pairs.csv")
    train, test = ({words[0] for words in s.text.to_sentences()[::2]} for s in task.splits)
    assert (len(train & test), len(task.test)) == (shared_count, 18)


@pytest.mark.parametrize("column", ["set", "Partition", "Teilmenge"])
def test_split_column_is_detected_by_its_values(add, column):
    rows = [
        row | {"id": f"{split}_{index}", column: split, "empty": ""}
        for split in SIZES
        for index, row in enumerate(build_reviews(split))
    ]
    write_csv(rows, "all.csv")
    expected = add(*write_splits("csv", build_reviews, write_csv)).checksum
    assert add("all.csv").checksum == expected
    write_csv([row | {"fold": row[column]} for row in rows], "all.csv")
    with pytest.raises(InputError, match=f"--column split=HEADER, of {column}, fold"):
        add("all.csv")
    assert add("all.csv", "--column", "split=fold").checksum == expected


def test_split_detection_skips_labels_and_invalid_columns(add):
    rows = pd.DataFrame(build_reviews("all", 50, ("train", "test")))
    rows = rows.assign(day=pd.Timestamp("2020-03-01"), empty="")
    rows.to_excel("all.xlsx", index=False)
    assert "drawn at random" in add("all.xlsx").caveat
    rows.assign(subset=["train"] * 44 + ["test"] * 6).to_excel("all.xlsx", index=False)
    assert len(add("all.xlsx").test) == 6


def test_numbered_word_table_rejects_header(add):
    rows = [
        {"Token": word, "POS": tag, "Sentence #": f"s{index}"}
        for index in range(30)
        for word, tag in [(f"dog{index}", "N"), ("runs", "V")]
    ]
    numbers = ["--column", "word=1", "--column", "tag=2", "--column", "sentence=3"]
    write_csv(rows, "all.csv")
    with pytest.raises(InputError, match=r"line 1 looks like a header.*'word=Token'.*'tag=POS'"):
        add("all.csv", *numbers)
    write_csv(rows, "all.csv", header=False)
    assert add("all.csv", *numbers).label_names == ("N", "V")


@pytest.mark.parametrize(("separator", "character"), [(",", ";"), (";", ","), ("|", ";")])
def test_quoted_character_is_not_the_separator(add, separator, character):
    rows = [[index % 2, f'late{character} "item" {index}'] for index in range(30)]
    write_csv(rows, "all.csv", header=False, sep=separator)
    task = add("all.csv", "--column", "sentence=2", "--column", "label=1")
    assert task.label_names == ("0", "1")
    assert task.test.text.to_sentences()[0][:2] == [f"late{character}", '"item"']


@pytest.mark.parametrize("columns", [["review", "sentiment"], ["text", "label", "duration"]])
def test_unknown_table_error_explains_both_kinds(add, columns):
    rows = [[*row.values(), 3][: len(columns)] for row in build_reviews("all", 50)]
    pd.DataFrame(rows, columns=columns).to_csv("all.csv", index=False)
    message = f"as a task, .*label=HEADER.*as a corpus: .*reader=.*It has: {', '.join(columns)}"
    with pytest.raises(InputError, match=message):
        add("all.csv")
    task = add("all.csv", "--column", f"sentence={columns[0]}", "--column", f"label={columns[1]}")
    assert task.label_names == ("bad", "good")


def test_outer_json_object_is_explained(add):
    Path("all.json").write_text(json.dumps({"data": build_reviews("train")}))
    with pytest.raises(InputError, match=r"no outer object.*It has: data"):
        add("all.json")


def test_python_lists_in_csv_equal_json_lists(add):
    files = write_splits("csv", build_tagged, write_csv)
    assert add(*files).checksum == add(*write_splits("jsonl", build_tagged, write_jsonl)).checksum
    Path("test.csv").write_text("tokens,ner_tags\n['a' 'b'],['O' 'O']\n")
    with pytest.raises(InputError, match=r"line 2: .*not a JSON list"):
        add(*files)
