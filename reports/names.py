"""The names that the report gives to settings, arms and references."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from harness.analysis.metadata import Metadata

GAZE_AXES = ("corpus", "measure", "view")
"""The axes whose values appear in an arm's name without the axis name."""
UNNAMED_VALUES = (
    ("signal", "gaze"),
    ("target", "bins"),
    ("readers", "all"),
    ("adapter", "none"),
    ("pooling", "default"),
)
"""The default values that a name leaves out."""


def join_nonempty(*parts: Any) -> str:
    """Join `parts` with commas, leaving out NaN and empty strings."""
    return ", ".join(str(part) for part in parts if pd.notna(part) and part != "")


def list_values(cells: pd.DataFrame, axis: str) -> list[Any]:
    """Return the distinct values of `axis` in `cells`, in order, without NaN."""
    return list(cells[axis].dropna().unique()) if axis in cells else []


def split_reader_selection(selection: str) -> tuple[str, str, str]:
    """Return the group, count and draw of a value of `readers`, with "" for an absent part."""
    if match := re.fullmatch(r"(?:(.+):)?(\d+)(?:@(\d+))?", selection):
        group, count, draw = match.groups("")
        return group, count, draw
    return selection.removesuffix(":all"), "", ""


def format_encoder_names(metadata: Metadata, encoders: pd.Series) -> list[str]:
    """Name `encoders` without their owner or directory, unless two names would then collide."""
    names = encoders.map(lambda name: name.rstrip("/").rpartition("/")[2])
    defaults = names if names.nunique() == encoders.nunique() else encoders
    return [
        metadata.get_display_name("encoder", encoder, default)
        for encoder, default in zip(encoders, defaults, strict=True)
    ]


def format_arm_names(metadata: Metadata, arms: pd.DataFrame, variants: Sequence[str]) -> list[str]:
    """Name each of `arms` by its method, gaze data and entry of `variants`.

    The corpus, measure and view are left out if they are the same in all arms.
    """
    shared = find_shared_gaze_axes(arms)
    axes = ["method", *(axis for axis in GAZE_AXES if axis not in shared), "signal"]
    return [
        join_nonempty(*(format_setting(metadata, *item) for item in row.items()), variant)
        for row, variant in zip(arms[axes].to_dict("records"), variants, strict=True)
    ]


def find_shared_gaze_axes(arms: pd.DataFrame) -> dict[str, Any]:
    """Return the corpus, measure and view that `arms` share, among those that have the axis."""
    values = {axis: arms[axis].dropna().unique() for axis in GAZE_AXES}
    return {axis: unique[0] for axis, unique in values.items() if len(unique) == 1}


def find_distinguishing_axes(
    frame: pd.DataFrame, axes: Sequence[str], within: Sequence[str]
) -> list[str]:
    """Return the `axes` that vary among the rows of `frame` with equal `within` columns."""
    group_ids = frame.groupby([frame[column].map(str) for column in within]).ngroup()
    others = [axis for axis in axes if axis not in (*within, "task")]
    return [
        axis for axis in others if (frame[axis].map(str).groupby(group_ids).nunique() > 1).any()
    ]


def format_settings(metadata: Metadata, frame: pd.DataFrame, axes: Sequence[str]) -> list[str]:
    """Return the values of `axes` in each row of `frame`, as one phrase."""
    return [
        join_nonempty(*(format_setting(metadata, *item) for item in zip(axes, row, strict=True)))
        for row in frame[list(axes)].to_numpy()
    ]


def format_setting(metadata: Metadata, axis: Any, value: Any) -> str:
    """Return the phrase for `value` of `axis`: its display name, if the study gives one."""
    if pd.isna(value):
        return ""
    if axis == "task":
        return metadata.get_display_name(axis, value, metadata.tasks[value].title)
    return metadata.get_display_name(axis, value, _format_default_setting(axis, value))


def _format_default_setting(axis: str, value: Any) -> str:
    if (axis, value) in UNNAMED_VALUES:
        return ""
    if axis in ("method", "signal", *GAZE_AXES):
        return str(value)
    if axis == "k":
        return "full data" if value == "full" else f"K = {value:,}"
    if axis == "placement":
        return {"last": "", "embeddings": "after the embeddings"}.get(value, f"after layer {value}")
    if axis == "position_embeddings":
        return "position embeddings" if value else ""
    if axis == "generator":
        return "" if value == "tuned" else "frozen"
    if axis == "generator_cues":
        return "" if value else "no cues"
    if axis == "readers":
        group, count, draw = split_reader_selection(str(value))
        if group.isdigit():  # distinguishes it from a count
            group = f"group {group}"
        return " ".join(filter(None, [count, group, "readers", draw and f"(sample {draw})"]))
    if axis == "pooling":
        return f"{value} pooling"
    if axis == "target":
        return str(value)
    if (axis, value) == ("adapter", "lora"):
        return "LoRA"
    return f"{axis} {value:.4g}" if isinstance(value, float) else f"{axis} {value}"
