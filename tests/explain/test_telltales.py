"""Drawn plates whose class shows in one known place. benchmarks/explain.py has the long form."""

import pytest

from benchmarks.explain import hits, patch_cases, randomised, trained
from petri_core.errors import PetriError
from petri_core.explain.evidence import where_evidence_lies
from petri_core.explain.members import MemberMaps
from petri_core.promotion.registry import champion_model
from petri_core.promotion.store import load_bundle
from petri_core.synthetic.telltales import draw_inscribed, draw_patched
from tests.support.bench import QUICK_PROBE, encoded


def probe_on(bench, draw, plates, model):
    bench.configure("join_same_dishes = false", model)
    for seed in range(plates):
        plate = draw(seed, seed % 3, 320, 240)
        bench.put(f"labelled/{plate.label}/{seed}.jpg", encoded(plate.rgb, quality=90))
    ((model, snapshot),) = trained(bench.lab, ["dinov2-probe"])
    return model, snapshot


def test_the_map_peaks_on_the_deciding_patch_and_with_random_weights_does_not(embedded):
    model, snapshot = probe_on(embedded, draw_patched, 45, "[model.dinov2-probe]\nsize = 154")
    bundle = load_bundle(embedded.lab, model)
    cases = patch_cases(bundle, 15)
    assert hits(MemberMaps(bundle, bundle.manifest.members[0]), cases)[0] >= 0.8
    assert hits(randomised(bundle), cases)[0] < 0.4

    evidence = where_evidence_lies(embedded.lab, model, snapshot.examples[:8])
    assert not evidence.misplaced
    assert "writing" not in evidence.sentence


def test_a_model_that_reads_the_rim_is_flagged(embedded):
    model, snapshot = probe_on(embedded, draw_inscribed, 60, QUICK_PROBE)
    evidence = where_evidence_lies(embedded.lab, model, snapshot.examples)
    assert evidence.misplaced
    assert evidence.agar + evidence.rim + evidence.outside == pytest.approx(1)
    assert "writing" in evidence.sentence
    assert evidence.plates < len(snapshot.examples)
    assert len(evidence.examples) == 4

    with pytest.raises(PetriError, match="No dish"):
        where_evidence_lies(embedded.lab, model, [])
    with pytest.raises(PetriError, match="not a classifier"):
        where_evidence_lies(embedded.lab, champion_model(embedded.lab, "dish"), snapshot.examples)
