"""The path that a job file is known by."""

import os
import re
from pathlib import Path

# Kubernetes links a ConfigMap's files into a folder that is named for the moment of mounting.
_MOUNT_TIME = re.compile(r"\.\.\d{4}_[\d_.]+")


def stable_path(file: Path) -> Path:
    """Resolved, and the same in every pod."""
    return Path(*(part for part in Path(os.path.realpath(file)).parts if not _MOUNT_TIME.fullmatch(part)))
