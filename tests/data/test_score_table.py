import numpy as np
import pandas as pd
import pytest
from seqeval.metrics import f1_score

from harness.data.scores.table import read_scores
from harness.errors import InputError


@pytest.mark.filterwarnings("ignore")
def test_typed_span_f1_matches_seqeval_on_shuffled_rows():
    tags = ["O", "B-PER", "I-PER", "E-PER", "S-LOC", "I-LOC"]
    gold, *predicted = np.random.default_rng(0).choice(tags, (3, 20, 11)).tolist()
    rows = pd.DataFrame(
        [
            ("a", seed, example, index + 1, gold[example][index], predicted[seed][example][index])
            for seed, example, index in np.ndindex(2, 20, 11)
        ],
        columns=["system", "seed", "example", "position", "label", "prediction"],
    ).sample(frac=1, random_state=0)
    scores = {
        run.seed: run.scores.full_score for run in read_scores(rows, "typed_span_f1", None).runs
    }
    assert scores == pytest.approx({str(n): 100 * f1_score(gold, predicted[n]) for n in (0, 1)})
    lowercase = rows.assign(prediction=rows["prediction"].str.replace("PER", "per"))
    runs = read_scores(lowercase, "typed_span_f1", None).runs
    assert {run.seed: run.scores.full_score for run in runs} == scores
    renamed = rows.assign(prediction=rows["prediction"].str.replace("PER", "PERSON"))
    mixed = pd.concat([rows, renamed.assign(system="b")])
    with pytest.raises(InputError, match=r"'PERSON' is no label's type. System 'b'"):
        read_scores(mixed, "typed_span_f1", None)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("system,seeds,example,unit,score", "seed"),
        ("system,seed,exmaple,unit,score", "example"),
        ("system,seed,example,units,score", "unit"),
        ("system,seed,example,unit,socre", "score"),
    ],
)
def test_misspelled_column_gets_suggestion(tmp_path, header, expected):
    (tmp_path / "r.csv").write_text(f"{header}\na,1,x,p,1e-5\na,1,y,q,3E-5\n")
    with pytest.raises(InputError, match=f"Did you mean '{expected}'"):
        read_scores(tmp_path / "r.csv", None, None)


def test_scores_parse_scientific_notation(tmp_path):
    (tmp_path / "r.csv").write_text("system;seed;init;score\na;1;x;1e-5\na;2;x;2,5E-05\n")
    runs = read_scores(tmp_path / "r.csv", None, None).runs
    assert [run.scores.full_score for run in runs] == pytest.approx([1e-5, 2.5e-5])
