"""A night is killed after each of its writes in turn, and run again."""

from contextlib import contextmanager

from tests.support.bench import Bench


class Killed(BaseException):
    """Like a signal, it passes every `except Exception`."""


def outcome(bench):
    views = [
        "SELECT model_version, macro_f1, is_champion FROM model_scores",
        "SELECT action, model_version FROM champion_history",
        "SELECT event, object_key, label, model_version FROM prediction_log",
        "SELECT object_key, label, split FROM photo_status",
    ]
    stored = [key.split("/")[1] for key in bench.keys("system")]
    return [sorted(bench.sql(view)) for view in views], stored


def two_nights(bench, run):
    for plates in ({"cream": 8, "red": 8}, {"streak": 4}):
        bench.upload("labelled", **plates)
        bench.upload("unlabelled", **dict.fromkeys(plates, 1))
        run()


def test_a_run_killed_after_any_write_finishes_on_the_next_try_with_no_duplicates(
    bench, monkeypatch, tmp_path
):
    database, bucket = type(bench.lab.db), type(bench.lab.bucket)
    writing, write = database.writing, bucket.write
    left, kills = None, 0

    def wrote():
        nonlocal left
        if left is not None and (left := left - 1) <= 0:
            raise Killed

    @contextmanager
    def writing_then_dying(self):
        with writing(self) as session:
            yield session
        wrote()

    def write_then_die(self, key, data):
        write(self, key, data)
        wrote()

    def until_it_finishes():
        """Each try does the fewest writes that take it further than the last."""
        nonlocal left, kills
        allowed, before = 1, None
        while True:
            left = allowed
            try:
                bench.retrain()
                left = None
                return
            except Killed:
                left, kills = None, kills + 1
            progress = outcome(bench), bench.sql("SELECT COUNT(*) FROM features")
            allowed, before = allowed + (progress == before), progress

    with monkeypatch.context() as patch:
        patch.setattr(database, "writing", writing_then_dying)
        patch.setattr(bucket, "write", write_then_die)
        two_nights(bench, until_it_finishes)
    with monkeypatch.context() as patch:
        for name in ("DATABASE_URL", "S3_ENDPOINT", "S3_ACCESS_KEY", "S3_SECRET_KEY"):
            patch.delenv(f"PETRI_{name}", raising=False)
        patch.setenv("PETRI_HOME", str(tmp_path / "undisturbed"))
        undisturbed = Bench()
        two_nights(undisturbed, undisturbed.retrain)
    assert kills > 20
    assert bench.champion() == "dinov2-probe-v2"
    assert outcome(bench) == outcome(undisturbed)
