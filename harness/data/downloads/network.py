"""Offline mode and the download mirror.

Offline mode uses Hugging Face's environment variable, so that its libraries obey it too.
"""

import os


def is_offline() -> bool:
    return _is_enabled("HF_HUB_OFFLINE")


def enable_offline_mode() -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"


def get_download_restriction() -> str | None:
    """Return the name of the setting that disables data set downloads, or None."""
    if is_offline():
        return "--offline or HF_HUB_OFFLINE"
    return "HARNESS_NO_DOWNLOADS" if _is_enabled("HARNESS_NO_DOWNLOADS") else None


def get_mirror_url() -> str:
    """Return the base URL that replaces every publisher's URL, or an empty string."""
    return os.environ.get("HARNESS_MIRROR", "").rstrip("/")


def _is_enabled(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")
