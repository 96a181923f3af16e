"""The contrasts of `harness compare`: each system against the baseline and its controls."""

from collections import Counter
from collections.abc import Collection, Sequence

import pandas as pd

from harness.analysis.comparisons import BASELINE, Contrast
from harness.errors import InputError, format_suggestion


def parse_controls(
    options: Sequence[str], systems: Collection[str], baseline: str
) -> dict[str, list[str]]:
    """Return the controls of each of `systems` that is neither `baseline` nor a control.

    Each of `options` is CONTROL, for every system, or SYSTEM=CONTROL.

    Raises:
        InputError: If an option names no system, or gives a system two roles.
    """
    pairs = [_parse_control(option, systems) for option in dict.fromkeys(options)]
    controls = {control for _, control in pairs}
    arms = [name for name in systems if name != baseline and name not in controls]
    for system, control in pairs:
        if control == baseline or system == baseline:
            raise InputError(f"--control names the baseline, '{baseline}'. Name other systems.")
        if system in controls:
            raise InputError(f"--control gives '{system}' a control, but it is a control itself.")
    return {
        arm: list(dict.fromkeys(control for system, control in pairs if system in (None, arm)))
        for arm in arms
    }


def _parse_control(option: str, systems: Collection[str]) -> tuple[str | None, str]:
    """Split `option` where both parts are among `systems`, whose names may contain `=`."""
    if option in systems:
        return None, option
    for index in (index for index, character in enumerate(option) if character == "="):
        if option[:index] in systems and option[index + 1 :] in systems:
            return option[:index], option[index + 1 :]
    unknown = next(name for name in [*option.split("=", 1), option] if name not in systems)
    raise InputError(
        f"--control {option}: there is no system '{unknown}'. {format_suggestion(unknown, systems)}"
    )


def build_contrasts(
    cells: pd.DataFrame, controls: dict[str, list[str]], margin: float | None
) -> list[Contrast]:
    """Return the contrasts of `cells`, which has `task`, `system` and the `baseline` cell.

    A control of every system is a reference under its own name. Other controls share the names
    `control`, `control 2` and so on, and so their families. Raises InputError if a task has a
    system of `controls` without its control.
    """
    indices = {
        key: index for index, key in enumerate(zip(cells["task"], cells["system"], strict=True))
    }
    shared = set.intersection(*map(set, controls.values())) - {BASELINE} if controls else set()
    planned = []
    for (task, system), arm in indices.items():
        if system not in controls:
            continue
        planned.append((task, arm, int(cells["baseline"].iloc[arm]), BASELINE))
        for number, control in enumerate(
            sorted(controls[system], key=shared.__contains__), start=1
        ):
            if (task, control) not in indices:
                raise InputError(f"Task '{task}' has '{system}' but not its control '{control}'.")
            against = control if control in shared else f"control {number}".removesuffix(" 1")
            planned.append((task, arm, indices[task, control], against))
    sizes = Counter((task, against) for task, _, _, against in planned)
    contrasts = []
    for task, arm, reference, against in planned:
        is_control = against != BASELINE
        family = f"{task}, against {against}" if is_control else task
        contrasts.append(
            Contrast(
                [arm],
                [reference],
                against,
                is_control,
                1,
                margin,
                family,
                sizes[task, against],
                family,
            )
        )
    return contrasts
