"""The two loops that the trainer is measured against, with torchvision's transforms.

Their images are already decoded and in memory, so neither is charged for reading files.
"""

import itertools
import time
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler
from torchvision import transforms

from petri_core.training.losses import focal_loss


@dataclass(frozen=True, kw_only=True)
class Practice:
    workers: int
    bfloat16: bool
    channels_last: bool
    warm_up_steps: int
    timed_steps: int


LISTING_3 = Practice(
    workers=0, bfloat16=False, channels_last=False, warm_up_steps=3, timed_steps=12
)
# The warm-up outlasts the 28 batches that the workers prepare ahead.
USUAL = Practice(workers=14, bfloat16=True, channels_last=True, warm_up_steps=30, timed_steps=150)


class Photos(Dataset):
    def __init__(self, examples, column, size):
        self.examples = examples
        self.transform = transforms.Compose(
            [
                transforms.RandomHorizontalFlip(column.flip),
                transforms.RandomVerticalFlip(column.flip),
                transforms.RandomRotation(column.rotation),
                transforms.RandomResizedCrop(size, column.crop_scale, column.crop_ratio),
                transforms.ColorJitter(
                    column.brightness, column.contrast, column.saturation, column.hue
                ),
                transforms.RandomGrayscale(column.greyscale),
                transforms.RandomAutocontrast(column.autocontrast),
                transforms.RandomAdjustSharpness(2, column.sharpen),
                transforms.ToTensor(),
                transforms.RandomErasing(column.erase, column.erase_scale),
            ]
        )

    def __len__(self):
        return len(self.examples)

    def __getitem__(self, index):
        photo = Image.fromarray(self.examples.images[index])
        return self.transform(photo), self.examples.labels[index]


def mixed(images, plan, rng):
    """The batch after CutMix, MixUp or neither, each image's partner, and its own share."""
    partner = torch.randperm(len(images), device=images.device)
    method, size = rng.random(), images.shape[-1]
    if method < plan.cutmix:
        half = int(size * np.sqrt(1 - rng.beta(1, 1)) / 2)
        rows, columns = (
            slice(max(0, middle - half), min(size, middle + half))
            for middle in rng.integers(size, size=2).tolist()
        )
        patch = images[partner, :, rows, columns]
        images[:, :, rows, columns] = patch
        return images, partner, 1 - patch.shape[2] * patch.shape[3] / size**2
    if method < plan.cutmix + plan.mixup:
        share = float(rng.beta(0.2, 0.2))
        return share * images + (1 - share) * images[partner], partner, share
    return images, partner, 1.0


def measure(practice, network, plan, size, examples, device):
    """Images a second once warm, and the seconds that warming up took."""
    started = time.perf_counter()
    layout = torch.channels_last if practice.channels_last else torch.contiguous_format
    network.to(device, memory_format=layout).train()
    groups = [{"params": group.parameters, "lr": group.rate} for group in network.rate_groups]
    optimiser = torch.optim.AdamW(groups, weight_decay=plan.weight_decay)
    draws = (practice.warm_up_steps + practice.timed_steps) * plan.batch_size
    rarity = 1 / np.bincount(examples.labels)[examples.labels]
    loader = DataLoader(
        Photos(examples, plan.augmentation, size),
        plan.batch_size,
        sampler=WeightedRandomSampler(rarity.tolist(), draws),
        num_workers=practice.workers,
        pin_memory=practice.workers > 0,
    )
    rng = np.random.default_rng(plan.seed)

    def run(batches):
        for images, labels in batches:
            images = images.to(device, non_blocking=True).contiguous(memory_format=layout)
            labels = labels.to(device, non_blocking=True)
            images, partner, share = mixed(images, plan, rng)
            with torch.autocast(device.type, torch.bfloat16, enabled=practice.bfloat16):
                logits = network(images)
            own, other = (
                focal_loss(logits, truth, plan.focal_gamma, plan.label_smoothing).mean()
                for truth in (labels, labels[partner])
            )
            optimiser.zero_grad()
            (share * own + (1 - share) * other).backward()
            optimiser.step()
        own.item()  # waits for the device
        return time.perf_counter()

    torch.backends.cudnn.benchmark = practice.channels_last
    batches = iter(loader)
    warm = run(itertools.islice(batches, practice.warm_up_steps))
    ended = run(itertools.islice(batches, practice.timed_steps))
    torch.backends.cudnn.benchmark = False
    return practice.timed_steps * plan.batch_size / (ended - warm), warm - started
