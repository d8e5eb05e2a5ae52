"""Changes to a Piper voice's graph."""

from typing import Any

NOISE_POOL, NOISE_STRIDE = 32_749, 9973
"""Enough for two seconds of speech; longer speech reads the pool again, out of step with itself."""
LATENTS, FRAMES = "skip/latents", "frames_of_ids"
REACH = 16
"""The frames that the decoder hears to either side. What lies further before the word is not decoded."""


def skip_lead_in(graph: Any) -> None:
    """Decode nothing of the ids that the new input `lead_in` marks, and output the frames of every id."""
    from onnx import TensorProto, helper

    graph.input.append(helper.make_tensor_value_info("lead_in", TensorProto.FLOAT, ["ids"]))
    graph.output.append(helper.make_tensor_value_info(FRAMES, TensorProto.FLOAT, None))
    [rounding] = (node for node in graph.node if node.op_type == "Ceil")
    [place] = (i for i, node in enumerate(graph.node) if "dec.conv_pre.weight" in node.input)
    latents, graph.node[place].input[0] = graph.node[place].input[0], LATENTS
    constants = {"reach": REACH, "zero": 0, "time": 2, "end": 2**62}
    nodes = [helper.make_node("Constant", [], [f"skip/{k}"], value_ints=[v]) for k, v in constants.items()]
    nodes += [
        helper.make_node("Identity", rounding.output, [FRAMES]),
        helper.make_node("Mul", [FRAMES, "lead_in"], ["skip/frames"]),
        helper.make_node("ReduceSum", ["skip/frames"], ["skip/sum"], keepdims=0),
        helper.make_node("Cast", ["skip/sum"], ["skip/whole"], to=TensorProto.INT64),
        helper.make_node("Sub", ["skip/whole", "skip/reach"], ["skip/early"]),
        helper.make_node("Max", ["skip/early", "skip/zero"], ["skip/start"]),
        helper.make_node("Slice", [latents, "skip/start", "skip/end", "skip/time"], [LATENTS]),
    ]
    for node in reversed(nodes):
        graph.node.insert(place, node)


def take_noise_as_input(graph: Any) -> None:
    """Replace each `RandomNormalLike` with a stretch of the new input `noise`."""
    from onnx import TensorProto, helper

    graph.input.append(helper.make_tensor_value_info("noise", TensorProto.FLOAT, [NOISE_POOL]))
    places = [i for i, node in enumerate(graph.node) if node.op_type == "RandomNormalLike"]
    for order, place in enumerate(reversed(places)):
        like, out = graph.node[place].input[0], graph.node[place].output[0]
        constants = {"first": order * NOISE_STRIDE, "one": 1, "pool": NOISE_POOL}
        steps = [
            ("Size", [like], "size"),
            ("Shape", [like], "shape"),
            ("Add", [f"{out}/first", f"{out}/size"], "last"),
            ("Range", [f"{out}/first", f"{out}/last", f"{out}/one"], "range"),
            ("Mod", [f"{out}/range", f"{out}/pool"], "places"),
            ("Gather", ["noise", f"{out}/places"], "flat"),
        ]
        nodes = [helper.make_node("Constant", [], [f"{out}/{k}"], value_int=v) for k, v in constants.items()]
        nodes += [helper.make_node(kind, inputs, [f"{out}/{name}"]) for kind, inputs, name in steps]
        nodes.append(helper.make_node("Reshape", [f"{out}/flat", f"{out}/shape"], [out]))
        del graph.node[place]
        for node in reversed(nodes):
            graph.node.insert(place, node)
