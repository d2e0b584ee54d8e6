"""What other systems ask by SQL, at a million predictions beside ten thousand."""

from argparse import Namespace
from functools import partial

from sqlalchemy import text

from benchmarks.speed.clock import note, petri, timed, within
from benchmarks.speed.labs import lab_of
from petri_core.lab import Lab

SIZES = 10_000, 1_000_000
QUERIES = {
    "a photo's row, by key": "current_predictions WHERE object_key = 'unlabelled/{n}.jpg'",
    "a photo's row, by plate id": "current_predictions WHERE plate_id = 'S-{n}'",
    "a photo's count, by key": "colony_counts WHERE object_key = 'unlabelled/{n}.jpg'",
    "a photo's status, by key": "photo_status WHERE object_key = 'unlabelled/{n}.jpg'",
    "a poll of the log": "prediction_log WHERE id > {last} ORDER BY id LIMIT 1000",
    "a poll of the counts": "colony_counts WHERE id > {last} ORDER BY id LIMIT 1000",
    "service_health": "service_health",
}
ROWS = {
    "photos (sha256, width, height, first_seen_at, copied, excluded, apart, plate)": (
        "'h' || n, 1, 1, CURRENT_TIMESTAMP, FALSE, FALSE, FALSE, 'h' || n"
    ),
    """uploads (id, key, area, kind, size, stamp, sha256, first_seen_at, latest, removed, plate_id,
        prediction_id, rescore, count_id)""": """n, 'unlabelled/' || n || '.jpg', 'unlabelled',
        'photo', 1, '', 'h' || n, CURRENT_TIMESTAMP, TRUE, FALSE, 'S-' || n, n, FALSE, n""",
    """predictions (id, upload_id, event, status, plate_id, label, confidence, probabilities,
        novelty, version, scored_at)""": """n, n, 'scored', 'scored', 'S-' || n, 'a', 0.9,
        '{"a": 0.9, "b": 0.1}', 0.5, 'geometric-1', CURRENT_TIMESTAMP""",
    "counts (id, upload_id, colonies, version, counted_at)": (
        "n, n, 12, 'starter-1', CURRENT_TIMESTAMP"
    ),
}


def fill(lab: Lab, first: int, last: int) -> None:
    """Straight into the tables: scoring a million photos would take a day."""
    numbers = (
        f"WITH RECURSIVE s(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM s WHERE n < {last})"
    )
    with lab.db.writing() as session:
        for table, values in ROWS.items():
            session.connection().exec_driver_sql(
                f"{numbers} INSERT INTO {table} SELECT {values} FROM s"
            )
        if session.get_bind().dialect.name == "postgresql":  # which does this by itself in time
            session.execute(text("ANALYZE"))


def ask(lab: Lab, query: str, size: int) -> float:
    """In milliseconds, each time about another photo. A poll finds the last 100 rows."""
    places = iter(range(1, size, size // 50))
    with lab.db.reading() as session:

        def once() -> None:
            filled = query.format(n=next(places), last=size - 100)
            assert session.execute(text(f"SELECT * FROM {filled}")).all()

        return 1000 * timed(once, 41)


def measure(options: Namespace) -> None:
    for set_up in options.set_up:
        with lab_of(set_up) as lab:
            times = []
            for before, size in zip((0, *SIZES), SIZES, strict=False):
                fill(lab, before + 1, size)
                times.append({name: ask(lab, query, size) for name, query in QUERIES.items()})
            for name in QUERIES:
                within(f"{name}, {set_up}", times[1][name], times[0][name], 2, "ms")
            note(f"petri status at a million, {set_up}", f"{timed(partial(petri, 'status')):.2f} s")
