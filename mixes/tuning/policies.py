"""The augmentation policies that a search can try, for each kind of media."""

from dataclasses import dataclass
from typing import Any

from optuna.trial import BaseTrial

from synth.engine import registry
from synth.loading.named import Transforms
from synth.training.augmentation import usual_transforms

Parameters = dict[str, Any]
GREY = 128
OPERATIONS = {
    "rotate": ("Rotate",),
    "shear": ("ShearX", "ShearY"),
    "brightness": ("Brightness",),
    "contrast": ("Contrast",),
    "colour": ("Color",),
    "sharpness": ("Sharpness",),
    "equalize": ("AutoContrast", "Equalize"),
    "solarize": ("Posterize", "Solarize"),
}
"""The operations of a learned policy that share a chance and a magnitude."""
LEARNED = {
    "rotate": (0.4, 16),
    "shear": (0.2, 16),
    "brightness": (0.6, 16),
    "contrast": (0.6, 16),
    "colour": (0.6, 24),
    "sharpness": (0.4, 28),
    "equalize": (0.2, 4),
    "solarize": (0.0, 8),
}
"""Where the search for one starts."""
EFFECTS = {
    "voice": ("VoiceChange",),
    "speed": ("Speed",),
    "shift": ("Shift",),
    "equaliser": ("Equalizer", "Dynamics"),
    "masks": ("SpecAugment",),
    "room": ("Reverb", "HighPass", "LowPass", "Distortion"),
    "noise": ("BackgroundNoise",),
}
"""The effects of the default chain that share a strength."""
RATIOS, AMOUNTS = ("tract", "tempo", "rate", "ratio"), ("semitones", "shift_s", "gain_db", "frequency_share")


@dataclass(frozen=True)
class Policy:
    transforms: Transforms
    words: list[str]


class Policies:
    """No augmentation, for rows that come as ready embeddings.

    `starts` holds the parameters to try first. The first is the baseline, and the others change some of its.
    """

    starts: list[Parameters] = [{}]
    light: Parameters = {}
    """A milder policy, which may suit a larger set of rows."""

    def suggest(self, trial: BaseTrial) -> Policy:
        return Policy([], [])


class ImagePolicies(Policies):
    """Only a model that is given fresh views, and no embeddings of stored ones, can have MixUp or CutMix."""

    def __init__(self, side: int, mixes: bool) -> None:
        self.side, self.mixes = side, mixes
        baseline = {"crop": "padded", "flip": True, "policy": "RandAugment", "ops": 2, "magnitude": 9}
        baseline |= {
            "least area": 0.6,
            "hue": 0.0,
            "erase": 0.0,
            "mix": "none",
            "alpha": 0.4,
            "mix chance": 1.0,
        }
        for name, (chance, magnitude) in LEARNED.items():
            baseline |= {f"{name} chance": chance, f"{name} magnitude": magnitude}
        learned = {"policy": "learned", "crop": "reflected", "hue": 0.05}
        self.light = {"policy": "none", "crop": "reflected"}
        self.starts = [
            baseline,
            learned | {"mix": "MixUp"},
            learned | {"crop": "resized"},
            learned,
            {"policy": "TrivialAugment"},
            {"mix": "CutMix", "alpha": 1.0, "mix chance": 0.5},
            {"policy": "none"},
            {"policy": "none", "crop": "none", "flip": False},
        ]

    def suggest(self, trial: BaseTrial) -> Policy:
        steps = [*self._geometry(trial), *self._operations(trial)]
        if hue := round(trial.suggest_float("hue", 0, 0.15, step=0.05), 2):
            steps.append(({"name": "ColorJitter", "hue": hue}, f"hue {hue:g}"))
        if erase := trial.suggest_float("erase", 0, 0.5, step=0.25):
            steps.append(({"name": "RandomErasing", "p": erase, "value": GREY}, f"erasing {erase:g}"))
        mix = trial.suggest_categorical("mix", ["none", "MixUp", "CutMix"]) if self.mixes else "none"
        if mix != "none":
            alpha = round(trial.suggest_float("alpha", 0.2, 1, step=0.2), 1)
            chance = trial.suggest_float("mix chance", 0.25, 1, step=0.25)
            words = f"{mix} {alpha:g}" + f" on {chance:.0%}" * (chance < 1)
            steps.append(({"name": mix, "alpha": alpha, "p": chance}, words))
        return Policy([step for step, _ in steps], [words for _, words in steps])

    def _geometry(self, trial: BaseTrial) -> list[tuple[dict[str, Any], str]]:
        crop = trial.suggest_categorical("crop", ["padded", "reflected", "resized", "none"])
        padded, flip, _ = usual_transforms("image", self.side)
        steps = []
        if crop == "resized":
            least = round(trial.suggest_float("least area", 0.2, 0.8, step=0.1), 1)
            resized = {"name": "RandomResizedCrop", "size": self.side, "scale": [least, 1]}
            steps.append((resized, f"resized crop {least:g}"))
        elif crop != "none":
            steps.append(
                (padded | ({"padding_mode": "reflect"} if crop == "reflected" else {}), f"{crop} crop")
            )
        return steps + [(flip, "flip")] * trial.suggest_categorical("flip", [True, False])

    def _operations(self, trial: BaseTrial) -> list[tuple[dict[str, Any], str]]:
        names = ["RandAugment", "learned", "TrivialAugment", "AutoAugment", "none"]
        name = trial.suggest_categorical("policy", names)
        if name == "RandAugment":
            count, magnitude = trial.suggest_int("ops", 1, 3), trial.suggest_int("magnitude", 3, 21, step=3)
            return [({"name": name, "num_ops": count, "magnitude": magnitude}, f"{name} {count}x{magnitude}")]
        if name != "learned":
            return [({"name": name}, name)] * (name != "none")
        operations: dict[str, list[float]] = {}
        for family, members in OPERATIONS.items():
            if chance := round(trial.suggest_float(f"{family} chance", 0, 0.8, step=0.2), 1):
                magnitude = trial.suggest_int(f"{family} magnitude", 4, 28, step=4)
                operations |= {member: [chance, magnitude] for member in members}
        learned = {
            "name": "LearnedAugment",
            "operations": operations,
            "interpolation": "bilinear",
            "fill": GREY,
        }
        strength = sum(chance * magnitude for chance, magnitude in operations.values())
        return [(learned, f"learned policy {strength:.0f}")] * bool(operations)


class AudioPolicies(Policies):
    """The default chain of `synth generate audio`, each family of effects from off to twice as strong."""

    starts = [
        dict.fromkeys(EFFECTS, 1.0) | {"time masks": 0},
        {"voice": 1.5, "speed": 1.25, "equaliser": 1.5, "masks": 1.5, "time masks": 2},
        {"masks": 2.0, "time masks": 2},
        {"voice": 2.0},
        {"room": 0.5, "noise": 0.5},
        dict.fromkeys(EFFECTS, 0.5),
        dict.fromkeys(EFFECTS, 0.0),
    ]
    light = dict.fromkeys(EFFECTS, 0.5)

    def suggest(self, trial: BaseTrial) -> Policy:
        strengths = {family: trial.suggest_float(family, 0, 2, step=0.25) for family in EFFECTS}
        masks = trial.suggest_int("time masks", 0, 3) if strengths["masks"] else 0
        if not any(strengths.values()):
            return Policy([], [])
        of_effect = {name: strengths[family] for family, names in EFFECTS.items() for name in names}
        effects = [{"name": e.key} | e.model_dump(mode="json", exclude_none=True) for e in default_effects()]
        chain = [
            _scaled(e, of_effect.get(e["name"], 1), masks) for e in effects if of_effect.get(e["name"], 1)
        ]
        words = [f"{family} x{strength:g}" for family, strength in strengths.items() if strength != 1]
        return Policy(chain, ["default chain", *words, *[f"{masks} time masks"] * bool(masks)])


def default_effects() -> Any:
    return registry.stage_class("audio").model_fields["effects"].get_default(call_default_factory=True)


def _scaled(effect: dict[str, Any], strength: float, time_masks: int) -> dict[str, Any]:
    """Ranges widen with the strength. Rooms and filters come more often, and noise may be louder."""
    if effect["name"] in EFFECTS["room"]:
        return effect | {"p": min(effect["p"] * strength, 1)}
    if effect["name"] == "BackgroundNoise":
        return effect | {"min_snr_db": effect["min_snr_db"] + (1 - strength) * (20 if strength < 1 else 8)}
    changed = {"time_masks": time_masks} if "time_masks" in effect else {}
    for name, value in effect.items():
        if (bounded := name.removeprefix("min_").removeprefix("max_")) in RATIOS + AMOUNTS:
            changed[name] = round(value**strength if bounded in RATIOS else value * strength, 4)
    return effect | changed


class TextPolicies(Policies):
    starts = [
        {"edits": "swap, delete, insert", "edited words": 0.1, "edited texts": 0.5},
        {"edits": "delete", "edited words": 0.3, "edited texts": 1.0},
        {"edits": "delete"},
        {"edits": "none"},
    ]
    light = {"edits": "none"}

    def suggest(self, trial: BaseTrial) -> Policy:
        edits = trial.suggest_categorical("edits", ["swap, delete, insert", "delete", "swap", "none"])
        if edits == "none":
            return Policy([], [])
        share = round(trial.suggest_float("edited words", 0.1, 0.5, step=0.1), 1)
        chance = trial.suggest_float("edited texts", 0.25, 1, step=0.25)
        transform = {"name": "WordEdits", "operations": edits.split(", "), "share": share, "p": chance}
        return Policy(
            [transform], [f"{edits.replace(', ', '/')} {share:.0%} of words in {chance:.0%} of texts"]
        )
