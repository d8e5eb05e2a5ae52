"""The licence that a Piper voice's model card states, and whether it allows commercial use."""

import re

CARD, UNKNOWN_LICENCE = "MODEL_CARD", "unknown"
LICENCE_LINE = re.compile(r"^[\s*-]*Licen[cs]e:[ \t]*(\S.*?)\s*$", re.IGNORECASE | re.MULTILINE)
URL_LINE = re.compile(r"^[\s*-]*URL:[ \t]*(\S+)", re.MULTILINE)
NON_COMMERCIAL = re.compile(r"\bnc\b|non.?commercial|research|personal|academic", re.IGNORECASE)
OPEN = re.compile(
    r"public.?domain|\bcc.?0\b|\bcc.?by\b|licenses/by\b|\battribution\b|unlicense\b|\bmit\b(?!\.)|apache"
    r"|\bbsd\b|\b[al]?gpl|\bcmu license",
    re.IGNORECASE,
)


def licence_in(card: str) -> str:
    """A voice has the licence of each data set that it was trained on."""
    stated = "; ".join(dict.fromkeys(LICENCE_LINE.findall(card))).replace("**", "")
    if stated.lower().endswith(" url") and (address := URL_LINE.search(card)):
        return f"see {address[1]}"
    return stated or UNKNOWN_LICENCE


def restriction(licence: str) -> str | None:
    """What stands in the way of commercial use. Terms that a card only points to may forbid it."""
    if NON_COMMERCIAL.search(licence):
        return f"is for non-commercial use ({licence})"
    if licence.startswith("see http") or not all(map(OPEN.search, licence.split("; "))):
        return f"has no licence that is known to allow commercial use ({licence})"
    return None
