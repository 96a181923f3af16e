"""Exported taggers and adapters, loaded as a user would load them."""

import json
import runpy
import shutil

import numpy as np
import pytest
import torch
from peft import PeftModel
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
)

from harness.data.directory import DataDirectory
from harness.data.encoder_search import find_encoder
from harness.data.text import Text
from harness.errors import InputError
from harness.export import export_run
from harness.models.base import TokenMap
from harness.models.transformer.loading import _load_tokenizer, load_transformer
from harness.models.transformer.standalone import find_word_tokens
from harness.models.transformer.subwords import Subwords
from harness.store.store import Store
from tests.support.builders import build_plan, train_in_process

SENTENCE_COUNT = 20


def train_and_export(directory, data, **axes):
    """Train the cell `axes`, export it to `directory/model`, and return its stored predictions."""
    grid = {"method": "none", "dev_size": 16, "epochs": 1, "min_epoch_steps": 16} | axes
    plan = build_plan(directory, grid, data=data.path, simulation=None)
    train_in_process(plan, directory / "out")
    run_id = plan.runs[-1].spec.id
    export_run(directory / "out", run_id, directory / "model", data.path)
    return Store(directory / "out").read_record(run_id).predictions


def load_tagger(directory):
    source = (directory / "tagger.py").read_text()
    assert "import harness" not in source and "from harness" not in source
    return runpy.run_path(directory / "tagger.py")["Tagger"](directory)


def assert_tags_match(tagger, task, predictions):
    sentences = task.test.text.to_sentences()[:SENTENCE_COUNT]
    tags = [tag for words in sentences for tag in tagger.tag(words)]
    assert tags == [task.label_names[index] for index in predictions[: len(tags)]]
    assert len(set(tags)) > 1


@pytest.mark.parametrize(
    ("encoder", "adapter"), [("tiny-bert", "none"), ("tiny-gpt2", "lora"), ("tiny-llama", "none")]
)
def test_exported_tagger_gives_stored_predictions(tmp_path, toy_data, encoder, adapter):
    predictions = train_and_export(
        tmp_path, toy_data, encoder=encoder, adapter=adapter, learning_rate=0.005
    )
    tagger = load_tagger(tmp_path / "model")
    assert_tags_match(tagger, toy_data.get_task("toy"), predictions)
    if adapter == "lora":
        base = AutoModelForTokenClassification.from_pretrained(
            toy_data.path / encoder, config=tagger.model.config
        )
        tagger.model = PeftModel.from_pretrained(base, tmp_path / "model/adapter")
        assert_tags_match(tagger, toy_data.get_task("toy"), predictions)
    with pytest.raises(ValueError, match="Split it"):
        tagger.tag(["ba"] * 3000)


@pytest.mark.parametrize("encoder", ["tiny-roberta", "tiny-llama"])
def test_exported_adapter_gives_stored_predictions(tmp_path, toy_data, encoder):
    files = toy_data.get_encoder(encoder)
    before = load_transformer(files, 1).state_dict()
    predictions = train_and_export(
        tmp_path, toy_data, task="stsb", encoder=encoder, adapter="lora", learning_rate=0.005
    )
    torch.testing.assert_close(load_transformer(files, 1).state_dict(), before, rtol=0, atol=0)
    directory, load = tmp_path / "model", AutoModelForSequenceClassification.from_pretrained
    base_name = json.loads((directory / "adapter/adapter_config.json").read_text())
    base = load(base_name["base_model_name_or_path"], config=AutoConfig.from_pretrained(directory))
    lines = (toy_data.path / "glue/STS-B/dev.tsv").read_text().splitlines()[1:]
    first, second, _ = zip(*(line.split("\t") for line in lines), strict=True)
    tokens = AutoTokenizer.from_pretrained(directory)(
        [text.strip() for text in first], list(second), padding=True, return_tensors="pt"
    )
    assert np.std(predictions) > 0.01
    for model in (load(directory), PeftModel.from_pretrained(base, directory / "adapter")):
        assert model(**tokens).logits[:, 0].tolist() == pytest.approx(predictions, abs=1e-4)


def test_exported_bilstm_tagger_has_vectors_of_words_outside_task(tmp_path, toy_data):
    data = DataDirectory(shutil.copytree(toy_data.path, tmp_path / "data"))
    task = data.get_task("toy")
    words = ["elsewhere", *task.test.text.forms[::2]]
    vectors = np.random.default_rng(0).normal(size=(len(words), 3)).round(2).tolist()
    lines = [" ".join([word, *map(str, row)]) for word, row in zip(words, vectors, strict=True)]
    (data.path / "vectors.txt").write_text("\n".join(lines))
    predictions = train_and_export(tmp_path, data, vectors="vectors.txt", layers=2)
    tagger = load_tagger(tmp_path / "model")
    assert_tags_match(tagger, task, predictions)
    row = json.loads((tmp_path / "model/vocabulary.json").read_text())["words"]["elsewhere"]
    assert tagger.words.weight[row].tolist() == pytest.approx(vectors[0])
    assert not torch.equal(tagger(["x"], ["Elsewhere"]), tagger(["x"]))


@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "distilbert/distilgpt2"])
def test_exported_tagger_reads_trained_tokens(tmp_path, name):
    files = find_encoder(name, tmp_path)
    tokenizer, is_causal = _load_tokenizer(files), files.is_decoder
    words = ["🙂", "An", "unforgettably", "\N{ZERO WIDTH SPACE}", "", "New York", "§3.5", "ǂ", "."]
    subwords = Subwords.from_text(Text.from_tokens([words]), tokenizer, 128, is_causal)
    tokens = TokenMap(subwords.word_offsets, subwords.word_sizes, subwords.sizes, None, is_causal)
    (encoding,) = tokenizer(" ".join(words)).encodings
    actual = find_word_tokens(words, encoding, "last" if is_causal else "first")
    assert actual == tokens.word_rows.tolist()


@pytest.mark.parametrize(
    ("axes", "reason"),
    [
        ({"task": "sst2"}, "a BiLSTM is exported only as a tagger"),
        ({"method": "lexicon", "corpus": "noise"}, "lexicon adds an input"),
        ({"task": "sst2", "encoder": "tiny-bert", "pooling": "attention"}, "attention pooling"),
    ],
)
def test_export_rejects_unsupported_run(tmp_path, toy_data, axes, reason):
    with pytest.raises(InputError, match=reason):
        train_and_export(tmp_path, toy_data, min_epoch_steps=1, **axes)
    assert not (tmp_path / "model").exists()
