"""Times the trainer beside the paper's Listing 3 and beside usual practice, on a card.

    python -m benchmarks.training [MODEL ...]

Run it from the repository's root. It needs torch, torchvision, timm and safetensors, and no
network: weights and images are random, which does not change the work done.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace

import numpy as np
import torch

from benchmarks.training_baselines import LISTING_3, USUAL, measure
from petri_core.models.architectures import build_network
from petri_core.models.choices import CLASSIFIERS, Trained
from petri_core.models.views import VIEWS, encode
from petri_core.training.loop import Examples, train

CLASSES, TRAINING_PHOTOS, VALIDATION_PHOTOS = 16, 3756, 470
MODELS = {name: spec for name, spec in CLASSIFIERS.items() if isinstance(spec, Trained)}


def random_examples(count, size):
    images = np.random.default_rng(count).integers(256, size=(count, size, size, 3), dtype=np.uint8)
    return Examples(images, np.arange(count) % CLASSES, np.ones(count))


def compare(name, epochs, device):
    blueprint, plan = MODELS[name].blueprint, MODELS[name].plan
    size = blueprint.size
    training = random_examples(TRAINING_PHOTOS, size)
    validation = random_examples(VALIDATION_PHOTOS, size)

    rows = {}
    for label, practice in (("Listing 3", LISTING_3), ("usual practice", USUAL)):
        network = build_network(blueprint, CLASSES, None)
        rows[label] = measure(practice, network, plan, size, training, device)
    # A run this short would not choose to compile; the paper's 40 or 60 epochs do.
    for label, compiling, length in (
        ("petri, uncompiled", "never", 1),
        ("petri", "always", epochs),
    ):
        network = build_network(blueprint, CLASSES, None)
        short = replace(plan, epochs=length, patience=length, compile=compiling)
        started = time.perf_counter()
        outcome = train(network, short, size, training, validation)
        running = time.perf_counter() - started - outcome.set_up_seconds
        rows[label] = outcome.images_per_second, outcome.set_up_seconds

    print(f"\n{name} at {size} px, batch {outcome.batch_size}")
    print(f"{'':20}{'images/s':>10}{'× Listing 3':>13}{'× usual':>9}{'set-up, s':>11}")
    for label, (speed, set_up) in rows.items():
        ratios = f"{speed / rows['Listing 3'][0]:13.1f}{speed / rows['usual practice'][0]:9.2f}"
        print(f"{label:20}{speed:10.0f}{ratios}{set_up:11.1f}")
    speeds = ", ".join(f"{epoch.images / epoch.seconds:.0f}" for epoch in outcome.history)
    print(f"petri used {', '.join(outcome.speed_ups)}; by epoch: {speeds} images/s")
    print(f"an epoch with validation and keeping the best weights: {running / epochs:.1f} s")

    started = time.perf_counter()
    encode(network.encoder, validation.images, size, VIEWS, device)
    photos = len(validation) / (time.perf_counter() - started)
    print(f"scoring with {VIEWS} views: {photos:.0f} photos/s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--epochs", type=int, default=3, help="of the compiled run")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(MODELS):
        parser.error(f"no such model: {', '.join(unknown)}. Choose from {', '.join(MODELS)}.")
    if not torch.cuda.is_available():
        parser.exit(1, "This benchmark needs a CUDA card, and torch sees none.\n")
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores, torch {torch.__version__}")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        # An empty cache, so that the set-up time is that of a worker's first night.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = cache
        for name in arguments.models or ["convnext-small"]:
            compare(name, arguments.epochs, torch.device("cuda"))


if __name__ == "__main__":
    main()
