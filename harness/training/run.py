"""One run, from its spec to its test predictions."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harness.analysis.metrics import METRICS
from harness.data.tasks.task import Task
from harness.models.model import Model
from harness.training.loop import Validation, predict, train
from harness.training.method import Setup, Treatment
from harness.training.rng import RngStreams
from harness.training.runtime import enable_determinism
from harness.training.spec import RunSpec
from harness.training.splits import draw_splits, find_dev_examples


@dataclass(frozen=True)
class RunResult:
    curve: list[dict[str, float]]
    best_epoch: float
    dev_score: float
    test_score: float
    predictions: np.ndarray
    diagnostics: dict[str, float]
    degenerate: bool
    """The loss was not finite, or every prediction is the same."""
    seconds: float


class Run:
    """The model and treatment that `spec` describes. `inputs` is the prepared data by checksum."""

    def __init__(self, spec: RunSpec, inputs: Mapping[str, Any], device: str = "cpu") -> None:
        self._started = time.perf_counter()
        enable_determinism(torch.device(device))
        self.spec = spec
        self.curve: list[dict[str, float]] = []
        self._loop_state: dict[str, Any] | None = None
        self._inputs = by_role = spec.select_inputs(inputs)
        self.task: Task = by_role["task"]
        model_streams = RngStreams(("model", spec.model_seed))
        self.train, self.dev = draw_splits(self.task, spec.k, spec.training.dev_size, spec.seed)
        self._streams = model_streams / "rerun" / spec.rerun

        def build_generator(name: str) -> torch.Generator:
            return torch.Generator().manual_seed(model_streams.seed(name))

        label_count = len(self.task.label_names)
        output_count = None if self.task.kind == "tagging" else label_count
        encoder = spec.encoder.build(
            self.train.text, by_role, output_count, build_generator("encoder"), device
        )
        self.model = Model(
            encoder, self.task.kind, label_count, build_generator("head"), spec.encoder.pooling
        ).to(device)
        # Each view has its own permutations, so that cells pool independent draws.
        view_checksum = dict(spec.inputs).get("gaze", "")
        control_rng = RngStreams(("control", spec.draw or 0)).numpy(view_checksum)
        streams, generator = RngStreams(("method", spec.seed)), build_generator("method")
        dev_examples = find_dev_examples(self.task, spec.k, spec.training.dev_size, spec.seed)
        setup = Setup(
            self.model,
            self.train,
            spec.training,
            by_role,
            generator,
            streams,
            control_rng,
            dev_examples,
        )
        self.treatment = spec.method.attach(setup)

    def iterate_validations(self, resume: dict[str, Any] | None = None) -> Iterator[Validation]:
        """Train without early stopping, from the state `resume` if given, and yield each round."""
        metric, settings = METRICS[self.task.metric], self.spec.training
        return train(self.model, self.treatment, self.dev, metric, settings, self._streams, resume)

    def train_with_early_stopping(self) -> Iterator[bool]:
        """Train, and yield after each validation whether it was the last."""
        training = self.spec.training
        for validation in self.iterate_validations(self._loop_state):
            point = dict(vars(validation))
            self._loop_state = point.pop("state")
            self.curve.append(point)
            since_best = len(self.curve) - 1 - self.curve.index(self.best_validation)
            if since_best == 0:
                self._best_weights = {}  # freed before the next copy is made
                weights = validation.state["model"]
                self._best_weights = {name: value.clone() for name, value in weights.items()}
            is_last = since_best == training.patience or validation.epoch == training.epochs
            yield is_last
            if is_last:
                return

    @property
    def best_validation(self) -> dict[str, float]:
        """The earliest of the best validations so far."""
        return max(self.curve, key=lambda validation: validation["dev_score"])

    @property
    def can_resume(self) -> bool:
        return self.treatment.is_stateless or type(self.treatment) is Treatment

    def get_state(self) -> dict[str, Any]:
        """Return the checkpoint state between two rounds. Its tensors are not copied."""
        return {
            "loop": self._loop_state,
            "curve": self.curve,
            "best_weights": self._best_weights,
            "seconds": time.perf_counter() - self._started,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Resume from a `state` that `get_state` returned."""
        self._loop_state, self.curve = state["loop"], state["curve"]
        self._best_weights = state["best_weights"]
        self._started -= state["seconds"]

    def finish(self, on_round_end: Callable[[], None] = lambda: None) -> RunResult:
        """Train, restore the best weights, and only then predict the test set."""
        for is_last in self.train_with_early_stopping():
            if not is_last:
                on_round_end()
        self.model.load_state_dict(self._best_weights)

        # In float32, so that the recorded predictions are those of the exported weights.
        test = self.task.test
        predictions = predict(self.model, self.model.tokenize(test.text), "float32")
        losses = [point["task_loss"] + point["method_loss"] for point in self.curve]
        diagnostics = self.spec.method.compute_input_diagnostics(self._inputs)
        diagnostics |= self.treatment.compute_diagnostics()
        return RunResult(
            curve=self.curve,
            best_epoch=self.best_validation["epoch"],
            dev_score=self.best_validation["dev_score"],
            test_score=METRICS[self.task.metric].score(test.gold, predictions),
            predictions=predictions,
            diagnostics={name: float(value) for name, value in diagnostics.items()},
            degenerate=not np.isfinite(losses).all() or bool((predictions == predictions[0]).all()),
            seconds=time.perf_counter() - self._started,
        )
