"""Weight decay and warm-up, against torch's optimizers and transformers' schedules."""

import copy
import math

import pytest
import torch
from torch import nn
from transformers import get_scheduler
from transformers.trainer_pt_utils import get_parameter_names

from harness.training.config import TrainingSettings
from harness.training.optimizer import Optimizer
from tests.support.runs import build_run


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
@pytest.mark.parametrize("schedule", ["linear", "constant"])
def test_updates_match_torch_with_transformers_schedule(optimiser, schedule):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(9, 4), nn.LayerNorm(4), nn.Linear(4, 3))
    reference, step_count, warmup_steps = copy.deepcopy(model), 10, 3
    settings = TrainingSettings(optimiser, 0.05, schedule=schedule, clip=1.0, weight_decay=0.3)
    optimizer = Optimizer(model, settings)
    decayed = get_parameter_names(reference, [nn.LayerNorm], ["bias"])  # as in `Trainer`
    groups = [
        {"params": [weights], "weight_decay": 0.3 if name in decayed else 0.0}
        for name, weights in reference.named_parameters()
    ]
    expected = {"adam": torch.optim.AdamW, "sgd": torch.optim.SGD}[optimiser](groups, lr=0.05)
    name = {"linear": "linear", "constant": "constant_with_warmup"}[schedule]
    scheduler = get_scheduler(name, expected, warmup_steps, step_count)
    for step, ids in enumerate(torch.randint(9, (step_count, 5))):
        for module in (model, reference):
            module(ids).square().sum().backward()
        optimizer.step(step / step_count, warmup_steps / step_count)
        nn.utils.clip_grad_norm_(reference.parameters(), 1.0)
        expected.step()
        scheduler.step()
        expected.zero_grad()
        torch.testing.assert_close(model.state_dict(), reference.state_dict())


@pytest.mark.parametrize("warmup_ratio", [0.0, 0.3, 0.99])
def test_run_follows_transformers_schedule(toy_data, monkeypatch, warmup_ratio):
    rates, step = [], torch.optim.AdamW.step

    def record_rate(optimizer):
        rates.append(optimizer.param_groups[0]["lr"])
        step(optimizer)

    monkeypatch.setattr(torch.optim.AdamW, "step", record_rate)
    build_run(toy_data, warmup_ratio=warmup_ratio, epochs=2, dev_size=8).finish()
    reference = torch.optim.SGD([torch.zeros(1)], lr=0.03)
    scheduler = get_scheduler("linear", reference, math.ceil(warmup_ratio * 12), 12)
    assert rates == pytest.approx([0.03 * scheduler.lr_lambdas[0](index) for index in range(12)])
