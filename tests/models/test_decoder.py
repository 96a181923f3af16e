"""Decoder LMs, against transformers' own sequence and token classifiers."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForTokenClassification

from harness.data.encoder_search import find_encoder
from harness.data.subword_counts import count_long_examples
from harness.data.text import Text
from harness.errors import InputError
from harness.gaze.paths import Paths
from harness.methods.scanpath.branch import build_route
from harness.models.model import Model
from harness.models.rng import TrainingRng
from harness.models.transformer.decoder import PackedDecoder
from harness.models.transformer.loading import load_transformer
from tests.models.test_transformer import assert_matches_huggingface
from tests.support.runs import parametrize_devices
from tests.support.toy_data import write_decoder

SENTENCES = ["baki do mu sosi 3 pa ga lu fe fe ta", "ta", "sosi 🙂", "fe", "do muta", "gaga x"]
parametrize_kinds = pytest.mark.parametrize("kind", ["gpt2", "llama"])


def build_text(sentences, parts=1):
    return Text.from_tokens([sentence.split(" ") for sentence in sentences], parts=parts)


def build_batch(decoder, text):
    return decoder.tokenize(text)(np.arange(len(text)))


@parametrize_devices
@pytest.mark.parametrize(
    ("kind", "options", "is_packed"),
    [
        ("gpt2", {}, True),
        ("llama", {}, True),
        ("mistral", {"sliding_window": None}, True),
        ("qwen2", {}, True),
        ("qwen3", {"head_dim": 8}, True),
        ("mistral", {"sliding_window": 4}, False),
        ("gpt_neox", {}, False),
    ],
)
def test_decoder_matches_sequence_classifier(tmp_path, kind, options, is_packed, device):
    write_decoder(tmp_path, kind, **options)
    decoder = load_transformer(find_encoder(str(tmp_path), tmp_path), 3, max_tokens=12)
    assert isinstance(decoder, PackedDecoder) == is_packed
    for parts in (1, 2):
        assert_matches_huggingface(decoder, [*SENTENCES, "do", "", "", "ta"], parts, device)


@parametrize_kinds
def test_tagger_matches_token_classifier_at_last_subwords(toy_data, kind):
    files = toy_data.get_encoder(f"tiny-{kind}")
    model = Model(load_transformer(files), "tagging", 2, torch.Generator())
    reference = AutoModelForTokenClassification.from_pretrained(files.directory)
    model.tagger = reference.classifier if kind == "gpt2" else reference.score
    expected = []
    for sentence in SENTENCES:
        words = sentence.split(" ")
        tokens = model.encoder.tokenizer(words, is_split_into_words=True, return_tensors="pt")
        last_tokens = [tokens.word_to_tokens(index).end - 1 for index in range(len(words))]
        expected.append(reference(**tokens).logits[0, last_tokens])
    tokenized = model.tokenize(build_text(SENTENCES))
    actual = model(tokenized, tokenized.build_batch(np.arange(len(SENTENCES))), None)
    torch.testing.assert_close(actual, torch.cat(expected))


@given(st.lists(st.text("bado3.é🙂", min_size=1, max_size=5), min_size=2, max_size=6))
def test_word_has_its_leading_space_and_pair_has_separator(toy_data, words):
    decoder = load_transformer(toy_data.get_encoder("tiny-llama"))
    batch = build_batch(decoder, Text.from_tokens([words[:1], words[1:]], parts=2))
    ids, tokens = batch.ids[batch.id_indices], batch.tokens
    spans = zip(tokens.word_starts, tokens.word_rows + 1, strict=True)
    decoded = [decoder.tokenizer.decode(ids[start:stop]) for start, stop in spans]
    assert decoded == [f" {word}" for word in words]
    assert np.flatnonzero(ids == 0).tolist() == [0, tokens.word_starts[1] - 1]
    assert tokens.separators.tolist() == [tokens.word_starts[1] - 1]


def test_pretrained_gpt2_has_known_tokens_and_starts_with_uniform_predictions(tmp_path):
    decoder = load_transformer(find_encoder("distilbert/distilgpt2", tmp_path))
    tokenizer = decoder.tokenizer
    assert (len(tokenizer), tokenizer.pad_token_id) == (50257, 50256)
    assert tokenizer("Hello world", "the").input_ids == [50256, 18435, 995, 50256, 262]
    for kind in ("tagging", "classification"):
        model = Model(decoder, kind, 2, torch.Generator())
        tokenized = model.tokenize(build_text(["Go"]))
        assert not model(tokenized, tokenized.build_batch(np.arange(1)), None).any()


@pytest.mark.parametrize("parts", [1, 2])
def test_plan_counts_truncated_examples_exactly(toy_data, parts):
    files = toy_data.get_encoder("tiny-gpt2")
    text = build_text([*SENTENCES, "do " * 40 + "ta", "ta"], parts)
    sizes = build_batch(load_transformer(files), text).tokens.example_sizes
    for limit in {*sizes, *sizes - 1}:
        assert count_long_examples([text], files, limit) == [(sizes > limit).sum()]


@parametrize_kinds
def test_scanpath_is_read_causally_in_path_order(toy_data, kind):
    decoder = load_transformer(toy_data.get_encoder(f"tiny-{kind}"))
    text = build_text(["baki do mu", "ta sosi"])
    batch = build_batch(decoder, text)
    paths = Paths(np.array([3, 1, 1, 2, 1]), np.array([3, 2]))
    route = build_route(paths, batch, text, from_start=True)
    assert route.tagged_words.tolist() == [-1, 2, -1, 0, -1, 0, -1, -1, 4, 3]
    reordered = decoder.replace_sequence_lengths(batch, route.lengths)
    visited = decoder.compute_input_embeddings(batch, None)[route.rows]
    if kind == "gpt2":
        visited = visited + decoder.get_position_embeddings(route.lengths)
    actual = decoder.pool(decoder.run_layers(visited, reordered, 0, 2, None), reordered, None)
    for row, sentence in zip(actual, ["mu baki baki", "sosi ta"], strict=True):
        tokens = decoder.tokenizer(sentence, return_tensors="pt")
        torch.testing.assert_close(row, decoder.stock.base_model(**tokens)[0][0, -1])


def test_dropout_depends_only_on_named_streams(toy_data):
    decoder = load_transformer(toy_data.get_encoder("tiny-gpt2"))
    batch = build_batch(decoder, build_text(SENTENCES))

    def compute_states(seed, *stops):
        rng = TrainingRng(lambda name: seed + sum(name.encode()), torch.device("cpu"))
        states = decoder.embed(batch, None, rng)
        for start, stop in zip((0, *stops), stops, strict=False):
            torch.rand(stop)
            states = decoder.run_layers(states, batch, start, stop, rng)
        return states

    assert torch.equal(compute_states(0, 2), compute_states(0, 1, 2))
    assert not torch.equal(compute_states(0, 2), compute_states(1, 2))


def test_extra_input_scales_with_embeddings(toy_data):
    embedded = []
    for factor in (1, 4):
        decoder = load_transformer(toy_data.get_encoder("tiny-llama"))
        decoder.stock.get_input_embeddings().weight.data *= factor
        decoder.add_input_weights(1, torch.Generator())
        torch.nn.init.ones_(decoder.extra_projection.weight)
        batch = build_batch(decoder, build_text(["baki do"]))
        embedded.append(decoder.embed(batch, torch.ones(2, 1), None) / factor)
    torch.testing.assert_close(*embedded)


def test_decoder_without_special_tokens_is_rejected(tmp_path, toy_data):
    path = shutil.copytree(toy_data.path / "tiny-llama", tmp_path / "mine") / "config.json"
    config = json.loads(path.read_text()) | {"bos_token_id": None, "eos_token_id": None}
    path.write_text(json.dumps(config))
    with pytest.raises(InputError, match="no bos_token_id or eos_token_id"):
        count_long_examples([build_text(SENTENCES)], find_encoder("mine", tmp_path), 8)
