"""`adapter: lora`, against peft's own forward pass."""

import pytest
import torch

from harness.models.config import TransformerSettings
from harness.models.transformer.loading import load_transformer
from harness.models.transformer.lora import Lora
from harness.study.cells import expand_grids
from tests.models.test_transformer import assert_matches_huggingface
from tests.support.runs import build_run, compute_fingerprint, parametrize_devices

LORA = {"encoder": "tiny-gpt2", "adapter": "lora", "task": "sst2", "epochs": 1, "dev_size": 16}


def get_adapter_weights(encoder):
    return [weights for name, weights in encoder.named_parameters() if "lora_" in name]


@parametrize_devices
@pytest.mark.parametrize("targets", ["all", "query_value"])
@pytest.mark.parametrize("kind", ["bert", "electra", "gpt2", "llama"])
def test_adapted_model_matches_peft(toy_data, kind, targets, device):
    files = toy_data.get_encoder(f"tiny-{kind}")
    encoder = load_transformer(files, 3, device=device, lora=Lora(4, 8, 0.1, targets))
    for weights in get_adapter_weights(encoder):
        torch.nn.init.normal_(weights, std=0.1)
    assert_matches_huggingface(encoder, ["baki do mu", "ta", "sosi pa ga lu", "fe fe"], 2, device)


@pytest.mark.parametrize(
    ("kind", "targets"), [("bert", "all"), ("bert", "query_value"), ("llama", "all")]
)
def test_cost_estimate_counts_adapter_weights(toy_data, kind, targets):
    files = toy_data.get_encoder(f"tiny-{kind}")
    settings = TransformerSettings(adapter="lora", lora_rank=2, lora_targets=targets)
    encoder = settings.build(None, {"weights": files}, 2, torch.Generator())
    info, trained = settings.get_info({"weights": files}), get_adapter_weights(encoder)
    assert info.dense_weights == sum(weights.numel() for weights in trained)
    assert info.frozen_weights == TransformerSettings().get_info({"weights": files}).dense_weights


def test_run_shares_frozen_weights_and_saves_only_trained_ones(toy_data):
    files, run = toy_data.get_encoder("tiny-gpt2"), build_run(toy_data, **LORA)
    before = load_transformer(files, 2).state_dict()
    run.finish()
    torch.testing.assert_close(load_transformer(files, 2).state_dict(), before, rtol=0, atol=0)
    state = run.get_state()
    trained = {name for name, weights in run.model.named_parameters() if weights.requires_grad}
    assert set(state["best_weights"]) == set(state["loop"]["model"]) == trained
    assert {name for name in trained if "lora_" not in name} == {"encoder.stock.score.weight"}
    assert all(weights.any() for weights in state["best_weights"].values())
    tables = [
        model.encoder.stock.get_input_embeddings().weight
        for model in (run.model, build_run(toy_data, **LORA).model)
    ]
    assert tables[0].data_ptr() == tables[1].data_ptr()


def test_trained_frozen_weights_do_not_reach_next_run(toy_data):
    expected = compute_fingerprint(build_run(toy_data, **LORA).finish())
    unfrozen = build_run(toy_data, **LORA)
    unfrozen.model.requires_grad_()  # as a plug-in could
    assert compute_fingerprint(unfrozen.finish()) != expected
    assert compute_fingerprint(build_run(toy_data, **LORA).finish()) == expected


def test_lora_settings_apply_only_with_adapter():
    grid = {"task": ["sst2"], "k": [8], "method": ["none"], "encoder": ["bilstm", "gpt2"]}
    cells = expand_grids([grid | {"adapter": ["none", "lora"], "lora_rank": [4, 16]}])
    assert [(cell.axes.get("lora_rank"), cell.training.learning_rate) for cell in cells] == [
        (None, 0.008),
        (None, 2e-5),
        (4, 5e-4),
        (16, 5e-4),
    ]
    assert len({cell.encoder.fingerprint for cell in cells}) == 4
