"""The bottleneck of training (input pipeline, labels, data or compute), and the stage to try."""

from typing import Any

LEAST_BUSY, LEAST_GAIN = 0.8, 0.01
ADVICE = {
    "input pipeline": "Give `synth.loader` more workers, smaller files or echo={echo}.",
    "labels": "Try `synth query`, then `synth pseudo-label`.",
    "scarce data": "Try `synth generate`, and check the result with `synth validate`.",
    "compute": "Try `synth dedup` and `synth select`, and spend the savings on more steps or a larger model.",
}


def binding_constraint(
    pipeline: dict[str, Any] | None, doubling: dict[str, float] | None, unlabelled: int
) -> dict[str, str] | None:
    """`doubling` is the accuracy that all the rows gain over half of them, in the same number of steps."""
    if pipeline and pipeline["busy"] < LEAST_BUSY:
        name, why = "input pipeline", f"the training step is busy {pipeline['busy']:.1%} of the time"
    elif doubling is None:
        return None
    else:
        why = (
            "with the same number of steps, training on all the rows scores "
            f"{100 * doubling['value']:+.1f} points compared with training on half of them"
        )
        if doubling["value"] < LEAST_GAIN:
            name = "compute"
        elif unlabelled:
            name, why = "labels", f"{why}, and {unlabelled:,} rows have no label"
        else:
            name = "scarce data"
        if doubling["low"] < LEAST_GAIN < doubling["high"]:
            why += " (a close call: more test rows or seeds would settle it)"
    echo = pipeline and pipeline["echo_to_try"]
    return {"name": name, "because": why, "advice": ADVICE[name].format(echo=echo)}
