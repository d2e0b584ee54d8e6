"""A run with nothing to do at 47,000 photos, beside listing the bucket."""

import os
from argparse import Namespace
from functools import partial
from unittest.mock import patch

from minio import Minio
from sqlalchemy import text

from benchmarks.speed.clock import note, petri, timed, within
from benchmarks.speed.labs import drawn, lab_of, upload, upload_copies
from petri_core.intake.catalogue import take_in
from petri_core.intake.keys import AREAS
from petri_core.lab import Lab
from petri_flows.flows import retrain, score
from petri_flows.steps import run_here

PHOTOS = 47_000
# Scoring them would take an hour, so each gets a row as if it had been scored long ago.
AS_IF_SCORED = (
    """INSERT INTO predictions (id, upload_id, event, status, label, confidence, probabilities,
        novelty, version, scored_at)
    SELECT id, id, 'rescored', 'scored', 'a', 1, '{}', 0, 'dinov2-probe-v1', first_seen_at
    FROM uploads WHERE area = 'unlabelled'""",
    "UPDATE uploads SET prediction_id = id WHERE area = 'unlabelled'",
    """INSERT INTO facts (name, value, noted_at)
    VALUES ('results', '{"up_to": 1000000}', CURRENT_TIMESTAMP)""",
)


def list_plainly(lab: Lab) -> list[object]:
    """Names, sizes and stamps, with nothing of petri's."""
    settings = lab.settings
    if not settings.s3_endpoint:
        walked = (step for area in AREAS for step in os.walk(f"{lab.bucket.address}/{area}"))
        return [os.stat(f"{folder}/{name}") for folder, _, names in walked for name in names]  # noqa: PTH116
    keys = {
        "access_key": settings.s3_access_key,
        "secret_key": settings.s3_secret_key.get_secret_value(),
    }
    client = Minio(settings.s3_endpoint.removeprefix("http://"), secure=False, **keys)
    return [
        found
        for area in AREAS
        for found in client.list_objects(settings.s3_bucket, f"{area}/", True)
    ]


def measure(options: Namespace) -> None:
    tiny = [path.read_bytes() for path in drawn(4, 4, 1, (64, 48)).values()]
    for set_up in options.set_up:
        with lab_of(set_up) as lab:
            upload(lab, "labelled", drawn(60, 4, 1))
            petri("retrain")
            upload_copies(lab, "unlabelled", tiny, PHOTOS)
            note(
                f"taking in {PHOTOS:,} tiny photos, {set_up}",
                f"{timed(partial(take_in, lab)):.0f} s",
            )
            with lab.db.writing() as session:
                for statement in AS_IF_SCORED:
                    session.connection().exec_driver_sql(statement)
                session.execute(text("ANALYZE"))
            listing = timed(partial(list_plainly, lab), 3)
            kind = type(lab.bucket)
            with patch.object(kind, "read", autospec=True, side_effect=kind.read) as read:
                for flow in (score, retrain):
                    within(f"{flow.name}, {set_up}", timed(partial(run_here, flow), 3), listing, 2)
            photos = [call.args[1] for call in read.call_args_list if "jpg" in call.args[1]]
            note("photos read", str(len(photos)))
            for command in ("score", "retrain"):
                note(f"petri {command}, with its start", f"{petri(command).seconds:.2f} s")
            upload(lab, "unlabelled", drawn(1, 1, 9))
            note("taking in one new photo", f"{timed(partial(take_in, lab)):.2f} s")
            upload(lab, "labelled", drawn(1, 1, 8))
            note("taking in one new labelled photo", f"{timed(partial(take_in, lab)):.2f} s")
