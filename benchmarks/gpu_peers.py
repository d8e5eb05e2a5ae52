"""What a user would write without Synth, for the GPU benchmarks."""

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

SIDE = 224
AUGMENT = [v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip(), v2.RandAugment(), v2.PILToTensor()]


class Photos(Dataset):
    def __init__(self, files, transform):
        self.files, self.transform = files, transform

    def __len__(self):
        return len(self.files)

    def __getitem__(self, i):
        return self.transform(Image.open(self.files[i]).convert("RGB"))


def photo_loader(files, batch, workers, transform=None):
    photos = Photos(files, transform or v2.Compose(AUGMENT))
    return DataLoader(photos, batch, num_workers=workers, pin_memory=True, persistent_workers=workers > 0)


@torch.inference_mode()
def in_float16(network, batches):
    """The network's output for each batch."""
    for images in batches:
        images = images.to("cuda", non_blocking=True).to(torch.float16, memory_format=torch.channels_last)
        yield network(images.sub_(115).div_(58))


def load_in_float16(auto_class, folder):
    return auto_class.from_pretrained(folder, dtype=torch.float16).to(
        "cuda", memory_format=torch.channels_last
    )


def kornia_randaugment(mix, labels):
    from kornia.augmentation.auto import RandAugment

    augment = RandAugment(n=2, m=9).to("cuda").requires_grad_(False)
    return lambda images: mix(augment(images / 255), labels[: len(images)])


def _dali(graph, batch, threads, on_gpu):
    from nvidia.dali import pipeline_def

    pipeline = pipeline_def(enable_conditionals=True)(graph)(
        batch_size=batch, num_threads=threads, device_id=0 if on_gpu else None
    )
    pipeline.build()
    return pipeline.run


def dali_randaugment(images, on_gpu):
    """DALI has no CutMix. It is given the images channels last, as it wants them, and does not copy them."""
    from nvidia.dali import fn
    from nvidia.dali.auto_aug.rand_augment import rand_augment

    pixels = images.permute(0, 2, 3, 1).contiguous()
    pixels, device = (pixels, "gpu") if on_gpu else (pixels.cpu().numpy(), "cpu")

    def graph():
        given = fn.external_source(lambda: pixels, device=device, layout="HWC", no_copy=True)
        return rand_augment(given, n=2, m=9, shape=pixels.shape[1:3])

    return _dali(graph, len(images), 4, on_gpu)


def dali_loader(files, batch, threads, on_gpu):
    from nvidia.dali import fn
    from nvidia.dali.auto_aug.rand_augment import rand_augment

    names = [*map(str, files)]

    def graph():
        jpegs, _ = fn.readers.file(files=names)
        crops = fn.decoders.image_random_crop(jpegs, device="mixed" if on_gpu else "cpu")
        flipped = fn.flip(fn.resize(crops, size=[SIDE, SIDE]), horizontal=fn.random.coin_flip())
        return rand_augment(flipped, n=2, m=9, shape=[SIDE, SIDE])

    return _dali(graph, batch, threads, on_gpu)


def near_pairs(vectors, threshold):
    """Each block of rows against the rows up to it, in float16."""
    rows, found = torch.nn.functional.normalize(torch.from_numpy(vectors).to("cuda")).half(), []
    for start in range(0, len(rows), 2048):
        later, earlier = (rows[start : start + 2048] @ rows[: start + 2048].T >= threshold).nonzero().T
        found.append(torch.stack([later + start, earlier])[:, earlier < later + start].cpu())
    return torch.cat(found, 1)
