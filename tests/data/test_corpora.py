import gzip
import unicodedata

import pytest

from harness.data.corpora.registry import list_corpus_names, read_corpus
from harness.errors import InputError
from tests.support.builders import build_corpus

HEADER = "reader,text,position,word,first_pass,total\n"
ROWS = ["a,t10,1,null,200,250.5", "a,t10,2,café,,1200", "a,t2,1,NA,0,0", "a,t2,2,TRUE,180,180"]
CLEAN = HEADER + "\n".join(ROWS) + "\n"
TEXTS = "text,position,word\n1,1,Dogs\n1,2,bark.\n2,1,Yes\n"
FIXATIONS = "reader,text,position,duration\n"


def test_literal_words_and_natural_text_order(tmp_path):
    corpus = build_corpus(tmp_path, measures=CLEAN)
    assert corpus.text.to_sentences() == [["NA", "TRUE"], ["null", "café"]]
    assert corpus.measures["total"].tolist() == [0, 180, 250.5, 1200]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16-le"),
        unicodedata.normalize("NFD", CLEAN),
        CLEAN.replace("1200", '"1,200.0"'),
        CLEAN.replace(",", ";").replace("250.5", "250,5").replace("1200", "1.200,0"),
        CLEAN.replace("1200", "1\xa0200"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n,,,,,\n"),
        CLEAN.replace(",", ", "),
        "Reading study, total times\n\n" + CLEAN,
        "Reader,TEXT,Position,Word,First Pass,Total\n" + "\n".join(reversed(ROWS)),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    ],
)
def test_file_dialects_have_same_checksum(tmp_path, content):
    assert (
        build_corpus(tmp_path, measures=content).checksum
        == build_corpus(tmp_path, measures=CLEAN).checksum
    )


def test_gzip_is_read_and_rejected_beside_plain_file(tmp_path):
    plain = build_corpus(tmp_path, measures=CLEAN)
    (tmp_path / "own/measures.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with pytest.raises(InputError, match="Keep only the one"):
        read_corpus(tmp_path, "own")
    (tmp_path / "own/measures.csv").unlink()
    assert read_corpus(tmp_path, "own").checksum == plain.checksum


@pytest.mark.parametrize("words", [['"', "a", '"'], ['"Stop', "it", 'now"'], ["a", "b", '"']])
def test_unescaped_quotes_preserve_rows(tmp_path, words):
    rows = "".join(f"a,1,{n},{word},90,90\n" for n, word in enumerate(words, start=1))
    assert build_corpus(tmp_path, measures=HEADER + rows).text.to_sentences() == [words]


def test_sentences_split_at_final_punctuation(tmp_path):
    words = ["Mr.", "Li", "left.", "Why?", "he", "asked.", "So", "did", "I.", "End"]
    rows = "".join(f"a,1,{n},{word},90,90\n" for n, word in enumerate(words, start=1))
    assert build_corpus(tmp_path, measures=HEADER + rows).text.lengths.tolist() == [3, 3, 3, 1]


def test_first_and_tenth_texts_are_held_out(tmp_path):
    rows = "".join(f"a,text{n},1,w{n},90,90\n" for n in range(1, 13))
    held_out = ~build_corpus(tmp_path, measures=HEADER + rows).training_sentences
    assert [n + 1 for n in held_out.nonzero()[0]] == [1, 10, 11]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,1,x,90,90\n\na,1,1,x,90,90", "line 4: a second row"),
        ("a,1,1,x,-90,90", "line 2: 'first_pass' is -90"),
        ("a,1,1,x,200,100", "line 2: the first pass"),
        ("a,1,1,x,0.2,0.25", "looks like seconds"),
        ("a,1,0,x,90,90", "line 2.*start at 1"),
        ("a,1,1,x,90,90\nb,1,1,y,90,90", "line 3: position 1 of text '1'"),
        ("a,1,1,x,90,long", "line 2: 'long'"),
        ("a,1,1,x,90,90\na,1,2,so,,90,90", "line 3: 7 cells"),
        ('a,1,1,x,90,90\na,1,2,y,90,"1,200"', "line 3.*thousand"),
        (",1,1,x,90,90", "line 2: 'reader' is empty"),
        ('a,1,1,x,90,1500\na,1,2,y,90,"1,200"', "line 3.*thousand"),
        ("anna,1,1,x,90,90\nAnna,1,2,y,90,90", "line 3: the reader 'Anna' looks like 'anna'"),
        ("", "no rows"),
    ],
)
def test_invalid_measures_are_rejected(tmp_path, rows, message):
    with pytest.raises(InputError, match=f"measures.csv.*{message}"):
        build_corpus(tmp_path, measures=HEADER + rows)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"measures": "reader,text,pos,word,total\na,1,1,x,90"}, "no column is named 'position'"),
        ({"measures": "reader,text,position,word\na,1,1,x"}, "'first_pass' or a 'total'"),
        ({"fixations": "reader,text,position,duration\na,1,1,90"}, "put texts.csv"),
        ({"fixations": "reader,text,position,duration\na,1,3,90", "texts": TEXTS}, "position '3'"),
        ({"fixations": "reader,text,position,duration\na,01,1,90", "texts": TEXTS}, "text '01'"),
        (
            {"fixations": FIXATIONS + "a,1,1,90\na,2,1,90\na,1,2,90", "texts": TEXTS},
            "line 4.*returns",
        ),
        ({"measures": '"reader","text","position","word","total"\n"a","1",1,"x\\"",90'}, "line 2"),
        ({"measures": HEADER + "a,1,2,Dogs,90,90", "texts": TEXTS}, "'Dogs' is not the word"),
    ],
)
def test_inconsistent_files_are_rejected(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        build_corpus(tmp_path, **files)


def test_missing_corpus_error_names_file(tmp_path):
    with pytest.raises(InputError, match="holds no gaze corpus"):
        list_corpus_names(tmp_path)
    with pytest.raises(
        InputError, match=f"put Provo_Corpus-Eyetracking_Data.csv.*{tmp_path}/provo"
    ):
        read_corpus(tmp_path, "provo")


@pytest.mark.parametrize(
    ("name", "readers", "texts", "rows", "fixations"),
    [
        ("provo", 84, 55, 230_412, 228_883),
        ("ucl", 43, 205, 81_109, 96_824),
        ("zuco", 12, 300, None, 94_442),
        ("geco_total", 14, 588, 745_798, None),
    ],
)
def test_real_corpus_sizes(real_data, name, readers, texts, rows, fixations):
    corpus = real_data.get_corpus(name)
    assert corpus.words["text"].nunique() == texts
    if rows:
        assert (corpus.measures["reader"].nunique(), len(corpus.measures)) == (readers, rows)
    if fixations:
        assert corpus.fixations["reader"].nunique() == readers
        dropped = sum(count for note, count in corpus.notes.items() if "dropped" in note)
        assert len(corpus.fixations) + dropped == fixations


def test_soft_hyphen_and_three_decimals_are_preserved(tmp_path):
    rows = "a,1,1,a\N{SOFT HYPHEN}b,210.500,210.500\na,1,2,house.,0,180.250\n"
    corpus = build_corpus(tmp_path, measures=HEADER + rows)
    assert corpus.text.bare_forms == ["a\N{SOFT HYPHEN}b", "house"]
    assert corpus.measures["total"].tolist() == [210.5, 180.25]


def test_exact_column_name_takes_precedence(tmp_path):
    corpus = build_corpus(
        tmp_path, measures="reader,text,position,word,Total_,total\na,1,1,x,70,90\n"
    )
    assert corpus.measures["total"].tolist() == [90]
