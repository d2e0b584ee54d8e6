"""The Proteus swarms as a lab would have them: two dates labelled, and the last to be scored."""

import shutil


def proteus_folders(real_plates, scratch):
    labelled, unlabelled = scratch / "labelled", scratch / "unlabelled"
    for file in (real_plates / "proteus-swarm-strains").glob("*/*.jpg"):
        folder = unlabelled if "20221016" in file.name else labelled / file.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.name)
    return labelled, unlabelled


def share_right(bench):
    rows = bench.sql("SELECT object_key, label FROM current_predictions")
    assert len(rows) == 24
    return sum(key.startswith(f"unlabelled/{label}_") for key, label in rows) / len(rows)
