"""Rewriting English captions to say only what a picture can show: no names, dates or numbers."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from synth.data.words import fold, spans, split, word_pattern
from synth.errors import SynthError
from synth.formats.tables import plain_name, read_table

Span = tuple[int, int, str]
"""Where a name starts and stops, and what takes its place."""

TERMS = dict.fromkeys(("PER", "PERSON"), "person") | dict.fromkeys(("LOC", "LOCATION", "GPE", "FAC"), "place")
TERMS |= dict.fromkeys(("ORG", "ORGANIZATION"), "organisation")
PLURALS = {"person": "people", "place": "places", "organisation": "organisations"}
OPENER, ARTICLES = re.compile(r"[A-Z][a-z]*\b(?=(?P<capital> +[A-Z])?)"), ("A", "An", "The")
WORD = word_pattern(also_letters="_")

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
DAY, YEAR = r"[0-3]?\d(?:st|nd|rd|th)?\b", r"(?:1[5-9]|20)\d\d\b"
CAPITAL = r"(?-i:(?=[A-Z]))"
WEEKDAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day\b"
WHEN = r"on|in|at|since|from|until|during|by|circa|around"
DATE = "|".join(
    [
        rf"(?:{WEEKDAY} ?,? )?(?:{MONTH} {DAY}|{DAY} (?:of )?{CAPITAL}{MONTH})(?: ?,? {YEAR})?",
        rf"{DAY} {MONTH} ?,? {YEAR}|{MONTH} ?,? {YEAR}",
        r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b",
        r"\d\d?(?::\d\d)? ?[ap](?:m\b|\.m\.)|\d\d?:\d\d\b",
        rf"{WEEKDAY}(?: (?:morning|afternoon|evening|night))?",
    ]
)
UNITS = r"[kcm]?m|k?g|lbs?|ft|feet|foot|inch(?:es)?|miles?|met(?:er|re)s?|mph|percent|%"
UNITS += r"|years?|months?|weeks?|days?"
AMOUNT = r"(?:[$€£] ?)?\d+(?:[.,/-]\d+)*(?:st|nd|rd|th|'?s)?"
LINKS = (
    "about above across after against along among and are around as at behind below beside between but by "
    "can down during for from has have in inside into is near next of off on onto or out outside over past "
    "that through to toward towards under up was were which while who will with"
)
LINK = rf"(?:{'|'.join(LINKS.split())})\b"
BEFORE_A_NOUN = rf" (?!{LINK})[a-z]"
"""Without a parser, a word that is no preposition, conjunction or auxiliary is taken for a noun."""
NOT_A_NAME = "".join(f"(?<!{word} )" for word in ("number", "marked", "labeled", "labelled", "#", "no[.]"))
"""A number that names something, as on a shirt, is in the picture."""
DETERMINER = r"\b(?:(?P<some>an?|another|two|three|four|several)|the|his|her|their)"
OPEN_PHRASE = re.compile(rf"{DETERMINER} (?:(?!{LINK})[\w-]+(?<!s)(?<!ing) ){{0,3}}$", re.IGNORECASE)
QUALIFIED = re.compile(rf"(?={BEFORE_A_NOUN}) [\w-]+\b(?<!s)(?<!ing)(?<!ed)(?<!ly)")
REMOVED = re.compile(
    "|".join(
        [
            rf"\b(?:(?:{WHEN}) )?(?:{DATE})",
            rf"\b(?:{WHEN}) (?:(?:the )?(?:1[5-9]|20)\d0'?s\b|{YEAR}|{CAPITAL}{MONTH})(?= ?(?:[,.;)]|$))",
            rf"\b(?:from|between) {YEAR} ?(?:to|and|until|-) ?{YEAR}|\b(?:in|since|circa) {YEAR}",
            rf"(?<=\() ?{AMOUNT} ?(?=\))",
            rf"(?<![\w#-])(?<!\d[.,]){NOT_A_NAME}(?:(?:at least|more than|about|nearly|almost) )?"
            rf"{AMOUNT}(?:[ -]?(?:{UNITS})\b(?:[ -]old)?)?+(?={BEFORE_A_NOUN})",
        ]
    ),
    re.IGNORECASE,
)
GAP = "\0"
TIDYING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\0(?:[ ,]*\0)+", GAP),
        (r"[(\[\"] *\0 *[)\]\"]|, *\0 *,", GAP),
        (r"^ *\0[ ,.:;-]*|[ ,:;-]*\0(?=[.!?]? *$)| *\0(?=[,;:.])", ""),
        (r"\b([Aa])n? +\0 *(?=[aeiou])", r"\1n "),
        (r"\b([Aa])n +\0 *", r"\1 "),
        (r" *\0 *", " "),
    ]
]
"""What a removal leaves behind: empty brackets, stray commas, and the wrong one of 'a' and 'an'."""


def read_terms(path: Path) -> dict[str, str]:
    """Each name, as its lower-case words, and its general term. An empty term removes the name."""
    terms: dict[str, str] = {}
    for place, row in read_table(path, ["name"]):
        cells = {plain_name(heading): value for heading, value in row.items()}
        if not cells.get("name"):
            raise SynthError(f"{place} has no name.")
        name, term = " ".join(map(fold, split(str(cells["name"]), WORD))), str(cells.get("term") or "")
        if terms.setdefault(name, term) != term:
            raise SynthError(f"{place} gives '{cells['name']}' a second term. Keep one.")
    if not any(terms.values()):
        raise SynthError(f"{path} needs the columns name and term, and a row under them.")
    return terms


def plain_start(text: str, is_ordinary: Callable[[str], bool]) -> str:
    """'Brown dog' as 'brown dog'. Models trained on news take such a capital for a name's."""
    first = OPENER.match(text)
    if first and (first[0] in ARTICLES or (not first["capital"] and is_ordinary(first[0]))):
        return text[0].lower() + text[1:]
    return text


class Generaliser:
    def __init__(self, terms: Mapping[str, str]) -> None:
        self.terms, self.longest = terms, max((name.count(" ") + 1 for name in terms), default=0)

    def __call__(self, text: str, tagged: Sequence[Span] = ()) -> str:
        """`tagged` holds a model's tags. Of two names that overlap the longer wins, or else the table's."""
        found = [*self._listed(text), *_general(text, tagged)]
        chosen: list[Span] = []
        for span in sorted(found, key=lambda span: span[0] - span[1]):
            if all(span[1] <= start or stop <= span[0] for start, stop, _ in chosen):
                chosen.append(span)
        new = text
        for start, stop, term in reversed(_merged(text, sorted(chosen))):
            new = new[:start] + GAP + term + new[stop:]
        new = REMOVED.sub(GAP, new)
        if new == text:
            return text
        for pattern, replacement in TIDYING:
            new = pattern.sub(replacement, new)
        new = new.strip()
        return new[:1].upper() + new[1:] if text[0].isupper() else new

    def _listed(self, text: str) -> Iterator[Span]:
        words = spans(text, WORD) if self.terms else []
        for first in range(len(words)):
            for last in range(first, min(first + self.longest, len(words))):
                name = " ".join(fold(text[start:stop]) for start, stop in words[first : last + 1])
                if name in self.terms:
                    yield words[first][0], words[last][1], self.terms[name]


def _general(text: str, tagged: Sequence[Span]) -> Iterator[Span]:
    """In 'a Miami player' the name only qualifies, and goes. In 'a Sheltie runs' it is a kind, and stays."""
    for start, stop, tag in tagged:
        phrase = OPEN_PHRASE.search(text, 0, start)
        if tag in TERMS and phrase and QUALIFIED.match(text, stop):
            yield start, stop, ""
        elif tag in TERMS and not (phrase and phrase["some"]):
            yield start, stop, TERMS[tag]


def _merged(text: str, spans: list[Span]) -> list[Span]:
    """'Ann and Bo' are people, and 'Paris, France' is one place."""
    merged: list[Span] = []
    for start, stop, term in spans:
        between = text[merged[-1][1] : start].replace(" ", "") if merged else None
        if between in ("", ",", "and", "&", ",and") and merged[-1][2] in (term, PLURALS.get(term)):
            several = between not in ("", ",") or (between == "," and term != "place")
            if not several or term in PLURALS:
                merged[-1] = merged[-1][0], stop, PLURALS[term] if several else merged[-1][2]
                continue
        merged.append((start, stop, term))
    return merged
