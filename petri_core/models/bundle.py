"""A stored model: safetensors files and one JSON manifest that says how to use them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from petri_core.errors import DamagedBundleError, PetriError
from petri_core.fingerprint import fingerprint, sha256
from petri_core.models.blueprint import Blueprint

FORMAT = 2
MANIFEST = "bundle.json"


@dataclass(frozen=True, kw_only=True)
class Finder:
    version: str
    weights: str | None = None
    """A file of the bundle. The geometric finder has none."""
    size: int | None = None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: Literal["paper", "natural"]
    size: int
    finder: Finder

    @property
    def key(self) -> str:
        return f"{self.name}-{self.size}-{self.finder.version}"


@dataclass(frozen=True, kw_only=True)
class Encoding:
    """Everything that decides a photo's features."""

    recipe: Recipe
    blueprint: Blueprint
    frozen: bool
    """A pretrained backbone as it came. Its views are averaged into one row of features."""
    views: int
    weights: str

    @property
    def key(self) -> str:
        return fingerprint(asdict(self))


@dataclass(frozen=True, kw_only=True)
class Member:
    """One classifier. An ensemble has several."""

    encoding: Encoding
    head: Literal["linear", "network", "svm"]
    head_weights: str
    temperature: float
    """Calibration: scores are divided by it."""
    reference: str
    """The file with the usual features and scores, which tell what is unfamiliar or mixed."""
    sure_lead: float | None = None
    """Where the first view's best score leads by this much, the other views are left out."""


CountingKind = Literal["density", "microbianet"]


@dataclass(frozen=True, kw_only=True)
class Counting:
    kind: CountingKind
    weights: str


@dataclass(frozen=True, kw_only=True)
class Trust:
    """How the model did on plates that it did not fit."""

    evidence: list[list[float]] = field(default_factory=list)
    """For each photo: its confidence, 1 if it was right, and its share of its plate."""
    answers: dict[str, float] = field(default_factory=dict)
    """How many of those plates it gave each class."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    task: str
    finder: Finder
    classes: list[str] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)
    counter: Counting | None = None
    temperature: float = 1.0
    """Calibrates the mean of several members, which is less sure than it should be."""
    proof: dict[str, list[float]]
    """What the model gave for a few photos before it was stored, by their hashes."""
    validation: dict[str, list[float]] = field(default_factory=dict)
    """Its probabilities for the validation photos, from a fit that did not see them."""
    trust: Trust = field(default_factory=Trust)
    training: dict[str, Any] = field(default_factory=dict)
    """How it came about: snapshot, settings, seed, parent, packages, history."""

    @property
    def files(self) -> list[str]:
        weights = [
            name for m in self.members for name in (m.encoding.weights, m.head_weights, m.reference)
        ]
        others = [self.finder.weights, self.counter.weights if self.counter else None]
        return sorted({*weights, *filter(None, others)})

    def to_json(self) -> bytes:
        return json.dumps({"format": FORMAT, **vars(self)}, indent=1, default=vars).encode()

    @classmethod
    def from_json(cls, data: bytes) -> "Manifest":
        stored = json.loads(data)
        if stored.pop("format") > FORMAT:
            raise PetriError("This model was stored by a newer petri. Upgrade petri on this host.")
        finder = Finder(**stored["finder"])
        members = []
        for member in stored["members"]:
            encoding = member["encoding"]
            encoding["recipe"] = Recipe(**encoding["recipe"] | {"finder": finder})
            encoding["blueprint"] = Blueprint(**encoding["blueprint"])
            members.append(Member(**member | {"encoding": Encoding(**encoding)}))
        trust = Trust(**stored["trust"])
        counter = Counting(**stored["counter"]) if stored.get("counter") else None
        parts = {"finder": finder, "members": members, "trust": trust, "counter": counter}
        return cls(**stored | parts)


Files = Callable[[str], bytes]
"""Gives a weights file by its name."""


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    read: Files


def file_name(role: str, data: bytes) -> str:
    """The name holds the hash, so damage shows and equal weights share their cached features."""
    return f"{role}-{sha256(data)[:32]}.safetensors"


def verified(name: str, data: bytes) -> bytes:
    if file_name(name.partition("-")[0], data) != name:
        raise DamagedBundleError(f"{name} is not as it was written")
    return data


def with_files(new: Mapping[str, bytes], others: Files) -> Files:
    return lambda name: new[name] if name in new else others(name)
