"""Where a result goes when Python gives no `out`. Unlike the cache around it, it is never evicted."""

import re
from pathlib import Path

from synth.data.digest import digest
from synth.data.storage import cache_folder, cache_root

OUTPUTS = "outputs"
KEY_LENGTH = 12


def output_folder(stage: str, *key: object) -> Path:
    """The same key always gives the same folder, so that a call that is repeated reuses or resumes it."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", stage)[:40]
    return cache_folder(OUTPUTS) / f"{name}-{digest(stage, key)[:KEY_LENGTH]}"


def output_folders() -> list[Path]:
    found = cache_root().glob(f"{OUTPUTS}/*-{'[0-9a-f]' * KEY_LENGTH}/")
    return sorted(folder for folder in found if not folder.name.startswith(".") and not folder.is_symlink())
