"""What `synth dedup` finds, at its defaults, among photos with planted copies.

    python benchmarks/dedup_copies.py FLOWERS WORK [--copies 300] [--seed 0]

Each copy is of another photo. It is resized (to 30-90%), recompressed (JPEG quality 30-80), cropped (2-15% of
the width and of the height, at a random place), or all three. Photos that are byte for byte the same to begin
with count as one photo.
"""

import argparse
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

import synth

EDITS = ("resized", "recompressed", "cropped", "all three")


def edited(photo, edit, random):
    """The copy, and the JPEG quality to save it at."""
    if edit in ("cropped", "all three"):
        cut = random.uniform(0.02, 0.15, 2) * photo.size
        start = random.uniform(0, cut)
        photo = photo.crop([round(side) for side in (*start, *(photo.size + start - cut))])
    if edit in ("resized", "all three"):
        scale = random.uniform(0.3, 0.9)
        photo = photo.resize([round(side * scale) for side in photo.size], Image.Resampling.BICUBIC)
    return photo, int(random.integers(30, 81)) if edit in ("recompressed", "all three") else 90


def plant(photos, folder, count, seed):
    """Copy the photos, add the copies, and give each copy's original and edit."""
    random, files, planted = np.random.default_rng(seed), sorted(photos.glob("*/*.jpg")), {}
    for file in files:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.relative_to(photos))
    for number, which in enumerate(random.permutation(len(files))[:count]):
        file, edit = files[which], EDITS[number % len(EDITS)]
        copy, quality = edited(Image.open(file).convert("RGB"), edit, random)
        name = f"{file.parent.name}/{random.integers(10**10)}_{number}.jpg"
        copy.save(folder / name, quality=quality)
        planted[name] = file.relative_to(photos).as_posix(), edit
    return len(files), planted


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--copies", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    folder = args.work / f"planted-{args.copies}-{args.seed}"
    total, planted = plant(args.photos, folder / "photos", args.copies, args.seed)
    for method in ("auto", "hash"):
        result = synth.dedup(folder / "photos", out=folder / method, method=method)
        files = dict(zip(*result.all_rows.select(["id", "file"]).to_pydict().values(), strict=True))
        hashes = dict(zip(*result.all_rows.select(["file", "sha256"]).to_pydict().values(), strict=True))
        dropped = {row["file"]: files[row["duplicate_of"]] for row in result.rejected.to_pylist()}
        photo = {name: hashes[planted.get(name, [name])[0]] for name in files.values()}
        wrong = [(name, match) for name, match in dropped.items() if photo[name] != photo[match]]
        swapped = {match for name, match in dropped.items() if name not in planted and match in planted}
        right = (dropped.keys() | swapped) - {name for pair in wrong for name in pair if name in dropped}
        found = Counter(edit for name, (_, edit) in planted.items() if name in right)
        made = Counter(edit for _, edit in planted.values())
        print(f"{method}: found {found.total()} of {len(planted)} ({found.total() / len(planted):.1%})")
        print("  " + ", ".join(f"{edit} {found[edit]}/{made[edit]}" for edit in EDITS))
        print(f"  the copy was kept in place of its original: {len(swapped)}")
        print(f"  distinct photos dropped: {len(wrong)} of {total} ({len(wrong) / total:.1%})", *wrong)


if __name__ == "__main__":
    main()
