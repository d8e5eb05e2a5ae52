"""Encoded media, and the choice of codec by file extension."""

import re
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Protocol, cast

from synth.data.columns import Array
from synth.errors import SynthError

KINDS = {
    **dict.fromkeys(("wav", "flac", "ogg", "oga", "opus", "mp3", "aif", "aiff"), "audio"),
    **dict.fromkeys(("m4a", "aac", "webm", "weba", "mp4", "3gp", "3ga", "amr", "caf", "wma"), "audio"),
    **dict.fromkeys(("jpg", "jpeg", "jfif", "png", "webp", "tif", "tiff", "bmp"), "image"),
    **dict.fromkeys(("heic", "heif", "hif", "avif", "gif"), "image"),
}
"""File extensions to kinds of media. A kind's codec is the module of that name in this package."""
OPAQUE = "views"
"""The stored extension and kind of media that has no codec: only the generator that wrote it can read it."""
AUDIO_STARTS = {
    "wav": re.compile(rb"RIFF....WAVE", re.DOTALL),
    "flac": re.compile(rb"fLaC"),
    "ogg": re.compile(rb"OggS"),
    "aiff": re.compile(rb"FORM"),
    "mp3": re.compile(rb"ID3|\xff[\xe0-\xff]"),
    "m4a": re.compile(rb"....ftyp(?!hei[cmsx]|hev[cmsx]|mif1|msf1|avi[fs])", re.DOTALL),
    "webm": re.compile(rb"\x1a\x45\xdf\xa3"),
    "amr": re.compile(rb"#!AMR"),
    "caf": re.compile(rb"caff"),
    "wma": re.compile(rb"\x30\x26\xb2\x75"),
}
NOT_READ = "not a kind of file that Synth reads"
CUT_SHORT = "cut short: the file ends before its audio does"


@dataclass(frozen=True)
class Media:
    data: bytes
    extension: str
    measured: dict[str, Any] = field(default_factory=dict)
    contrast: float | None = field(default=None, compare=False)
    """What `Codec.contrast` gives, if it was measured while encoding. A high one may be an estimate."""
    sha256: str | None = field(default=None, compare=False)
    """Of the data, if it was hashed on the way to being stored."""

    @property
    def kind(self) -> str:
        return OPAQUE if self.extension == OPAQUE else KINDS[self.extension]


class Codec(Protocol):
    def inspect(self, data: bytes, extension: str) -> Media:
        """Check a user's file all the way through and measure it, or raise a `SynthError` with the cause."""

    def decode(self, data: bytes) -> Array: ...

    def contrast(self, values: Array) -> float:
        """How much decoded values vary, as a share of full scale. It is 0 for silence or a flat colour."""

    def portable(self, media: Media) -> Media:
        """The file itself if other tools' loaders read all of it, or else a PNG or WAV of its content."""


def require_files(kind: str, purpose: str) -> None:
    """Refuse opaque media, for a purpose such as "export"."""
    if kind == OPAQUE:
        raise SynthError(
            f"This dataset holds its generator's own records, and no files to {purpose}. "
            "Read it with synth.loader, copy its folder, or use the dataset that it came from."
        )


def codec(kind: str) -> Codec:
    require_files(kind, "decode")
    return cast(Codec, import_module(f"synth.data.{kind}"))


def inspect(data: bytes, extension: str | None) -> Media:
    """Check and measure a file. One that came without a name is audio if it starts so, or else an image."""
    extension = extension or next((name for name, start in AUDIO_STARTS.items() if start.match(data)), "png")
    if not data:
        raise SynthError("empty file")
    return codec(KINDS[extension]).inspect(data, extension)
