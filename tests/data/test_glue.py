import pandas as pd
import pytest

from harness.data.directory import DataDirectory
from harness.data.tasks.glue import GLUE
from harness.errors import InputError

ROWS = [('"Stop," he said.', 'He said "go.', "entailment"), ("null", "", "not_entailment")] * 10
COLUMNS = ["sentence1", "sentence2", "label"]


def build_rte_task(directory, write):
    (directory / "glue/RTE").mkdir(parents=True)
    for name in ("train.tsv", "dev.tsv"):
        write(directory / "glue/RTE" / name)
    return GLUE["rte"].read(directory / "glue/RTE")


def write_original_tsv(path, rows=ROWS):
    path.write_text("\n".join("\t".join(row) for row in [COLUMNS, *rows]))


@pytest.mark.parametrize(
    ("name", "train", "test"),
    [
        ("cola", 8_551, 1_043),
        ("sst2", 67_349, 872),
        ("mrpc", 3_668, 408),
        ("stsb", 5_749, 1_500),
        ("rte", 2_490, 277),
        ("qnli", 104_743, 5_463),
        ("mnli", 392_702, 9_815),
    ],
)
def test_real_files_have_official_sizes_or_caveat(real_data, name, train, test):
    task = real_data.get_task(name)
    truncated = (9_999, test, f"9,999 training rows in place of {train:,}")
    sizes = [(train, test, "")]
    if name in ("qnli", "mnli"):
        sizes.append(truncated)
    assert (len(task.train), len(task.test), task.caveat) in sizes
    assert (task.test.gold.unit_count < test) == (name == "mnli")


def test_literal_quotes_and_empty_sentence_are_kept(tmp_path):
    task = build_rte_task(tmp_path, write_original_tsv)
    assert task.train.text.to_sentences()[:4] == [
        ['"Stop,"', "he", "said."],
        ["He", "said", '"go.'],
        ["null"],
        [""],
    ]
    assert task.train.labels[:2].tolist() == [0, 1]


def test_spreadsheet_export_has_same_checksum(tmp_path):
    frame = pd.DataFrame(ROWS, columns=COLUMNS)
    saved = build_rte_task(
        tmp_path / "saved", lambda path: frame.to_csv(path, sep="\t", encoding="utf-16")
    )
    assert saved.checksum == build_rte_task(tmp_path, write_original_tsv).checksum


def test_parquet_matches_tsv_and_requires_labels(tmp_path):
    frame = pd.DataFrame(ROWS, columns=COLUMNS).assign(label=[0, 1] * 10)
    for stem in ("train", "dev"):
        frame.to_parquet(tmp_path / f"{stem}.parquet")
    assert (
        GLUE["rte"].read(tmp_path).checksum == build_rte_task(tmp_path, write_original_tsv).checksum
    )
    frame.assign(label=-1).to_parquet(tmp_path / "dev.parquet")
    with pytest.raises(InputError, match="row 1: -1 is not a label of RTE"):
        GLUE["rte"].read(tmp_path)


def test_unknown_label_and_missing_files_are_rejected(tmp_path):
    with pytest.raises(InputError, match="line 22: the label is 'neutral'"):
        build_rte_task(
            tmp_path, lambda path: write_original_tsv(path, [*ROWS, ("a", "b", "neutral")])
        )
    with pytest.raises(InputError, match=f"put train.tsv.*{tmp_path}/glue/SST-2"):
        DataDirectory(tmp_path).get_task("sst2")
