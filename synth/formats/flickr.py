"""The captions of Flickr8k and Flickr30k, whose lines need not be valid CSV."""

import re
from pathlib import Path

from synth.formats.tables import Row, read_text, tidy

FILE = r"(?P<file>[^\t,|]+?\.(?:jpe?g|png)(?:\.\d+)?)"
TOKEN = re.compile(rf"{FILE}#\d+\s(?P<caption>.*)", re.IGNORECASE)
UNDER_HEADER = {
    "image,caption": re.compile(rf"{FILE},(?P<caption>.*)", re.IGNORECASE),
    "image_name,comment_number,comment": re.compile(rf"{FILE}[,|] *\d+[,| ](?P<caption>.*)", re.IGNORECASE),
}
QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_flickr(path: Path) -> list[tuple[str, Row]] | None:
    """The rows, under headings of ours. None if the file is not such a list, or is its copy in lemmas."""
    if path.suffix.lower() not in (".txt", ".csv", ".token") or ".lemma." in path.name:
        return None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = file.readline(4096).strip()
    form = TOKEN if TOKEN.fullmatch(first) else UNDER_HEADER.get(re.sub(r"\| *", ",", first))
    if not form or (first == "image,caption" and path.suffix.lower() == ".csv"):
        return None
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if found := form.fullmatch(line.strip()):
            quoted = form is not TOKEN and QUOTED.fullmatch(found["caption"].strip())
            caption = quoted[1].replace('""', '"') if quoted else found["caption"]
            rows.append((f"{path}, line {number}", tidy({"file": found["file"], "caption": caption})))
        elif number > 1 and line.strip():
            return None
    return rows
