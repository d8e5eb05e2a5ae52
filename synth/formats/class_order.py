"""The order that gives classes their numbers, in the loader and in exports alike."""

import re
from collections.abc import Collection


def in_class_order(names: Collection[str]) -> list[str]:
    """Sorted as text or, if all are whole numbers, by value, so that `2` comes before `10`."""
    numbered = all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names)
    return sorted(sorted(names), key=int) if numbered else sorted(names)
