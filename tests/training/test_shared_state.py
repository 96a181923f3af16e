"""A worker caches weights, tokens and features, and no run may depend on the runs before it."""

import torch

from harness.methods.scanpath import path_sources
from harness.models.transformer import base, loading
from tests.support.runs import build_run, compute_fingerprint, parametrize_devices

CELLS = [
    {"task": "sst2"},
    {"task": "sst2", "seed": 1},
    {"task": "sst2", "max_tokens": 8},
    {"task": "stsb", "method": "lexicon"},
    {"task": "toy", "method": "auxiliary"},
    {"task": "sst2", "method": "scanpath", "signal": "untrained"},
    {"task": "sst2", "method": "scanpath", "signal": "untrained", "precision": "bfloat16"},
    {"task": "sst2", "method": "scanpath", "signal": "untrained", "encoder": "tiny-electra"},
]


def train_cell(data, device, cell):
    axes = {"encoder": "tiny-bert", "epochs": 1, "min_epoch_steps": 1, "dev_size": 32} | cell
    return compute_fingerprint(build_run(data, device, **axes).finish())


def clear_caches():
    loading._load_template.cache_clear()
    base._subwords_cache.clear()
    path_sources._features_cache.clear()


@parametrize_devices
def test_results_are_independent_of_run_order(toy_data, device):
    expected = []
    for cell in CELLS:
        clear_caches()
        expected.append(train_cell(toy_data, device, cell))
    assert len(set(expected)) == len(CELLS)
    assert [train_cell(toy_data, device, cell) for cell in CELLS] == expected
    assert [train_cell(toy_data, device, cell) for cell in CELLS[::-1]] == expected[::-1]


def test_modified_modules_do_not_reach_next_run(toy_data):
    clear_caches()
    expected = train_cell(toy_data, "cpu", CELLS[0])
    stock = build_run(toy_data, encoder="tiny-bert", task="sst2").model.encoder.stock
    stock.config.hidden_dropout_prob = 0.5
    stock.classifier.register_forward_hook(lambda module, inputs, output: -output)
    stock.bert.pooler.requires_grad_(False)
    torch.nn.init.zeros_(stock.bert.embeddings.word_embeddings.weight)
    assert train_cell(toy_data, "cpu", CELLS[0]) == expected
    assert loading._load_template.cache_info().misses == 1
