"""Tokens a second of local sampling, beside a transformers `pipeline` loop in batches of 8.

    python benchmarks/llm_speed.py BANKING [--model NAME] [--rows 64] [--dtypes bfloat16 float32]

Both get the prompts that `synth generate llm` plans, and sample among the top 20 tokens at its temperature.
`new` is the default few-shot job over eight classes. `answer` sends real queries as they are, so its prompts
share only the chat template. Tokens are those of the answers, with the one that ends each. Loading and a
warm-up are not timed, and the time is the process's CPU time, so run it with OMP_NUM_THREADS=1.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from text_gain import few_shots, read

import synth
from synth.engine.planning import Planner
from synth.engine.startup import tune_process
from synth.generators.text.llm.chat import Request, message
from synth.generators.text.llm.local import LocalModel
from synth.generators.text.llm.stage import Llm
from synth.generators.text.sampling import TOP_K
from synth.models.pretrained import Pretrained

LIMIT, TEMPERATURE = 40, 0.9
WARM_UP = [Request([message("user", "Hello")], 0, 2)]


def planned(source, task, count):
    rows = Planner(Llm.build({"from": source, "task": task, "count": count})).rows(np.arange(count))
    return [Request(row["request"], row["seed"], LIMIT) for row in rows.to_pylist()]


def with_synth(pretrained):
    model = LocalModel(pretrained, "cpu", TEMPERATURE)
    return lambda requests: sum(answer.answer_tokens for answer in model(requests))


def with_pipeline(pretrained, dtype):
    pipeline = transformers.pipeline("text-generation", str(pretrained.folder), dtype=dtype, device="cpu")
    tokenizer, settings = pipeline.tokenizer, {"do_sample": True, "temperature": TEMPERATURE, "top_k": TOP_K}
    tokenizer.padding_side = "left"

    def sample(requests):
        chats, limit = [request.messages for request in requests], requests[0].max_tokens
        answers = pipeline(chats, batch_size=8, max_new_tokens=limit, return_full_text=False, **settings)
        texts = [answer["generated_text"] for [answer] in answers]
        return sum(min(limit, len(tokenizer.encode(text, add_special_tokens=False)) + 1) for text in texts)

    return sample


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("banking", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--dtypes", nargs="*", default=["bfloat16", "float32"])
    given = parser.parse_args()
    tune_process()
    torch.manual_seed(0)
    real = few_shots(read(given.banking, "train"), tuning=False).reset_index(drop=True)
    sources = {"new": real[:40], "answer": real}
    jobs = {
        task: planned(synth.ingest(rows, text_column="text", label_column="label"), task, given.rows)
        for task, rows in sources.items()
    }
    pretrained = Pretrained.find(given.model)
    for name in ("synth", *given.dtypes):
        sample = with_synth(pretrained) if name == "synth" else with_pipeline(pretrained, name)
        sample(WARM_UP)
        for task, requests in jobs.items():
            start = time.process_time()
            tokens, seconds = sample(requests), time.process_time() - start
            print(
                f"{name}, {task}: {tokens} tokens in {seconds:.1f} s, {tokens / seconds:.0f} a second",
                flush=True,
            )


if __name__ == "__main__":
    main()
