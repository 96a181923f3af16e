"""Trains gaze predictors, and scores them on held-out texts beside word length and frequency.

    python -m benchmarks.predictor_quality provo:pos copco:ud_ddt --data DIR [SETTING=VALUE ...]

Each corpus is given with a task, whose training text supplies the reference's second word
frequency, as in a run's manipulation check. Errors are in SDs of the corpus's word means, and the
interval is a 95% bootstrap over sentences. Defaults were chosen with `--split dev`.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from harness.data.directory import DataDirectory
from harness.gaze.surface_model import predict_surface_values
from harness.methods.predicted import Predicted
from harness.study.inputs import Inputs
from harness.study.loader import parse_option
from harness.training.runtime import configure_worker_process


def score_predictor(inputs: Inputs, method: Predicted, task: str, split: str) -> dict[str, object]:
    """Train the predictor of `method`, and return its errors on the corpus's `split`."""
    job = inputs.load_predictor(method.get_prediction_request(), None)
    view, started = job.inputs["gaze"], time.process_time()
    result = job.compute_result(job.inputs, "cpu")
    seconds = time.process_time() - started
    predictor, text = job.restore_predictor(result, job.inputs), view.held_out_text
    values, gold = map(view.layout.compute_magnitudes, (view.counts, view.held_out_counts))
    task_text = inputs.data.get_task(task).train.text
    predictions = {
        "mean": values.mean(axis=0),
        "length and frequency": predict_surface_values(view, values, task_text),
        "predictor": predictor.predict(text),
    }
    predictor.model.tagger.weight.data.zero_()
    predictor.model.tagger.bias.data.zero_()
    predictions["its linear part"] = predictor.predict(text)

    splits = inputs.data.get_corpus(method.corpus).sentence_splits
    is_scored = splits[splits != "train"] == split
    lengths = text.lengths[is_scored]
    errors = {
        name: np.add.reduceat(np.abs(predicted - gold).mean(axis=1), text.starts)[is_scored]
        for name, predicted in predictions.items()
    }
    interval = stats.bootstrap(
        (errors["length and frequency"] - errors["predictor"], lengths),
        lambda gains, sizes, axis: gains.sum(axis) / sizes.sum(axis),
        paired=True,
        method="percentile",
        rng=0,
    ).confidence_interval
    return {
        "corpus": method.corpus,
        "words": lengths.sum(),
        **{f"MAE, {name}": sums.sum() / lengths.sum() for name, sums in errors.items()},
        "gain": f"{interval.low:.3f} to {interval.high:.3f}",
        "epochs": len(result.facts["curve"]),
        "CPU s": round(seconds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arguments", nargs="+", metavar="CORPUS:TASK | SETTING=VALUE")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    options = parser.parse_intermixed_args()
    parsed = (parse_option("", text) for text in options.arguments if "=" in text)
    settings = {"measure": "total"} | {name: values[0] for name, values in parsed}
    pairs = [text.split(":") for text in options.arguments if "=" not in text]
    configure_worker_process()
    inputs = Inputs(DataDirectory(options.data))
    rows = [
        score_predictor(
            inputs, Predicted(corpus=corpus, target="continuous", **settings), task, options.split
        )
        for corpus, task in pairs
    ]
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
