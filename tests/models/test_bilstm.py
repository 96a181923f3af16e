import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from harness.data.text import Text
from harness.data.vectors import WordVectors
from harness.models.config import BiLstmSettings
from harness.models.lstm import BiLstmLayer, Layout
from harness.models.rng import TrainingRng

CPU = torch.device("cpu")


def build_generator(seed=0):
    return torch.Generator().manual_seed(seed)


def test_layer_matches_packed_bidirectional_lstm():
    lengths = [3, 1, 7, 4]
    layer, reference = BiLstmLayer(5, 6, build_generator()), nn.LSTM(5, 6, bidirectional=True)
    reference.load_state_dict(
        {
            name + suffix: weights
            for lstm, suffix in zip(layer.directions, ("", "_reverse"), strict=True)
            for name, weights in lstm.state_dict().items()
        }
    )
    rows = torch.randn(sum(lengths), 5, generator=build_generator(1), requires_grad=True)
    layout = Layout.from_lengths(np.array(lengths), CPU)
    packed, (last, _) = reference(pack_sequence(rows.split(lengths), enforce_sorted=False))
    actual, expected = layer(rows, layout), torch.cat(unpack_sequence(packed))

    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        layer.compute_final_states(rows, layout), torch.cat(list(last), dim=1)
    )
    torch.testing.assert_close(
        torch.autograd.grad(actual.square().sum(), [rows, layer.directions[1].weight_hh_l0]),
        torch.autograd.grad(expected.square().sum(), [rows, reference.weight_hh_l0_reverse]),
    )


def test_widen_preserves_existing_weights():
    layer, layout = BiLstmLayer(5, 6, build_generator()), Layout.from_lengths(np.array([4]), CPU)
    rows = torch.randn(4, 5, generator=build_generator(1))
    before = layer(rows, layout)
    layer.add_input_columns(3, build_generator(2))
    torch.testing.assert_close(layer(torch.cat([rows, torch.zeros(4, 3)], 1), layout), before)


def test_states_are_batch_invariant(simulated):
    text = Text.from_tokens([*simulated.get_task("toy").train.text.to_sentences(), ["x" * 473]])
    encoder = BiLstmSettings(layers=2, hidden=8, char_width=8).build(
        text, {}, None, build_generator()
    )

    def encode_first_sentence(sentences):
        batch = encoder.tokenize(text)(sentences)
        states = encoder.run_layers(encoder.embed(batch, None, None), batch, 0, 2, None)
        words = encoder.word_states(states, batch, None)[: text.lengths[0]]
        torch.testing.assert_close(encoder.pool(states, batch, None)[0], words.mean(0))
        return words

    torch.testing.assert_close(
        encode_first_sentence(np.array([0])), encode_first_sentence(np.arange(len(text)))
    )


def test_known_words_only_masks_unseen_words():
    vectors = WordVectors({"new": 0, "seen": 1}, np.array([[1.0], [2.0]], dtype=np.float32))
    encoder = BiLstmSettings(hidden=2, char_width=2).build(
        Text.from_tokens([["Seen"]]), {"vectors": vectors}, None, build_generator()
    )

    def embed_words(known_words_only):
        batch = encoder.tokenize(
            Text.from_tokens([["seen", "New", "other"]]), known_words_only=known_words_only
        )(np.array([0]))
        return encoder.embed(batch, None, None)[:, 0].tolist()

    assert (embed_words(False), embed_words(True)) == ([2, 1, 0], [2, 0, 0])


def test_word_dropout_rate_for_singleton():
    vectors = WordVectors({"once": 0}, np.ones((1, 1), dtype=np.float32))
    settings = BiLstmSettings(hidden=2, char_width=2, noise=0)
    encoder = settings.build(
        Text.from_tokens([["once"]]), {"vectors": vectors}, None, build_generator()
    )
    batch = encoder.tokenize(Text.from_tokens([["once"] * 5000]))(np.array([0]))
    kept_fraction = encoder.embed(batch, None, TrainingRng(lambda name: 0, CPU))[:, 0].mean()
    assert kept_fraction.item() == pytest.approx(0.8, abs=0.02)
