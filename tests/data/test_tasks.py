import conllu
import numpy as np
import pytest

from harness.analysis.metrics import BEGIN
from harness.data.files import read_lines
from harness.data.tasks.chunk import read_chunk, read_conll2000
from harness.data.tasks.pos import TAGS, read_conllu, read_pos
from harness.data.vector_files import read_vectors
from harness.errors import InputError


def format_conllu_row(number, word, tag):
    return f"{number}\t{word}\t_\t{tag}\t_\t_\t0\troot\t_\t_\n"


def test_chunk_counts_match_paper(real_data):
    task = real_data.get_task("chunk")
    labels = np.concatenate([task.train.labels, task.dev.labels])
    assert (len(task.train) + len(task.dev), len(task.dev), len(task.test)) == (8204, 820, 1881)
    assert ((labels == BEGIN).sum(), len(labels)) == (100_355, 170_778)
    assert ((task.test.labels == BEGIN).sum(), len(task.test.labels)) == (22_814, 39_029)
    assert {"NP", "VP", "PP", "CC"} < set(task.test.details)


def test_ewt_sizes_match_publication(real_data):
    task = real_data.get_task("pos")
    assert [len(split) for split in task.splits] == [12_543, 2_002, 2_077]
    assert [round(len(split.labels), -3) for split in task.splits] == [205_000, 25_000, 25_000]
    assert task.test.gold.unit_count == 316
    assert task.caveat == real_data.get_task("chunk").caveat == ""


def test_truncated_tagging_task_has_caveat(tmp_path):
    for name in ("train", "dev", "test"):
        (tmp_path / f"en-ud-{name}.conllu").write_text(format_conllu_row(1, "a", "DET"))
        (tmp_path / f"{name}.txt").write_text("a DT B-NP\n\n" * 10)
    assert "1 test sentences in place of 2,077" in read_pos(tmp_path).caveat
    assert "10 training sentences in place of 8,204" in read_chunk(tmp_path).caveat


def test_ewt_matches_conllu_package(real_data):
    (path,) = (real_data.path / "ud_ewt").glob("*-test.conllu*")
    expected = [
        [(token["form"], token["upos"]) for token in sentence if isinstance(token["id"], int)]
        for sentence in conllu.parse("\n".join(read_lines(path)))
    ]
    split = read_conllu(path)
    assert split.text.to_sentences() == [[word for word, _ in sentence] for sentence in expected]
    assert [TAGS[label] for label in split.labels] == [
        tag for sentence in expected for _, tag in sentence
    ]


def test_chunk_attaches_punctuation_and_drops_unchunked_sentences(tmp_path):
    (tmp_path / "train.txt").write_text(
        "`` `` O\nCats NNS B-NP\n, , O\nand CC O\n# # B-NP\n5 CD I-NP\n. . O\n'' '' O\n\n"
        "not RB O\nhere RB B-ADVP\n"
    )
    split = read_conll2000(tmp_path / "train.txt")
    assert split.text.to_sentences() == [["Cats,", "and", "#", "5.''"]]
    assert split.text.bare_forms == ["Cats", "and", "#", "5"]
    assert split.labels.tolist() == [0, 0, 0, 1]
    assert split.details.tolist() == ["NP", "CC", "NP", "NP"]


def test_conllu_skips_ranges_and_keeps_symbols(tmp_path):
    rows = [("1-2", "don't", "_"), (1, "#tag", "X"), (2, "_", "SYM"), ("2.1", "gone", "VERB")]
    sentence = "".join(format_conllu_row(*row) for row in rows) + "3-4\tcan't\n# a remark\n\n"
    (tmp_path / "a.conllu").write_text(f"# newdoc id = a\n{sentence}{sentence}# newdoc\n{sentence}")
    split = read_conllu(tmp_path / "a.conllu")
    assert split.text.to_sentences() == [["#tag", "_"]] * 3
    assert [TAGS[label] for label in split.labels[:2]] == ["X", "SYM"]
    assert split.gold.units.tolist() == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (
            read_conllu,
            format_conllu_row(1, "a", "DET") + "\n" + format_conllu_row(1, "a", "DT"),
            "line 3.*'DT'",
        ),
        (read_conllu, "plain text\n", "line 1.*CoNLL-U"),
        (read_conllu, format_conllu_row(1, "a", "DET") * 2, "blank line between"),
        (read_conll2000, "a DT I-NP\n", "line 1.*B-"),
        (lambda path: read_vectors(path, ["a"]), "400 2\na 1 2\n", "fewer than the 400"),
        (read_conllu, "", "no sentences"),
        (read_conll2000, "a DT B-NP\nb NN\n", "line 2"),
        (lambda path: read_vectors(path, ["b"]), "a 1 2\nb 1\n", "line 2"),
        (lambda path: read_vectors(path, ["a"]), "a 0,5 2\n", "line 1.*decimal"),
        (lambda path: read_vectors(path, ["z"]), "a 1 2\n", "no vector"),
    ],
)
def test_readers_reject_invalid_files(tmp_path, read, content, message):
    (tmp_path / "file").write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "file")


def test_vectors_keep_symbols_and_fall_back_to_lowercase(tmp_path):
    (tmp_path / "v.txt").write_text('5 2\n" 1 2\nnan 3 4 \n. . . 0 0\nUS 5 6\nus 7 8\nunused 9 9\n')
    vectors = read_vectors(tmp_path / "v.txt", ['"', "NaN", "US", "Us", "."])
    first_components = [
        vectors.values[vectors.rows[vectors.get_key(word)], 0] for word in ['"', "NaN", "US", "Us"]
    ]
    assert first_components == [1, 3, 5, 7]
    assert len(vectors.rows) == 4
