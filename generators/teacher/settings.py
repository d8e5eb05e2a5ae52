"""The options of `synth.loader` for a teacher cache."""

from typing import Any

from synth.engine.generator import Prepared
from synth.errors import SynthError
from synth.loading.settings import LoaderOptions

FIXED_BY_THE_CACHE = {"split", "views", "echo", "channels", "sample_rate", "seconds"}


class CacheLoaderOptions(LoaderOptions):
    tokenizer: Any = None
    """For a language model's cache: the student's tokenizer, which must be the teacher's."""

    def check_against(self, prepared: Prepared, sample_rate: int) -> None:
        """Refuse options that would give the student other inputs than the teacher had."""
        from synth.models.classifiers import tokenizer_identity

        if self.decode == "gpu":
            raise SynthError("A teacher cache's images are decoded in the workers. Leave out `decode`.")
        cached = {"sample_rate": sample_rate, "seconds": prepared.values.get("duration")}
        for name in FIXED_BY_THE_CACHE & self.model_fields_set:
            if getattr(self, name) != cached.get(name, LoaderOptions.model_fields[name].default):
                raise SynthError(
                    f"A teacher cache holds fixed views of training rows, so `{name}` cannot be set."
                )
        if "tokenizer" not in prepared.values:
            return
        if self.tokenizer is None:
            raise SynthError(
                "Give the student's tokenizer, as tokenizer=, to be checked against the teacher's."
            )
        if tokenizer_identity(self.tokenizer) != prepared.values["tokenizer"]:
            raise SynthError(f"This tokenizer is not that of the teacher, {prepared.models[0].name}.")
