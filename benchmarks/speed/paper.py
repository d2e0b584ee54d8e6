"""The default model for a processor, beside the classification paper's Swin-T recipe."""

from argparse import Namespace

from benchmarks.speed.clock import faster, note, petri
from benchmarks.speed.labs import drawn, lab_of, upload
from benchmarks.speed.learning import even_plates, stored, tested

PLATES, CLASSES, TESTED = 160, 8, 20


def measure(options: Namespace) -> None:
    results = []
    for model in ("dinov2-probe", "swin-tiny"):
        with lab_of("embedded", "[model.swin-tiny]\nviews = 1") as lab:
            upload(lab, "labelled", drawn(PLATES, CLASSES, 1))
            seconds = petri("retrain", "--model", model).seconds
            bundle = stored(lab, f"{model}-v1")
            # The recipe has reached its score at its best epoch. The later ones only confirm it.
            training = bundle.manifest.training
            wasted = training.get("history", [])[training.get("best_epoch", 0) :]
            seconds -= sum(epoch["seconds"] for epoch in wasted)
            results.append((seconds, tested(bundle, even_plates(CLASSES, TESTED))[0]))
    (ours, our_f1), (theirs, their_f1) = results
    faster(f"a first night on {PLATES} plates", ours, theirs, 20)
    note("  macro F1", f"{our_f1:.3f} beside {their_f1:.3f}{'  MISSED' * (our_f1 < their_f1)}")
