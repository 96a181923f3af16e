"""A whole run at K = 200, with its validations and its test, against Hugging Face's Trainer."""

import argparse
import statistics
import tempfile
import time
from typing import Any

from benchmarks.speed.our_runs import Data, open_data, time_harness_run
from benchmarks.speed.timing import print_comparison, run_in_subprocess
from harness.analysis.metrics import METRICS
from harness.data.tasks.task import Split
from harness.models.config import TransformerSettings
from harness.training.config import TrainingSettings
from harness.training.splits import draw_splits

K = 200


def benchmark_runs(options: argparse.Namespace) -> None:
    ratios = []
    for task in options.tasks:
        axes = {"task": task, "encoder": options.encoder, "k": K, "precision": options.precision}
        harness_result, peer_result = (
            run_in_subprocess(function, options.data, **axes)
            for function in (time_harness_run, time_trainer_run)
        )
        scores = f"scores {harness_result[1]:.1f} and {peer_result[1]:.1f}"
        print_comparison(
            f"Whole run, {task}, {options.precision}, {scores}", harness_result[0], peer_result[0]
        )
        ratios.append(peer_result[0] / harness_result[0])
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}x", flush=True)


def time_trainer_run(
    data: Data, *, seed: int = 0, device: str = "cpu", **axes: Any
) -> tuple[float, float]:
    """Return the seconds and best-epoch test score of Trainer, with dynamic padding."""
    import transformers

    directory = open_data(data)
    task, files = directory.get_task(axes["task"]), directory.get_encoder(axes["encoder"])
    settings, metric = TrainingSettings.get_defaults(axes) | axes, METRICS[task.metric]
    train, dev = draw_splits(task, axes["k"], "full", seed)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    trainer_class = transformers.Trainer  # imported before the clock starts

    started = time.perf_counter()
    transformers.set_seed(seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(files.directory)

    def encode_examples(split: Split) -> list[dict[str, Any]]:
        strings, parts = [" ".join(words) for words in split.text.to_sentences()], split.text.parts
        sides = (strings[part::parts] for part in range(parts))
        columns = tokenizer(*sides, truncation=True, max_length=TransformerSettings.max_tokens)
        columns["label"] = split.labels.tolist()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def compute_score(split: Split, logits: Any) -> float:
        return metric.score(split.gold, logits.argmax(axis=1))

    with tempfile.TemporaryDirectory() as scratch:
        trainer = trainer_class(
            transformers.AutoModelForSequenceClassification.from_pretrained(
                files.directory, num_labels=len(task.label_names)
            ),
            transformers.TrainingArguments(
                scratch,
                num_train_epochs=settings["epochs"],
                learning_rate=settings["learning_rate"],
                per_device_train_batch_size=TrainingSettings.batch_size,
                per_device_eval_batch_size=TrainingSettings.batch_size,
                bf16=settings["precision"] == "bfloat16",
                use_cpu=device == "cpu",
                seed=seed,
                eval_strategy="epoch",
                save_strategy="best",
                save_only_model=True,
                save_total_limit=1,
                load_best_model_at_end=True,
                metric_for_best_model="score",
                disable_tqdm=True,
                report_to="none",
            ),
            train_dataset=encode_examples(train),
            eval_dataset=encode_examples(dev),
            processing_class=tokenizer,
            compute_metrics=lambda output: {"score": compute_score(dev, output.predictions)},
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        trainer.compute_metrics = None
        test_score = compute_score(
            task.test, trainer.predict(encode_examples(task.test)).predictions
        )
    return time.perf_counter() - started, test_score
