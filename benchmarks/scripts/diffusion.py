"""What a user would write to sample a pixel-space model: python diffusion.py MODEL COUNT OUT

The sampler is Synth's default: DPM-Solver++ at 8 steps.
"""

import sys
from pathlib import Path

import diffusers

model, count, out = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
pipeline = diffusers.DDPMPipeline.from_pretrained(model)
pipeline.scheduler = diffusers.DPMSolverMultistepScheduler.from_config(
    pipeline.scheduler.config, use_lu_lambdas=True
)
out.mkdir()
for first in range(0, count, 16):
    for number, image in enumerate(pipeline(min(16, count - first), num_inference_steps=8).images, first):
        image.save(out / f"{number}.png")
