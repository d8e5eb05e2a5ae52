"""What a JPEG file's markers tell without its pixels being decoded."""

import re
from collections.abc import Iterator

START, END = b"\xff\xd8\xff", b"\xff\xd9"
BASELINE_FRAME, SCAN, QUANTISATION, EXIF = 0xC0, 0xDA, 0xDB, 0xE1
SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
"""A kind and a length. Decoders pass over stray bytes between segments."""
MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")
"""Within a scan, any but a stuffed byte or a restart."""
STANDARD_TABLE_SUM = 3688
"""Of the standard's table for brightness, which libjpeg scales by the quality."""


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The kind of each segment up to the first scan's header, and where its content starts and stops."""
    stop, kind = 2, 0
    while kind != SCAN and (found := SEGMENT.search(data, stop)):
        kind, stop = found[1][0], found.end(1) + int.from_bytes(found[2])
        yield kind, found.end(), stop


def tables_alone(data: bytes) -> bytes | None:
    """The file as one of a single pixel, if it is one baseline scan that runs unbroken to the end marker.

    A decoder passes over faults within a scan, so it decodes such a file if it decodes this one.
    """
    found = {kind: (start, stop) for kind, start, stop in _segments(data)}
    if BASELINE_FRAME not in found or SCAN not in found:
        return None
    frame, scan = found[BASELINE_FRAME][0], found[SCAN][1]
    marker = MARKER.search(data, scan)
    if not marker or marker[0] != END:
        return None
    return data[: frame + 1] + b"\0\1\0\1" + data[frame + 5 : scan] + END


def exif_segments(data: bytes) -> bytes:
    return b"".join(data[start - 4 : stop] for kind, start, stop in _segments(data) if kind == EXIF)


def quality(data: bytes) -> int:
    """The quality, from 50 to 100, at which libjpeg keeps about as much as this file does."""
    start = next((start for kind, start, _ in _segments(data) if kind == QUANTISATION), None)
    if start is None:
        return 100
    return max(round(100 - 50 * sum(data[start + 1 : start + 65]) / STANDARD_TABLE_SUM), 50)
