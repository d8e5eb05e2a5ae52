"""One epoch of random crops at 224 pixels: python large_photos.py PHOTOS synth|torchvision"""

import os
import sys

if __name__ == "__main__":
    photos, library = sys.argv[1:]
    if library == "synth":
        import synth

        batches = synth.loader(photos, 64, transform={"name": "crop", "size": 224}, device="cpu")
    else:
        from torch.utils.data import DataLoader
        from torchvision.datasets import ImageFolder
        from torchvision.transforms import v2

        folder = ImageFolder(photos, v2.Compose([v2.RandomResizedCrop(224), v2.PILToTensor()]))
        batches = DataLoader(folder, 64, shuffle=True, num_workers=len(os.sched_getaffinity(0)))
    print(sum(1 for _ in batches))
