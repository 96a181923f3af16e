import gc
import json
import shutil
import weakref

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from harness.data.encoder_search import find_encoder
from harness.data.text import Text
from harness.errors import InputError
from harness.models.model import Model
from harness.models.rng import TrainingRng
from harness.models.transformer.huggingface import HuggingFaceEncoder
from harness.models.transformer.loading import load_transformer
from harness.models.transformer.subwords import Subwords
from harness.models.transformer.unpadded import UnpaddedTransformer
from tests.support.runs import parametrize_devices
from tests.support.toy_data import write_encoder

SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
ENGLISH = [
    "An unforgettably \N{ZERO WIDTH SPACE} dull film, sadly.",
    "Go!",
    "",
    "It wasn't 3.5 m (or 🙂) long",
]


def assert_matches_huggingface(encoder, sentences, parts, device="cpu", rng=None):
    if encoder.is_causal:  # its head is initially zero
        torch.nn.init.normal_(encoder.stock.score.weight, std=0.1)
    model = Model(encoder, "classification", 3, torch.Generator()).to(device)
    text = Text.from_tokens([sentence.split(" ") for sentence in sentences], parts=parts)
    tokenized = model.tokenize(text)
    actual = model(tokenized, tokenized.build_batch(np.arange(len(text))), rng)
    sides = [sentences[part::parts] for part in range(parts)]
    tokens = encoder.tokenizer(
        *sides, padding=True, truncation=True, max_length=encoder.max_tokens, return_tensors="pt"
    )
    expected = encoder.stock(**tokens.to(device)).logits
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
    weights = [weights for weights in encoder.stock.parameters() if weights.requires_grad]
    gradients = [
        torch.autograd.grad(side.square().sum(), weights, allow_unused=True)
        for side in (actual, expected)
    ]
    for actual_value, expected_value in zip(*gradients, strict=True):
        if expected_value is not None:
            torch.testing.assert_close(
                actual_value.to_dense(), expected_value, atol=1e-4, rtol=1e-3
            )


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("name", [SMALL_BERT, "FacebookAI/roberta-base"])
def test_fast_path_matches_pretrained_logits_and_gradients(tmp_path, name, parts):
    encoder = load_transformer(find_encoder(name, tmp_path), output_count=3, max_tokens=14)
    assert isinstance(encoder, UnpaddedTransformer)
    assert_matches_huggingface(encoder, ENGLISH, parts)


def test_bfloat16_error_is_comparable_to_huggingface(tmp_path):
    encoder = load_transformer(find_encoder(SMALL_BERT, tmp_path)).eval()
    text = Text.from_tokens([sentence.split(" ") for sentence in ENGLISH])
    batch = encoder.tokenize(text)(np.arange(len(text)))
    tokens = encoder.tokenizer(ENGLISH, padding=True, return_tensors="pt")

    def compute_states_and_gradient(states):
        query = encoder.stock.bert.encoder.layer[0].attention.self.query.weight
        return states, torch.autograd.grad(states[:, :9].sum(), query)[0]

    def run_reference():
        return compute_states_and_gradient(
            encoder.stock.bert(**tokens)[0][tokens.attention_mask.bool()]
        )

    exact = run_reference()
    with torch.autocast("cpu", torch.bfloat16):
        expected = run_reference()
        embedded = encoder.embed(batch, None, None)
        actual = compute_states_and_gradient(
            encoder.run_layers(embedded, batch, 0, encoder.depth, None)
        )
    for actual_value, expected_value, exact_value in zip(actual, expected, exact, strict=True):
        assert (
            (actual_value - exact_value).norm()
            < 2 * (expected_value - exact_value).norm()
            < 0.1 * exact_value.norm()
        )


@parametrize_devices
@pytest.mark.parametrize("kind", ["bert", "roberta", "electra", "albert", "deberta-v2", "mpnet"])
def test_encoder_matches_huggingface_model(tmp_path, kind, device):
    write_encoder(tmp_path, kind)
    encoder = load_transformer(find_encoder(str(tmp_path), tmp_path), output_count=3)
    assert isinstance(encoder, HuggingFaceEncoder) == (kind not in ("bert", "roberta"))
    assert_matches_huggingface(encoder, ["baki do mu", "ta", "sosi pa ga lu", "fe fe"], 2, device)


@parametrize_devices
@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_training_pass_matches_huggingface_with_negligible_dropout(toy_data, kind, device):
    encoder = load_transformer(toy_data.get_encoder(f"tiny-{kind}"), output_count=3)
    config = encoder.stock.config
    config.hidden_dropout_prob = config.attention_probs_dropout_prob = 1e-9
    for module in encoder.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    sentences = ["baki do mu sosi pa ga lu", "ta", "sosi pa", "fe", "do mu ta pa ga", "ga"]
    rng = TrainingRng(lambda name: 0, torch.device(device))
    assert_matches_huggingface(encoder, sentences, 1, device, rng)


@pytest.mark.parametrize("site", ["hidden", "attention_probs"])
def test_dropout_noise_matches_huggingface(toy_data, site):
    encoder = load_transformer(toy_data.get_encoder("tiny-bert"))
    config, copies = encoder.stock.config, 2000
    config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0.0
    setattr(config, f"{site}_dropout_prob", 0.3)
    reference = type(encoder.stock.bert.encoder)(config).train()
    reference.load_state_dict(encoder.stock.bert.encoder.state_dict())
    batch = encoder.tokenize(Text.from_tokens([["baki", "do"]] * copies))(np.arange(copies))
    with torch.no_grad():
        embedded = encoder.embed(batch, None, None)
        rng = TrainingRng(lambda name: 0, torch.device("cpu"))
        expected = reference(embedded.unflatten(0, (copies, -1)))[0]
        actual = encoder.run_layers(embedded, batch, 0, 2, rng).view_as(expected)
    assert (actual.std(0).mean() / expected.std(0).mean()).item() == pytest.approx(1, rel=0.03)
    assert ((actual - expected).mean(0) / expected.std(0)).abs().max() < 0.15


@pytest.mark.parametrize("name", [SMALL_BERT, "FacebookAI/roberta-base"])
def test_subwords_align_with_words(tmp_path, name):
    tokenizer = AutoTokenizer.from_pretrained(find_encoder(name, tmp_path).directory)
    first, second = ["an", "unforgettably", "dull", "film,"], ["it", "wasn't", "(long)"]
    subwords = Subwords.from_text(Text.from_tokens([first, second], parts=2), tokenizer, 128)
    spans = zip(subwords.word_offsets, subwords.word_sizes, strict=True)
    decoded = [
        tokenizer.decode(subwords.ids[start : start + size]).replace(" ", "")
        for start, size in spans
    ]
    assert decoded == first + second
    assert subwords.ids[subwords.separator_offsets[0]] == tokenizer.sep_token_id


def test_deleted_or_truncated_word_has_no_tokens(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(find_encoder(SMALL_BERT, tmp_path).directory)
    text = Text.from_tokens([["a", "\N{ZERO WIDTH SPACE}", "b", "c"]])
    assert Subwords.from_text(text, tokenizer, 4).word_sizes.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("config", "removed", "message"),
    [
        ({"auto_map": {"AutoModel": "mine.Model"}}, None, "remote code"),
        ({"is_encoder_decoder": True}, None, "not an encoder"),
        ({}, "model.safetensors", "pickles are never loaded"),
        ({}, "tokenizer.json", "no tokenizer"),
    ],
)
def test_find_encoder_rejects_unsafe_or_unsupported_model(
    tmp_path, toy_data, config, removed, message
):
    directory = shutil.copytree(toy_data.path / "tiny-bert", tmp_path / "mine")
    (directory / "config.json").write_text(
        json.dumps(json.loads((directory / "config.json").read_text()) | config)
    )
    if removed:
        (directory / removed).rename(directory / "pytorch_model.bin")
    with pytest.raises(InputError, match=message):
        find_encoder("mine", tmp_path)


def test_encoder_checksum_depends_on_content(tmp_path, toy_data):
    directory = shutil.copytree(toy_data.path / "tiny-bert", tmp_path / "copy")
    assert find_encoder("copy", tmp_path).checksum == toy_data.get_encoder("tiny-bert").checksum
    shutil.copy(toy_data.path / "tiny-roberta/model.safetensors", directory)
    assert find_encoder("copy", tmp_path).checksum != toy_data.get_encoder("tiny-bert").checksum


def test_checkpoint_head_is_reinitialized(tmp_path, toy_data):
    directory = shutil.copytree(toy_data.path / "tiny-bert", tmp_path / "fine-tuned")
    load_transformer(toy_data.get_encoder("tiny-bert"), 2).stock.save_pretrained(directory)
    first, second = (
        load_transformer(find_encoder("fine-tuned", tmp_path), 2, seed=seed) for seed in (5, 6)
    )
    assert not torch.equal(first.stock.classifier.weight, second.stock.classifier.weight)


def test_batcher_does_not_retain_encoder(toy_data):
    encoder = load_transformer(toy_data.get_encoder("tiny-bert"))
    batcher, reference = encoder.tokenize(Text.from_tokens([["a"]])), weakref.ref(encoder)
    del encoder
    gc.collect()
    assert reference() is None
    assert batcher(np.array([0])).tokens.example_sizes.tolist() == [3]
