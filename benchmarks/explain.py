"""Whether heat maps point at what decides a class, and what explaining costs.

    python -m benchmarks.explain patch [--model NAME]... [--count 45]
    python -m benchmarks.explain rim [--plates FOLDER] [--model NAME]...
    python -m benchmarks.explain similar [--count 50000]

`patch` trains on drawn plates whose class is one known patch, and counts the new plates on which a
map peaks there, with trained and with random weights. `rim` says where the evidence lies, on drawn
plates and on the real sets. `similar` times the search among that many cached photos.
"""

import argparse
import io
import os
import resource
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sqlalchemy import insert

from benchmarks.scratch import save, scratch_lab
from petri_core.candidates.candidate import train_candidate
from petri_core.candidates.lineup import waves
from petri_core.candidates.orders import Candidate, order_wave
from petri_core.explain.evidence import where_evidence_lies
from petri_core.explain.members import MemberMaps
from petri_core.explain.methods import DEFAULT_MAP, METHODS, SIMILAR, MapName
from petri_core.explain.similar import similar_plates
from petri_core.explain.subjects import Subject
from petri_core.intake.catalogue import take_in
from petri_core.intake.snapshot import Snapshot, freeze
from petri_core.lab import Lab, open_lab
from petri_core.models.architectures import build_network
from petri_core.models.bundle import Bundle, with_files
from petri_core.models.frozen import frozen_encoder
from petri_core.models.weights import to_bytes
from petri_core.prepare.photo import Preparer
from petri_core.promotion.evaluation import evaluate
from petri_core.promotion.store import load_bundle
from petri_core.scoring.classifier import Extractor
from petri_core.settings import home
from petri_core.storage.tables import Feature, Model, Photo, now
from petri_core.synthetic.plates import DrawnPlate, draw_plate
from petri_core.synthetic.telltales import PatchedPlate, draw_inscribed, draw_patched

TRAINING_PLATES = 120
FIRST_NEW_SEED = 5000
REAL_SETS = ("proteus-swarm-strains", "soil-dilution-plates", "ucerd-species")
# The default probe as it is, and networks small enough to train on a processor in a minute.
SETTINGS = """
join_same_dishes = false
training = {batch_size = 16, epochs = 3}

[model]
resnet18 = {backbone = "resnet18.a1_in1k", size = 160, epochs = 8, rate_scale = 10}
dinov2-finetuned = {size = 126}
swin-tiny = {size = 160, rate_scale = 2, recipe = "natural"}

[model.convnext-small]
backbone = "convnext_tiny.in12k_ft_in1k"
size = 160
rate_scale = 2
recipe = "natural"
"""
MODELS = ["dinov2-probe", "dinov2-finetuned", "resnet18", "swin-tiny", "convnext-small-svm"]


@dataclass(frozen=True)
class Case:
    image: np.ndarray
    on_patch: np.ndarray


def patch_cases(bundle: Bundle, count: int) -> list[Case]:
    """Plates that no model has seen, through the one preparing path. For the natural recipe."""
    preparer, cases = Preparer(bundle.manifest.finder, bundle.read), []
    for number in range(count):
        plate, data = draw_patched(FIRST_NEW_SEED + number, number % 3), io.BytesIO()
        Image.fromarray(plate.rgb).save(data, "JPEG", quality=90)
        photo = preparer.prepare(data.getvalue(), bundle.manifest.members[0].encoding.recipe)
        size = photo.width, photo.height
        x0, y0, x1, y1 = photo.dish.box(*size) if photo.dish else (0, 0, *size)
        along = (np.arange(len(photo.image)) + 0.5) / len(photo.image)
        x, y, radius = plate.patch
        away = np.hypot(x0 + along * (x1 - x0) - x, y0 + along[:, None] * (y1 - y0) - y)
        cases.append(Case(photo.image, away <= radius))
    return cases


def hits(
    maps: MemberMaps, cases: Sequence[Case], names: Sequence[MapName] = (DEFAULT_MAP,), **how: int
) -> list[float]:
    """For each map, the share of plates on which its hottest pixel is on the patch."""
    found = [
        [
            case.on_patch.flat[heat.argmax()]
            for heat in maps.maps(case.image, None, names, **how).values()
        ]
        for case in cases
    ]
    return np.mean(found, axis=0).tolist()


def randomised(bundle: Bundle) -> MemberMaps:
    """The same architecture, with the weights that it has before any training."""
    torch.manual_seed(0)
    (member,) = bundle.manifest.members
    blueprint, classes = member.encoding.blueprint, len(bundle.manifest.classes)
    if member.encoding.frozen:
        encoder = frozen_encoder(blueprint, None)
        width = encoder(torch.zeros(1, 3, blueprint.size, blueprint.size)).shape[1]
        head = {"weight": torch.randn(width, classes) / width, "bias": torch.zeros(classes)}
    else:
        network = build_network(blueprint, classes, None)
        encoder, head = network.encoder, network.head.state_dict()
        member = replace(member, head="network")
    files = {member.encoding.weights: encoder.state_dict(), member.head_weights: head}
    read = with_files({name: to_bytes(tensors) for name, tensors in files.items()}, bundle.read)
    return MemberMaps(Bundle(bundle.manifest, read), member)


def trained(lab: Lab, names: list[str]) -> Iterator[tuple[Model, Snapshot]]:
    take_in(lab)
    snapshot, candidates = freeze(lab, "classify"), []
    for wave in waves(lab.settings, "classify", names):
        orders, _ = order_wave(lab, snapshot, wave, names, candidates, from_scratch=True)
        for order in orders:
            candidates.append(Candidate(order.model, model := train_candidate(lab, order)))
            yield model, snapshot


def in_a_lab(
    source: Callable[[int, int], DrawnPlate | PatchedPlate] | Path, names: list[str]
) -> Iterator[tuple[Lab, Model, Snapshot]]:
    """Each model, trained on drawn plates of three classes or on a real set."""
    with scratch_lab() as (_, bucket):
        (home() / "petri.toml").write_text(SETTINGS)
        if isinstance(source, Path):
            shutil.copytree(source, bucket / "labelled/set", copy_function=shutil.copyfile)
        else:
            for seed in range(TRAINING_PLATES):
                plate = source(seed, seed % 3)
                save(plate.rgb, bucket / "labelled" / plate.label / f"{seed}.jpg")
        lab = open_lab()
        yield from ((lab, *result) for result in trained(lab, names))


def patch(options: argparse.Namespace) -> None:
    def shown(shares: Sequence[float]) -> str:
        return " ".join(f"{share:4.0%}" for share in shares)

    print(f"Peaks on the patch. The six maps, on one view, are {', '.join(METHODS)}.")
    for lab, model, snapshot in in_a_lab(draw_patched, options.model or MODELS):
        bundle = load_bundle(lab, model)
        cases = patch_cases(bundle, options.count or 45)
        maps = MemberMaps(bundle, bundle.manifest.members[0])
        stages = [hits(maps, cases, stage=n + 1, views=1)[0] for n in range(len(maps.stages))]
        print(
            f"{model.name:20} macro F1 {evaluate(lab, model, snapshot).value:.2f}",
            f"default {shown(hits(maps, cases))}",
            f"random {shown(hits(randomised(bundle), cases))}",
            f"six {shown(hits(maps, cases, list(METHODS), views=1))}",
            f"stages {shown(stages)}",
            sep=" | ",
            flush=True,
        )


def rim(options: argparse.Namespace) -> None:
    sources = {
        "drawn, class on the rim": draw_inscribed,
        "drawn, class in the growth": lambda seed, kind: draw_plate(seed, (6, 8, 12)[kind]),
    } | {name: options.plates / name for name in REAL_SETS if options.plates}
    for name, source in sources.items():
        for lab, model, snapshot in in_a_lab(source, options.model or MODELS[:1]):
            started = time.process_time()
            found = where_evidence_lies(lab, model, snapshot.examples)
            print(
                f"{name:28} {model.name:18} agar {found.agar:.0%}, rim {found.rim:.0%}, outside "
                f"{found.outside:.0%}, {'flagged' if found.misplaced else 'not flagged'}; "
                f"{found.plates} plates in {time.process_time() - started:.1f} CPU s",
                flush=True,
            )


def similar(options: argparse.Namespace) -> None:
    """The default probe's rows, filled with noise: the search reads all, whatever they hold."""
    for lab, model, _ in in_a_lab(draw_plate, MODELS[:1]):
        bundle = load_bundle(lab, model)
        encoding = bundle.manifest.members[0].encoding
        own = Extractor(encoding, bundle.read)(patch_cases(bundle, 1)[0].image[None])
        values = np.random.default_rng(0).normal(size=own.size).astype(own.dtype).tobytes()
        hashes = [f"{number:064x}" for number in range(options.count or 50_000)]
        photo = {"width": 1, "height": 1, "first_seen_at": now(), "copied": True, "label": "noise"}
        with lab.db.writing() as session:
            session.execute(insert(Photo), [photo | {"sha256": h, "plate": h} for h in hashes])
            row = {"encoder": encoding.key, "values": values}
            session.execute(insert(Feature), [row | {"sha256": h} for h in hashes])
        started, before = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        subject = Subject("new", b"")
        found = similar_plates(lab, model.version, bundle, subject, {encoding: own}, {}, SIMILAR)
        grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
        seconds = time.process_time() - started
        print(f"{found.compared:,} photos in {seconds:.1f} CPU s; peak memory grew {grown:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    measures = {"patch": patch, "rim": rim, "similar": similar}
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--plates", type=Path, default=os.environ.get("PETRI_REAL_PLATES"))
    parser.add_argument("--model", action="append", default=[])
    parser.add_argument("--count", type=int)
    options = parser.parse_args()
    measures[options.measure](options)


if __name__ == "__main__":
    main()
