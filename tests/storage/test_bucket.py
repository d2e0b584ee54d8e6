import pytest

from petri_core.errors import PetriError, UnavailableError
from petri_core.storage.bucket import MissingObjectError
from tests.support.bench import petri, photo


def test_what_is_written_is_listed_read_and_deleted(bench):
    bucket, key = bench.lab.bucket, "unlabelled/boîte 1/培地+µ #2%.jpg"
    bucket.write(key, b"first")
    bucket.write("unlabelled-not/other", b"")
    (first,) = bucket.entries("unlabelled")
    bucket.write(key, b"later")
    (later,) = bucket.entries("unlabelled")
    assert (first.key, first.size, bucket.read(key)) == (key, 5, b"later")
    assert first.stamp != later.stamp
    bucket.delete(key)
    bucket.delete(key)
    with pytest.raises(MissingObjectError):
        bucket.read(key)


def test_a_key_cannot_leave_the_folder(embedded):
    with pytest.raises(PetriError, match="inside the bucket"):
        embedded.put("labelled/../../petri.toml", "x")


def test_an_outage_marks_no_photo_unreadable_or_removed(served, minio):
    served.put("unlabelled/a.jpg", photo(1))
    served.take_in()
    with minio.stopped(), pytest.raises(UnavailableError, match="does not answer"):
        served.take_in()
    assert served.predictions()["unlabelled/a.jpg"].status == "waiting"


def test_a_bucket_that_is_suddenly_empty_changes_nothing(bench):
    bench.put("labelled/cream/a.jpg", photo(1))
    bench.take_in()
    bench.delete(*bench.keys("labelled"), *bench.keys("system"))
    with pytest.raises(PetriError, match="Nothing was changed"):
        bench.take_in()
    assert bench.one("SELECT label FROM photo_status") == "cream"


def test_a_wrong_key_is_explained_and_not_shown(served):
    said = petri("score", fails=True, PETRI_S3_SECRET_KEY="not-the-secret")
    assert "PETRI_S3_SECRET_KEY" in said
    assert "not-the-secret" not in said
