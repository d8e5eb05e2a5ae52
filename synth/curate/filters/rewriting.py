"""The filter's last step: general terms in place of names, in the rows that are left."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.curate.filters.funnel import Funnel
from synth.curate.filters.general_terms import Generaliser, Span, plain_start
from synth.curate.filters.rule_options import RuleOptions
from synth.data.columns import equals, to_numpy, with_columns
from synth.data.digest import sha256
from synth.engine.processes import current
from synth.errors import SynthError
from synth.measure.words import ORIGINAL_TEXT, Words

NO_MODEL = "none"


def generalise(funnel: Funnel, options: RuleOptions, terms: dict[str, str]) -> None:
    rows = funnel.rows
    if rows["text"].null_count == len(rows):
        raise SynthError("There are no captions to rewrite: the rows have no text.")
    positions = np.flatnonzero(funnel.left & to_numpy(rows["text"].is_valid()))
    old = rows["text"].take(positions).to_pylist()
    tagged, rewrite = _tagged(funnel, options, [*dict.fromkeys(old)]), Generaliser(terms)
    new = pa.array([rewrite(text, tagged.get(text, ())) for text in old], pa.string())
    changed = to_numpy(pc.not_equal(new, pa.array(old, pa.string())))
    emptied = changed & (Words.of(new).lengths < (options.min_words or 1))
    changed = changed & ~emptied
    which = np.zeros(len(rows), bool)
    which[positions[changed]] = True
    columns = {
        "text": pc.replace_with_mask(rows["text"].combine_chunks(), pa.array(which), new.filter(changed))
    }
    earlier = [rows[ORIGINAL_TEXT]] if ORIGINAL_TEXT in rows.column_names else []
    columns[ORIGINAL_TEXT] = pc.coalesce(*earlier, rows["text"])
    is_content = pa.array(which & equals(rows["media"], "text"))
    hashes = pa.array(
        [sha256(t.encode()) for t in columns["text"].filter(is_content).to_pylist()], pa.string()
    )
    columns["sha256"] = pc.replace_with_mask(rows["sha256"].combine_chunks(), is_content, hashes)
    funnel.rows = with_columns(rows, columns)
    reason = "too few words without names and numbers"
    funnel.drop(reason, {reason: positions[emptied]})
    funnel.facts["rewritten"] = int(changed.sum())
    if changed.any():
        first = int(changed.argmax())
        funnel.lasting.append(
            f"Texts rewritten in general terms: {changed.sum():,}, such as '{old[first][:120]}' to "
            f"'{new[first].as_py()[:120]}'. {ORIGINAL_TEXT} has the old ones; --no-generalise leaves them."
        )


def _tagged(funnel: Funnel, options: RuleOptions, texts: list[str]) -> dict[str, list[Span]]:
    if options.name_model.lower() == NO_MODEL or not texts:
        return {}
    from synth.models.entities import Tagger

    pretrained = funnel.pinned(options.name_model)
    tagger = Tagger(pretrained, current().device(options.device))
    if tagger.cased and all(text == text.lower() for text in texts):
        funnel.notes.append(
            f"{pretrained.model.name} finds names by their capitals, and these texts have none."
        )
    is_ordinary = cache(tagger.is_ordinary)
    asked = {text: plain_start(text, is_ordinary) for text in texts}
    asked = {text: plain for text, plain in asked.items() if not tagger.cased or plain != plain.lower()}
    found = tagger.entities([*asked.values()], options.batch_size, options.workers)
    return {
        text: [(e.start, e.stop, e.kind) for e in entities if e.confidence >= options.name_confidence]
        for text, entities in zip(asked, found, strict=True)
    }
