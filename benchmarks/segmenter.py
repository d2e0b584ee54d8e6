"""Train the dish segmenter from its YAML on drawn plates, and compare it with the geometric finder.

python -m benchmarks.segmenter [--save WEIGHTS] [--photos FOLDER --sheet PNG]
"""

import argparse
import logging
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps
from safetensors.torch import load_file, save_file

from petri_core.prepare import geometric
from petri_core.prepare.dish import Dish, mask_iou
from petri_core.prepare.segmenter import Segmenter, train_segmenter
from petri_core.prepare.segmenter_outline import Photo
from petri_core.prepare.segmenter_training import Example
from petri_core.synthetic.outlined import draw_outlined
from petri_core.synthetic.plates import CLASS_NAMES, draw_plates

Finder = Callable[[Photo], Dish | None]

TILE, COLUMNS = 240, 8
COLOURS = {"segmenter": "lime", "geometric": "magenta"}


def main() -> None:
    options = parse_options()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if options.load:
        tensors = load_file(options.load)
    else:
        started = time.perf_counter()
        tensors = train_segmenter(
            draw_outlined(options.plates, seed=options.seed),
            draw_outlined(40, seed=options.seed + 1),
            epochs=options.epochs,
            size=options.size,
            seed=options.seed,
            start="yaml",
            weights_folder=None,
        )
        device = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU"
        print(
            f"{options.plates} plates, {options.epochs} epochs at {options.size} px: "
            f"{time.perf_counter() - started:.0f} s on {device}"
        )
    if options.save:
        save_file(tensors, options.save)

    finders: dict[str, Finder] = {
        "segmenter": Segmenter(tensors, options.size).find_dish,
        "geometric": geometric.find_dish,
    }
    print(f"{'unseen':10}{'finder':12}{'mean IoU':>10}{'lowest':>8}{'under 0.9':>11}{'ms':>6}")
    for name, finder in finders.items():
        report("plates", name, finder, class_plates(options.unseen, options.seed + 2))
    for name, finder in finders.items():
        report("varied", name, finder, draw_outlined(options.unseen, options.seed + 3))
    if options.photos:
        contact_sheet(options.photos, finders).save(options.sheet)
        print(f"{options.sheet}: the segmenter in green, the geometric finder in magenta")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plates", type=int, default=2000, help="drawn plates to train on")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--size", type=int, default=320, help="the network's input, in pixels")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--unseen", type=int, default=300, help="drawn plates in each test set")
    parser.add_argument("--save", type=Path, help="write the weights here, as safetensors")
    parser.add_argument("--load", type=Path, help="measure these weights instead of training")
    parser.add_argument("--photos", type=Path, help="a folder of photos for a contact sheet")
    parser.add_argument("--sheet", type=Path, default=Path("segmenter.png"))
    options = parser.parse_args()
    if options.unseen < 3 * len(CLASS_NAMES):
        parser.error(f"--unseen must be at least {3 * len(CLASS_NAMES)}, for three of each class")
    if options.photos and not photos_in(options.photos):
        parser.error(f"{options.photos} holds no JPEG or PNG photos")
    return options


def class_plates(total: int, seed: int) -> Iterable[Example]:
    for plate in draw_plates(total, len(CLASS_NAMES), seed):
        yield plate.rgb, plate.dish


def report(title: str, name: str, finder: Finder, examples: Iterable[Example]) -> None:
    scores, seconds = [], []
    for rgb, dish in examples:
        started = time.perf_counter()
        found = finder(rgb)
        seconds.append(time.perf_counter() - started)
        scores.append(mask_iou(found, dish))
    poor = f"{sum(score < 0.9 for score in scores)}/{len(scores)}"
    milliseconds = 1000 * np.median(seconds)
    print(
        f"{title:10}{name:12}{np.mean(scores):10.4f}{min(scores):8.3f}{poor:>11}{milliseconds:6.0f}"
    )


def photos_in(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("*") if p.suffix.lower() in {".jpg", ".jpeg", ".png"})


def contact_sheet(folder: Path, finders: dict[str, Finder]) -> Image.Image:
    paths = photos_in(folder)
    sheet = Image.new("RGB", (COLUMNS * TILE, -(-len(paths) // COLUMNS) * TILE), "grey")
    for index, path in enumerate(paths):
        with Image.open(path) as opened:
            photo = ImageOps.exif_transpose(opened).convert("RGB")
        tile = ImageOps.contain(photo, (TILE - 4, TILE - 4))
        pen = ImageDraw.Draw(tile)
        for name, finder in reversed(finders.items()):
            if dish := finder(np.asarray(photo)):
                pen.polygon((dish.outline * tile.size).ravel().tolist(), outline=COLOURS[name])
        pen.text((2, 2), path.name, fill="white", stroke_width=1, stroke_fill="black")
        sheet.paste(tile, (index % COLUMNS * TILE, index // COLUMNS * TILE))
    return sheet


if __name__ == "__main__":
    main()
