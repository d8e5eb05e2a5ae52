"""The chat that is sent for each row."""

from collections.abc import Sequence

import pyarrow as pa

from synth.engine.draws import Draws
from synth.errors import SynthError, some

from ..templates import column_values, filled, slots_in
from .chat import Messages, message
from .options import LlmOptions

EXAMPLES, USUAL_EXAMPLES = "examples", 3
VARIETY = {
    "persona": [
        *("a student", "a retired person", "a busy parent", "a traveller", "a shop owner", "an engineer"),
        *("a teenager", "a beginner", "an expert", "someone typing on a phone"),
    ],
    "tone": ["plain", "casual", "polite", "formal", "hurried", "blunt"],
    "length": ["very short", "short", "medium-length", "long"],
}
FIRST_TURNS = {
    True: 'Write one text of the class "{label}". Give only the text.',
    False: "Write one text. Give only the text.",
}
"""What the first example answers, by whether rows have labels."""
LATER_TURN = "Another."
AFTER_EXAMPLES = [
    "Another, in new words and a {tone} tone.",
    "Another, in new words, as {persona} would write it.",
    "Another {length} one, in new words.",
]
FROM_LABEL = (
    'Write one {length} text of the class "{label}", in a {tone} tone, as {persona} would write it. '
    "Give only the text."
)
REWRITE = (
    "Rewrite this text in other words and a {tone} tone. Keep its meaning. Give only the new text.\n\n{text}"
)


class Prompter:
    """Fills the options' templates.

    Args:
        options: Those of the stage.
        has_source: Whether rows have parents.
        has_labels: Whether every row has a label.
        columns: Those of the parents. One takes the place of a built-in slot of its name.
    """

    def __init__(
        self, options: LlmOptions, has_source: bool, has_labels: bool, columns: Sequence[str]
    ) -> None:
        self._options, self._first_turn = options, FIRST_TURNS[has_labels]
        self._fill = {slot: own for slot, own in VARIETY.items() if slot not in columns} | options.fill
        given = slots_in([*options.prompt, options.system or ""])
        usual = USUAL_EXAMPLES * (EXAMPLES in given or (options.task == "new" and has_source))
        self.examples = usual if options.examples is None else options.examples
        """How many each row gets."""
        self._listed = EXAMPLES in given
        if self.examples and not has_source:
            raise SynthError("Examples are drawn from real rows. Give those with --from.")
        if self._listed != bool(self.examples) and (self._listed or options.task != "new"):
            raise SynthError(
                "Give both the slot {examples} in the prompt and --examples above 0, or neither."
            )
        self._templates = options.prompt or self._default(has_labels)
        self._in_turns = bool(self.examples) and not self._listed
        self.slots = slots_in([*self._templates, options.system or "", self._first_turn * self._in_turns])
        if unused := {*options.fill} - {*self.slots}:
            raise SynthError(f"No prompt has a slot for {some(unused)} of --fill.")
        if options.task == "rewrite" and not all("text" in slots_in([each]) for each in self._templates):
            raise SynthError("A prompt for rewriting needs the slot {text}.")

    def _default(self, has_labels: bool) -> list[str]:
        if self._options.task != "new":
            return [REWRITE if self._options.task == "rewrite" else "{text}"]
        if self.examples and not self._listed:
            return AFTER_EXAMPLES
        if not has_labels:
            raise SynthError("Say what to write, with --prompt, --classes or the real rows of --from.")
        return [FROM_LABEL]

    def column_values(self, rows: pa.Table) -> list[dict[str, str]]:
        drawn = [*self._fill, EXAMPLES]
        return column_values(rows, [slot for slot in self.slots if slot not in drawn], drawn)

    def chats(self, draws: Draws, bases: pa.Table, examples: Sequence[Sequence[str]]) -> list[Messages]:
        drawn = {slot: draws.integers(f"slot/{slot}", len(own)) for slot, own in self._fill.items()}
        templates, chats = draws.integers("template", len(self._templates)), []
        for row, values in enumerate(self.column_values(bases)):
            values |= {slot: self._fill[slot][numbers[row]] for slot, numbers in drawn.items()}
            values[EXAMPLES] = "\n".join(f"- {text}" for text in examples[row])
            chat = [message("system", filled(self._options.system, values))] if self._options.system else []
            for number, text in enumerate(examples[row] if self._in_turns else ()):
                asked = LATER_TURN if number else filled(self._first_turn, values)
                chat += [message("user", asked), message("assistant", text)]
            prompt = filled(self._templates[templates[row]], values)
            if self._options.json_schema:
                prompt += f"\n\nAnswer in JSON that follows this schema: {self._options.json_schema}"
            chats.append([*chat, message("user", prompt)])
        return chats
