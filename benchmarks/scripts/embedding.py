"""What a user would write to drop photos whose embeddings are close: python embedding.py PHOTOS OUT"""

import sys
from pathlib import Path

import torch
import transformers
from PIL import Image

NAME = "facebook/dinov2-small"
files, out = sorted(Path(sys.argv[1]).rglob("*.jpg")), Path(sys.argv[2])
processor = transformers.AutoImageProcessor.from_pretrained(NAME)
model, vectors = transformers.AutoModel.from_pretrained(NAME), []
with torch.inference_mode():
    for first in range(0, len(files), 32):
        photos = [Image.open(file).convert("RGB") for file in files[first : first + 32]]
        vectors.append(model(**processor(photos, return_tensors="pt")).pooler_output)
units = torch.nn.functional.normalize(torch.cat(vectors))
is_copy = ((units @ units.T).tril(-1) > 0.95).any(1)
out.mkdir()
(out / "kept.txt").write_text(
    "\n".join(str(file) for file, copy in zip(files, is_copy, strict=True) if not copy)
)
