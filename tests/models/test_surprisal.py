"""Word surprisal, against the loss that transformers computes."""

import math

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from harness.data.encoder_search import find_encoder
from harness.errors import InputError
from harness.models.surprisal import compute_word_surprisal
from tests.support.toy_data import write_decoder

CONTEXT = 32


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("language_model")
    write_decoder(directory, "gpt2", max_position_embeddings=CONTEXT)
    return find_encoder(str(directory), directory)


def compute_reference_bits(files, token_ids, scored_count):
    """Return transformers' loss on the last `scored_count` of `token_ids`, summed, in bits."""
    model = AutoModelForCausalLM.from_pretrained(files.directory)
    inputs = torch.tensor([token_ids])
    labels = inputs.clone()
    labels[0, :-scored_count] = -100
    return model(inputs, labels=labels).loss.item() * scored_count / math.log(2)


def test_word_surprisal_matches_transformers_loss(files):
    passages = [["bada", "kø,", "中", "lo."], ["mi"], ["<|endoftext|>", "ka"]]
    tokenizer, expected = AutoTokenizer.from_pretrained(files.directory), []
    for words in passages:
        token_ids = [tokenizer.bos_token_id]
        for index, word in enumerate(words):
            pieces = tokenizer.encode(f" {word}" if index else word, split_special_tokens=True)
            token_ids += pieces
            expected.append(compute_reference_bits(files, token_ids, len(pieces)))
    assert compute_word_surprisal(passages, files, CONTEXT) == pytest.approx(expected, rel=1e-5)


def test_long_passage_scores_each_token_with_half_a_context(files):
    words = np.random.default_rng(0).choice(["ba", "ko", "mi", "tu"], 2 * CONTEXT + 5).tolist()
    tokenizer = AutoTokenizer.from_pretrained(files.directory)
    token_ids = [tokenizer.bos_token_id, *tokenizer.encode(" ".join(words))]
    assert len(token_ids) == len(words) + 1
    bits = compute_word_surprisal([words], files, CONTEXT)
    windows = [(1, 32), (32, 48), (48, 64), (64, len(token_ids))]
    assert [bits[first - 1 : end - 1].sum() for first, end in windows] == pytest.approx(
        [
            compute_reference_bits(files, token_ids[end - CONTEXT : end], end - first)
            for first, end in windows
        ],
        rel=1e-5,
    )


def test_typographic_quotes_equal_ascii_quotes(files):
    passages = [["\u201cba\u2019s", "ko\u201d"], ["\"ba's", 'ko"']]
    typographic, plain = compute_word_surprisal(passages, files, CONTEXT).reshape(2, 2)
    assert typographic == pytest.approx(plain, rel=1e-5)


def test_model_without_language_modeling_head_is_rejected(tmp_path):
    write_decoder(tmp_path, "llama", tie_word_embeddings=False)
    with pytest.raises(InputError, match="lacks the weights lm_head"):
        compute_word_surprisal([["ba"]], find_encoder(str(tmp_path), tmp_path), CONTEXT)
