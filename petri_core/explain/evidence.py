"""Whether a classifier looks at the growth, or at the rim, where labs write the answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from petri_core.errors import PetriError
from petri_core.explain.glow import glowing
from petri_core.explain.methods import DEFAULT_MAP
from petri_core.explain.zones import AGAR, heat_shares, zones_of
from petri_core.intake.snapshot import Example
from petri_core.lab import Lab
from petri_core.models.bundle import Recipe
from petri_core.promotion.store import load_bundle
from petri_core.review.joining import SIZE
from petri_core.scoring.features import StoredPhotos
from petri_core.scoring.reasons import NO_DISH
from petri_core.storage.tables import Model
from petri_core.text import counted
from petri_core.turns import in_turns

PROBE_PLATES = 16
NETWORK_PLATES = 12  # each costs a backward pass too
# An ensemble's members share the plates, but each gets at least so many.
FEWEST_A_MEMBER = 4
PICTURES = 4


@dataclass(frozen=True)
class Sighting:
    example: Example
    picture: NDArray[np.uint8]
    """RGB, as the model sees it, under the heat of the model's own answer."""
    off_agar: float
    """The share of that heat which is on the rim or outside the dish."""


@dataclass(frozen=True)
class Evidence:
    agar: float
    """The mean share of a plate's heat. With `rim` and `outside` it makes 1."""
    rim: float
    outside: float
    misplaced: bool
    """It lies mostly on the rim or outside the dish."""
    plates: int
    examples: list[Sighting]
    """A few, from the most heat off the agar to the least."""

    @property
    def sentence(self) -> str:
        shares = (
            f"On {counted(self.plates, 'plate')}, {self.agar:.0%} of the model's evidence lies on "
            f"the agar, {self.rim:.0%} on the rim and {self.outside:.0%} outside the dish."
        )
        warning = (
            " It may be reading writing, labels or the dish itself, and would then fail on plates "
            "that are marked otherwise. Photograph plates without their class written on them."
        )
        return shares + warning * self.misplaced


def where_evidence_lies(lab: Lab, model: Model, examples: Sequence[Example]) -> Evidence:
    """On a seeded sample of `examples`. A `PetriError` says why a model has none to show."""
    from petri_core.explain.members import MemberMaps

    bundle = load_bundle(lab, model)
    members = bundle.manifest.members
    if not members:
        raise PetriError(f"{model.version} is not a classifier, so it has no evidence for a class.")
    photos = StoredPhotos(lab, bundle.read)
    cut_outs = photos.prepared(Recipe(name="natural", size=SIZE, finder=bundle.manifest.finder))
    plates = PROBE_PLATES if all(m.encoding.frozen for m in members) else NETWORK_PLATES
    wanted = max(plates, FEWEST_A_MEMBER * len(members))
    sample = _sample(examples, lab.settings.seed)[: 2 * wanted]
    flaws = cut_outs.fill([example.sha256 for example in sample])
    sample = [e for e in sample if NO_DISH not in flaws.get(e.sha256, [NO_DISH])][:wanted]
    sightings, heats = [], []
    for member, rows in zip(members, np.array_split(range(len(sample)), len(members)), strict=True):
        maps, hashes = MemberMaps(bundle, member), [sample[row].sha256 for row in rows]
        images = photos.prepared(member.encoding.recipe).images(hashes)
        for row, image, cut_out in zip(rows, images, cut_outs.images(hashes), strict=True):
            heat = maps.maps(image, None, [DEFAULT_MAP], views=1)[DEFAULT_MAP]
            if heat.any():
                heats.append(heat_shares(heat, zones_of(cut_out)))
                off_agar = float(1 - heats[-1][AGAR])
                sightings.append(Sighting(sample[row], glowing(image, heat), off_agar))
    if not sightings:
        raise PetriError("No dish was found in these photos, so the rim cannot be told from agar.")
    sightings.sort(key=lambda sighting: -sighting.off_agar)
    shown = np.unique(np.linspace(0, len(sightings) - 1, PICTURES).round().astype(int))
    agar, rim, outside = np.mean(heats, axis=0).tolist()
    misplaced = rim + outside > 0.5
    return Evidence(agar, rim, outside, misplaced, len(sightings), [sightings[n] for n in shown])


def _sample(examples: Sequence[Example], seed: int) -> list[Example]:
    """One photo a plate, with the classes taking turns."""
    order = np.random.default_rng(seed).permutation(len(examples))
    by_plate = {examples[row].plate: examples[row] for row in order}
    return in_turns(by_plate.values(), lambda example: example.label)
