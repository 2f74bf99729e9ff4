"""Room on the disk. Buying and recording stop early, so that the journal can still take an exit."""

import shutil
from pathlib import Path

from pennant.strategy.plugins.checks import SERVICE, Check, check

LEAST_FREE_MB = 100


def disk_check(root: Path) -> Check:
    try:
        free = shutil.disk_usage(root).free // 10**6
    except OSError:  # The folder is gone, or its disk is. Exits must go on.
        free = None
    detail = "Megabytes free for the data folder"
    return check(
        "disk", free, "at least", LEAST_FREE_MB, detail, "free disk space", "MB", source=SERVICE
    )
