"""Counts of the examples that exceed a pretrained encoder's input length, without torch."""

from collections.abc import Iterable
from functools import partial

from harness.data.cache import load_or_compute
from harness.data.directory import DataDirectory
from harness.data.requests import EncoderRequest
from harness.data.subword_counts import count_long_examples, has_readable_tokenizer
from harness.study.cells import Cell


def describe_truncation(cells: Iterable[Cell], data: DataDirectory) -> list[str]:
    """Return a line for each task, encoder and `max_tokens` of `cells` that truncates examples."""
    settings = {
        (cell.task, request.name, cell.axes.get("max_tokens"))
        for cell in cells
        for request in cell.encoder.get_input_requests().values()
        if isinstance(request, EncoderRequest)
    }
    lines = set()
    for task_name, encoder_name, max_tokens in settings:
        task, encoder = data.get_task(task_name), data.get_encoder(encoder_name)
        limit = encoder.max_tokens
        if task.kind != "tagging":
            limit = min(limit, max_tokens or limit)
        counts = load_or_compute(
            ["truncation", task.checksum, encoder.checksum, limit],
            partial(count_long_examples, [split.text for split in task.splits], encoder, limit),
        )
        if not any(counts):
            continue
        names = ["training", "test"] if task.dev is None else ["training", "dev", "test"]
        fractions = ", ".join(
            f"{count:,} of {len(split):,} {name}"
            for name, split, count in zip(names, task.splits, counts, strict=True)
        )
        bound = "" if has_readable_tokenizer(encoder) else "at least "
        remedy = "Raise `max_tokens`" if limit < encoder.max_tokens else "Split them"
        lines.add(
            f"Examples of {task_name} that {encoder_name} truncates at {limit:,} tokens: "
            f"{bound}{fractions}. {remedy} to keep their last words."
        )
    return sorted(lines)
