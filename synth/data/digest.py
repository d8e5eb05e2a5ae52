"""Short stable hashes, for ids and fingerprints."""

import hashlib
import json
from pathlib import Path

ID_LENGTH = 20


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(*values: object) -> str:
    """Eighty bits, in hex, that depend on the JSON form of the values alone."""
    return digest_text(json.dumps(values, sort_keys=True, default=str))


def digest_text(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass"))[:ID_LENGTH]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
