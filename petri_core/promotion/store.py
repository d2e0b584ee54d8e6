"""Puts bundles in the bucket and gets them back."""

from sqlalchemy import update

from petri_core.counting import starter
from petri_core.errors import DamagedBundleError
from petri_core.fingerprint import sha256
from petri_core.lab import Lab
from petri_core.models.bundle import MANIFEST, Bundle, Counting, Finder, Manifest, verified
from petri_core.storage.bucket import MissingObjectError
from petri_core.storage.tables import Model
from petri_core.tasks import BUILT_IN


def store_bundle(lab: Lab, folder: str, bundle: Bundle) -> str:
    """Returns the manifest's hash. Whatever a killed try left in the folder goes."""
    manifest = bundle.manifest.to_json()
    for entry in list(lab.bucket.entries(folder)):
        lab.bucket.delete(entry.key)
    for name in bundle.manifest.files:
        lab.bucket.write(f"{folder}/{name}", bundle.read(name))
    lab.bucket.write(f"{folder}/{MANIFEST}", manifest)
    return sha256(manifest)


def load_bundle(lab: Lab, model: Model) -> Bundle:
    """Weights are fetched when they are first needed. Damage is noted, so a night mends it."""

    def read(name: str) -> bytes:
        try:
            data = lab.bucket.read(f"{model.folder}/{name}")
            if name != MANIFEST:
                return verified(name, data)
            if sha256(data) != model.manifest_sha256:
                raise DamagedBundleError(f"{name} is not as it was written")
            return data
        except (MissingObjectError, DamagedBundleError) as error:
            mark_damaged(lab, model.version)
            raise DamagedBundleError(
                f"The stored model {model.version} is damaged: {str(error).rstrip('.')}. "
                "A retrain replaces a champion; `petri restore --files-only` mends any model."
            ) from None

    if model.folder is None:
        return _built_in(model)
    return Bundle(Manifest.from_json(read(MANIFEST)), read)


def _built_in(model: Model) -> Bundle:
    """It ships with petri, and needs no bucket."""
    counter = Counting(kind="density", weights=model.version) if model.task == "count" else None
    finder = Finder(version=BUILT_IN["dish"] if counter else model.version)
    manifest = Manifest(task=model.task, finder=finder, counter=counter, proof={})
    return Bundle(manifest, lambda _: starter.weights())


def load_whole_bundle(lab: Lab, model: Model) -> Bundle:
    """Reads and checks every file now."""
    bundle = load_bundle(lab, model)
    files = {name: bundle.read(name) for name in bundle.manifest.files}
    return Bundle(bundle.manifest, files.__getitem__)


def all_evidence(model: Model, bundle: Bundle) -> list[list[float]]:
    """How it did on plates that it did not fit: in training, and on those labelled since."""
    return [*bundle.manifest.trust.evidence, *model.evidence]


def is_whole(lab: Lab, model: Model) -> bool:
    """Reads every file, and clears the mark of a model whose files have been put back."""
    try:
        load_whole_bundle(lab, model)
    except DamagedBundleError:
        return False
    if model.damaged:
        mark_damaged(lab, model.version, damaged=False)
    return True


def mark_damaged(lab: Lab, version: str, damaged: bool = True) -> None:
    with lab.db.writing() as session:
        session.execute(update(Model).where(Model.version == version).values(damaged=damaged))
