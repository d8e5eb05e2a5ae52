"""Labels as folder names that Linux, Windows and macOS all keep, and keep apart."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from synth.data.digest import digest

UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^\.|^_(?=_)|[. ]$')
"""Loaders pass over folders that start with a dot or two underscores."""
DEVICE = re.compile(r"(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]|conin\$|conout\$) *(\..*)?", re.IGNORECASE)
"""Windows keeps these names for itself."""
LIKE_A_FILE = re.compile(r"\.(?=(jsonl?|csv|tsv|parquet|txt|md)$)", re.IGNORECASE)
"""The dot of a name that an export's own files have, or that a loader would take for its metadata."""
CASED = re.compile(r"%[0-9A-F]{2}|([A-Z]|[^\x00-\x7f])")
MAX_NAME_BYTES = 200


def folder_names(labels: Sequence[str]) -> dict[str, str]:
    """Each label as one path component, percent-encoded where needed. The metadata has its true spelling."""
    names = {label: _safe(label) for label in labels}
    counts = Counter(map(_folded, names.values()))
    for label, name in names.items():
        if counts[_folded(name)] > 1:
            name = CASED.sub(lambda match: _encoded(match[1]) if match[1] else match[0], name)
        names[label] = name if len(name.encode()) <= MAX_NAME_BYTES else f"{name[:40]}-{digest(label)}"
    return names


def _safe(label: str) -> str:
    name = LIKE_A_FILE.sub("%2E", UNSAFE.sub(lambda match: _encoded(match[0]), label))
    return _encoded(name[0]) + name[1:] if DEVICE.fullmatch(name) else name


def _encoded(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode())


def _folded(name: str) -> str:
    """Equal for names that some file system takes for the same."""
    return unicodedata.normalize("NFD", name.upper().casefold())
