"""The training loop of every arm. It is given no test data."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harness.analysis.metrics import Metric
from harness.data.tasks.task import Split
from harness.models.base import Batch
from harness.models.config import Precision
from harness.models.model import Model, TokenizedText
from harness.models.rng import TrainingRng
from harness.training.batching import build_evaluation_batches, sample_training_batches
from harness.training.config import TrainingSettings
from harness.training.method import TaskPass, Treatment
from harness.training.optimizer import Optimizer
from harness.training.rng import RngStreams
from harness.training.runtime import autocast


@dataclass(frozen=True)
class Validation:
    step: int
    epoch: float
    """The number of completed epochs, possibly fractional."""
    task_loss: float
    """The mean loss per labeled item."""
    method_loss: float
    """The loss that the method added, per labeled item."""
    dev_score: float
    state: dict[str, Any]
    """The `resume` argument of `train`. Its tensors alias the model's, so copy them to keep them.
    """


def train(
    model: Model,
    treatment: Treatment,
    dev: Split,
    metric: Metric,
    settings: TrainingSettings,
    streams: RngStreams,
    resume: dict[str, Any] | None = None,
) -> Iterator[Validation]:
    """Train `model` on `treatment.examples`, and yield its `dev` score after each round.

    `resume` is an earlier `Validation.state`. The caller handles early stopping and the best
    weights.
    """
    encoder, data = model.encoder, treatment.examples
    optimizer = Optimizer(model, settings)
    if resume:
        model.load_state_dict(resume["model"])
        optimizer.load_state_dict(resume["optimiser"])
    rounds_done = resume["rounds"] if resume else 0
    del resume  # it holds a second copy of the weights
    tokenized = model.tokenize(data.text, known_words_only=True)
    tokenized_dev = model.tokenize(dev.text)
    labels = torch.tensor(data.labels, device=encoder.device)
    steps, rounds = settings.count_epoch_steps(len(data)), settings.count_rounds(len(data))
    total_steps = settings.epochs * steps
    warmup = math.ceil(settings.warmup_ratio * total_steps) / total_steps
    layers = [*treatment.layers, encoder.depth]

    for round_index in range(rounds_done, settings.epochs * rounds):
        # Streams are reseeded each round, so no random state has to be saved.
        epoch, round_streams = round_index // rounds, streams / round_index
        order = (streams / epoch).numpy("order")
        batches = sample_training_batches(
            data.text.example_lengths, settings.batch_size, steps, order, encoder.pads_input
        )
        start, stop = round_index * steps // rounds, (round_index + 1) * steps // rounds
        training_rng = TrainingRng((round_streams / "noise").seed, encoder.device)
        compute_method_loss = treatment.loss_function(round_streams / "method", stop - start)
        totals, item_count = torch.zeros(2, device=encoder.device), 0
        for step in range(start, stop):
            batch = tokenized.build_batch(batches[step % steps])
            items = data.get_item_indices(batch.examples)
            gold = labels[torch.as_tensor(items, device=encoder.device)]
            with autocast(encoder.device, settings.precision), encoder.cache_weights():
                states = model.encode(tokenized, batch, layers, training_rng)
                outputs = model.apply_head(states[encoder.depth], batch, training_rng)
                loss = model.compute_loss(outputs, gold)
                totals[0].add_(loss.detach())
                if (method_loss := compute_method_loss(TaskPass(batch, states, gold))) is not None:
                    totals[1].add_(method_loss.detach())
                    loss = loss + method_loss
            (loss / settings.batch_size).backward()
            optimizer.step(step / total_steps, warmup)
            item_count += len(gold)

        task_loss, added_loss = (totals / item_count).tolist()
        score = metric.score(dev.gold, predict(model, tokenized_dev, settings.precision))
        state = {
            "rounds": round_index + 1,
            "model": model.state_dict(),
            "optimiser": optimizer.state_dict(),
        }
        yield Validation(
            stop, (round_index + 1) / rounds, task_loss, added_loss, float(score), state
        )


def predict(model: Model, tokenized: TokenizedText, precision: Precision) -> np.ndarray:
    """Return the prediction for each labeled item of `tokenized`."""
    rows = compute_outputs(model, tokenized, precision, lambda batch: model(tokenized, batch, None))
    return model.decode_predictions(rows).cpu().numpy()


@torch.no_grad()
def compute_outputs(
    model: Model,
    tokenized: TokenizedText,
    precision: Precision,
    head: Callable[[Batch], torch.Tensor],
) -> torch.Tensor:
    """Return the outputs of `head` for each word or example of `tokenized`, in text order."""
    text = tokenized.text
    batches = build_evaluation_batches(text.example_lengths)
    with autocast(model.encoder.device, precision), model.encoder.cache_weights():
        rows = torch.cat([head(tokenized.build_batch(examples)) for examples in batches])
    examples = np.concatenate(batches)
    order = examples if len(rows) == len(text) else text.get_word_indices(examples)
    return rows[torch.as_tensor(order.argsort(), device=rows.device)]
