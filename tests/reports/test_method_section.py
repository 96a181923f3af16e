import re
from dataclasses import replace

import pandas as pd
import pytest

import harness
from harness.analysis.metadata import TaskMetadata
from harness.data.corpora import celer, dundee, geco, meco, onestop, provo, ucl
from harness.predictor.config import BILSTM_LEARNING_RATE, PRETRAINED_RATE_TIMES_WIDTH
from harness.reports.bibliography import ENTRIES
from harness.reports.contents import Contents
from harness.reports.document import Table, to_table_cell
from harness.reports.formatting import FormattedResults
from harness.reports.glossary import build_glossary
from harness.reports.latex import render_latex_section
from harness.reports.method.data import CREDIT_SOURCES, describe_tasks
from harness.reports.method.phrases import MODEL_SOURCES
from harness.reports.sections.method import build_method_section
from harness.results import load_results
from harness.store.store import Store
from harness.study.manifest_builder import build_manifest
from tests.reports.simulated_results import simulate_report
from tests.support.builders import build_plan

STATISTICS = {
    "cochran-cox-1957-experimental",
    "hillis-2007-comparison",
    "holm-1979-simple",
    "obuchowski-rockette-1995-hypothesis",
}
BILSTM = {"hochreiter-schmidhuber-1997-long", "plank-etal-2016-multilingual"}
ADAM = "kingma-ba-2015-adam"


def describe_study(directory, *grids, **keys):
    """Return the section's LaTeX, the keys that it cites, and its hyperparameters by title."""
    plan, store = build_plan(directory, *grids, **keys), Store(directory / "out")
    assert not plan.left_out
    store.write_manifest(build_manifest(plan))
    blocks = list(build_method_section(FormattedResults(load_results(store))))
    text = render_latex_section(blocks, Contents(blocks, "study"))
    assert "U+FDD0" not in text, "a citation names no entry of the bibliography"
    rows = [row for block in blocks if isinstance(block, Table) for row in block.rows]
    values = {row[0]: row[1] for row in rows if to_table_cell(row[0]).fill != "band"}
    return text, set(re.findall(r"\\cite[pt]\{(.*?)\}", text)), values


def test_minimal_study_mentions_nothing_else(tmp_path):
    text, keys, values = describe_study(tmp_path, {"method": "lexicon", "corpus": "noise"})
    assert keys == {*STATISTICS, *BILSTM, ADAM, "klerke-plank-2019-glance"}
    unused = "control|scanpath|surprisal|equivalen|primary|stage|transformer|lambda|GloVe|braces"
    assert not re.findall(unused, text.replace("controls the family", ""), re.IGNORECASE)
    assert "Each seed draws 32 training" in text
    assert values["Hidden units per direction"] == "12" and values["Learning rate"] == "0.03"
    assert not any("λ" in title or "LoRA" in title for title in values)


def test_unused_margin_and_frozen_vectors_are_left_out(tmp_path):
    grid = {"method": "lexicon", "corpus": "noise", "update_vectors": False}
    text, _, values = describe_study(tmp_path, grid, margins={"spearman": 1})
    assert "Any other gain is undecided" in text and "equivalen" not in text
    assert "A duration of zero" in text and "Learning rate of word vectors" not in values


@pytest.mark.parametrize(
    ("has_dev_split", "drawn_sizes", "sizes", "sample"),
    [
        (True, [[90], [10]], "90 training, 10 development", None),
        (True, [[50], [10]], "90 training, 10 development", "50 training examples from"),
        (False, [[90], [10]], "100 training", "90 training and 10 development examples from the "),
        (False, [[50], [50]], "100 training", "50 training and 50 development examples from the "),
    ],
)
def test_own_task_has_its_own_splits(has_dev_split, drawn_sizes, sizes, sample):
    task = TaskMetadata(
        *("T", "accuracy", [90, 10, 20], 20, 50, "tagging", "", "CoNLL-2000 (relabelled)", ""),
        drawn_sizes=drawn_sizes,
        has_dev_split=has_dev_split,
    )
    results = simulate_report({}).results
    results = replace(results, metadata=replace(results.metadata, tasks={"t": task}))
    text = " ".join(describe_tasks(FormattedResults(results)))
    assert f"has {sizes} and 20 test examples" in text and "Chunk tags" not in text
    assert f"Each seed draws {sample}" in text if sample else "draws" not in text


@pytest.mark.parametrize(
    ("readers", "expected"),
    [
        ("L2:12", "12 L2 readers: the gaze of a sample that the seed draws."),
        ("12@3", "12 readers (sample 3): the gaze of a fixed sample."),
        ("2:all", "group 2 readers: the gaze of that group alone."),
    ],
)
def test_glossary_defines_reader_selection(readers, expected):
    assert expected in " ".join(build_glossary(simulate_report({"readers": readers})))


def test_hyperparameters_give_their_conditions(tmp_path):
    grid = {"method": "auxiliary", "corpus": "noise", "lambda": [0.1, 1], "noise": [0, 0.5]}
    text, keys, values = describe_study(
        tmp_path,
        grid | {"k": 16, "epochs": 3, "signal": ["gaze", "permuted", "planted"]},
        grid | {"k": 32, "epochs": 4},
        margins={"accuracy": 0.3},
    )
    assert values["Epochs"] == "3 (K = 16); 4 (K = 32)"
    assert values["Noise SD"] == "0 or 0.5, by arm"
    assert values["Loss weight λ"] == "{0.1, 1}"
    assert "best of equally many runs" in text and "A planted control" in text
    assert {"smyth-2004-linear", "schuirmann-1987-comparison"} < keys


def test_decoder_adapter_and_surprisal_are_described(tmp_path, toy_data):
    decoder = str(toy_data.path / "tiny-gpt2")
    grid = {"task": "sst2", "k": 16, "method": "auxiliary", "corpus": "noise", "encoder": decoder}
    grid |= {"adapter": "lora", "weight_decay": 0.01, "surprisal_model": decoder}
    grid |= {"signal": ["gaze", "surprisal", "residual"], "measure": "early+late"}
    grid |= {"target": "continuous", "readers": 2}
    text, keys, values = describe_study(tmp_path, grid, simulation=None, data=toy_data.path)
    assert keys - STATISTICS == {
        *(ADAM, "loshchilov-hutter-2019-decoupled", "hu-etal-2022-lora", "smyth-2004-linear"),
        *("klerke-plank-2019-glance", "opedal-etal-2024-role", "wang-etal-2018-glue"),
    }
    for phrase in (
        "attention is causal",
        "squared error",
        "the residuals",
        "subset of the readers",
    ):
        assert phrase in text
    assert "bins" not in text and "own files" not in text
    assert values["LoRA rank"] == "8" and "Learning rate of word vectors" not in values


def test_unused_generator_settings_are_left_out(tmp_path, toy_data):
    grid = {"method": "scanpath", "corpus": "noise", "signal": ["gaze", "linear"]}
    grid |= {"generator_encoder": str(toy_data.path / "tiny-bert"), "generator_width": 8}
    text, keys, values = describe_study(tmp_path, grid, simulation=None, data=toy_data.path)
    assert values["Generator width"] == "8" and "from left to right" in text
    assert "deng-etal-2023-eyettention" in keys and "devlin-etal-2019-bert" not in keys


def test_attention_and_predicted_gaze_are_described(tmp_path, toy_data):
    grid = {"task": "sst2", "k": 16, "method": ["attention", "predicted"], "corpus": "noise"}
    grid["predictor_encoder"] = ["bilstm", str(toy_data.path / "tiny-bert")]
    text, keys, values = describe_study(tmp_path, grid, simulation=None, data=toy_data.path)
    assert {"barrett-etal-2018-sequence", "hollenstein-etal-2021-cmcl"} < keys
    assert str(toy_data.path) not in text.replace(r"\allowbreak{}", "") + str(values)
    assert "plug-in" not in text and "klerke-plank-2019-glance" not in keys
    assert values["Predictor learning rate"].startswith(
        f"{BILSTM_LEARNING_RATE} (bilstm); {PRETRAINED_RATE_TIMES_WIDTH / 32} ("
    )


def test_table_of_scores_describes_only_its_test(tmp_path):
    scores = pd.DataFrame({"system": [*"aaaaabbbbb"], "seed": [*range(5)] * 2})
    scores["score"] = [70, 71, 72, 70, 71, 73, 75, 73, 74, 72]
    harness.compare(scores, baseline="a", out=tmp_path)
    text = (tmp_path / "method.tex").read_text()
    assert (tmp_path / "method.bib").read_text() == ENTRIES["holm-1979-simple"]
    assert "covers the seeds only" in text and "jackknife" not in text


@pytest.mark.parametrize(
    "corpus",
    [celer.CELER, dundee.DUNDEE, geco.GECO, meco.MECO, onestop.ONESTOP, provo.PROVO, ucl.UCL],
)
def test_built_in_corpus_has_reference(corpus):
    ((citation, key),) = [item for item in CREDIT_SOURCES.items() if item[0] in corpus.credit]
    author, *_, year = citation.strip("()").split()
    assert f"author = {{{author}," in ENTRIES[key] and f"year = {{{year}}}" in ENTRIES[key]


def test_source_keys_are_in_bibliography():
    assert {*CREDIT_SOURCES.values(), *MODEL_SOURCES.values()} <= ENTRIES.keys()
