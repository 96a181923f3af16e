"""Platform-independent checksums of content."""

import hashlib
import json
from typing import Any

import numpy as np


def compute_checksum(*parts: Any) -> str:
    """Return the platform-independent SHA-256 hex digest of `parts`: arrays and JSON values."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            content = part.astype("<f8").tobytes()
        else:
            content = json.dumps(part, sort_keys=True).encode()
        digest.update(len(content).to_bytes(8, "little"))
        digest.update(content)
    return digest.hexdigest()
