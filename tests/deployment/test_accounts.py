"""Each account does its part, and is refused everything else."""

import io

import httpx
import pytest
from minio import MinioAdmin
from minio.commonconfig import CopySource
from minio.credentials.providers import StaticProvider
from minio.deleteobjects import DeleteObject
from minio.error import MinioAdminException, S3Error
from minio.versioningconfig import SUSPENDED, VersioningConfig
from playwright.sync_api import expect
from psycopg import OperationalError
from psycopg.errors import InsufficientPrivilege

from petri_core.intake.keys import AREAS
from petri_core.storage.tables import Table

pytestmark = pytest.mark.xdist_group("stack")

BUCKET = "petri"
VIEWS = {
    "current_predictions",
    "prediction_log",
    "photo_status",
    "model_scores",
    "champion_history",
    "service_health",
    "colony_counts",
}


@pytest.fixture
def reader(stack):
    with stack.sql("petri_reader", "READER_PASSWORD") as connection:
        yield connection


@pytest.fixture
def owner(stack):
    with stack.sql("petri", "WORKER_DB_PASSWORD") as connection:
        yield connection


@pytest.fixture
def staff(stack):
    return stack.s3("staff", "STAFF_PASSWORD")


@pytest.fixture
def worker(stack):
    return stack.s3("petri", "WORKER_S3_PASSWORD")


@pytest.fixture
def admin(stack):
    return stack.s3("admin", "ADMIN_S3_PASSWORD")


def put(client, key, data=b"agar"):
    return client.put_object(BUCKET, key, io.BytesIO(data), len(data)).version_id


def read(client, key, **options):
    with client.get_object(BUCKET, key, **options) as response:
        return response.read()


def names(client, prefix=None, **options):
    return [found.object_name for found in client.list_objects(BUCKET, prefix, **options)]


def denied():
    return pytest.raises(S3Error, match="AccessDenied")


def test_the_reader_reads_every_view(reader):
    views = reader.execute("SELECT viewname FROM pg_views WHERE schemaname = 'public'").fetchall()
    assert {view for (view,) in views} >= VIEWS
    for (view,) in views:
        reader.execute(f"SELECT * FROM {view}")


def test_the_reader_reads_and_changes_no_table(reader):
    for table in [*Table.metadata.tables, "petri_revision"]:
        for verb in ("SELECT * FROM", "DELETE FROM", "TRUNCATE"):
            with pytest.raises(InsufficientPrivilege):
                reader.execute(f"{verb} {table}")


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE mine (x int)",
        "CREATE TEMPORARY TABLE mine (x int)",
        "CREATE VIEW mine AS SELECT 1",
        "CREATE FUNCTION mine() RETURNS int RETURN 1",
        "CREATE TABLE petri_setup.mine (x int)",
        "CREATE SCHEMA mine",
        "CREATE DATABASE mine",
        "CREATE ROLE mine",
        "CREATE EXTENSION pg_trgm",
        "SELECT lo_create(0)",
        "SELECT lo_from_bytea(0, 'x')",
        "SELECT pg_advisory_lock(1)",
        "SELECT pg_try_advisory_xact_lock_shared(1)",
        "DROP VIEW prediction_log",
        "SET ROLE petri",
        "SELECT * FROM pg_authid",
    ],
)
def test_the_reader_creates_nothing_and_takes_no_writers_lock(reader, statement):
    with pytest.raises(InsufficientPrivilege):
        reader.execute(statement)


def test_the_reader_gets_the_views_of_a_later_migration_but_not_its_tables(reader, owner):
    owner.execute("CREATE TABLE later AS SELECT 7 AS x")
    try:
        for _ in ("made", "made again"):
            with owner.transaction():
                owner.execute('DROP VIEW IF EXISTS "Later view"')
                owner.execute('CREATE VIEW "Later view" AS SELECT x FROM later')
            assert reader.execute('SELECT x FROM "Later view"').fetchall() == [(7,)]
        for statement in ("SELECT * FROM later", 'UPDATE "Later view" SET x = 8'):
            with pytest.raises(InsufficientPrivilege):
                reader.execute(statement)
    finally:
        owner.execute("DROP TABLE later CASCADE")


@pytest.mark.parametrize(
    ("user", "password", "own"),
    [
        ("petri_reader", "READER_PASSWORD", "petri"),
        ("petri", "WORKER_DB_PASSWORD", "petri"),
        ("prefect", "SERVER_DB_PASSWORD", "prefect"),
    ],
)
def test_a_role_opens_its_own_database_and_no_other(stack, user, password, own):
    with stack.sql(user, password, own) as connection:
        assert connection.execute("SHOW is_superuser").fetchone() == ("off",)
    for other in {"petri", "prefect", "postgres", "template1"} - {own}:
        with pytest.raises(OperationalError, match="permission denied for database"):
            stack.sql(user, password, other)


def test_postgresql_wants_a_password_even_from_this_host(stack):
    with pytest.raises(OperationalError, match="password authentication failed"):
        stack.sql("postgres", "READER_PASSWORD")


@pytest.mark.parametrize("area", AREAS)
def test_staff_add_read_and_delete_in_an_upload_area(staff, area):
    key = f"{area}/bench 2/plate.jpg"
    put(staff, key)
    assert key in names(staff, f"{area}/", recursive=True)
    assert read(staff, key) == b"agar"
    staff.remove_object(BUCKET, key)
    assert key not in names(staff, f"{area}/", recursive=True)


def test_staff_read_reports_and_cannot_change_them(staff, worker):
    put(worker, "reports/today.csv")
    assert read(staff, "reports/today.csv") == b"agar"
    with denied():
        put(staff, "reports/today.csv")
    with denied():
        staff.remove_object(BUCKET, "reports/today.csv")


@pytest.mark.parametrize("key", ["system/trial/weights", "labelled-old/plate.jpg", "plate.jpg"])
def test_staff_reach_nothing_outside_their_folders(staff, worker, key):
    put(worker, key)
    for attempt in (
        lambda: read(staff, key),
        lambda: put(staff, key),
        lambda: staff.remove_object(BUCKET, key),
        lambda: staff.copy_object(BUCKET, "labelled/copy.jpg", CopySource(BUCKET, key)),
        lambda: names(staff, key[:3], recursive=True),
        lambda: names(staff, key.partition("/")[0] + "/"),
        lambda: names(staff, recursive=True),
        lambda: names(staff, recursive=True, include_version=True),
    ):
        with denied():
            attempt()


def test_a_worker_cannot_delete_what_staff_uploaded(staff, worker):
    for key in ("labelled/kept.jpg", "system/trial/spent"):
        put(worker, key)
    worker.remove_object(BUCKET, "system/trial/spent")
    with denied():
        worker.remove_object(BUCKET, "labelled/kept.jpg")
    staff.remove_object(BUCKET, "labelled/kept.jpg")


@pytest.mark.parametrize(("account", "key"), [("staff", "labelled/a"), ("worker", "system/a")])
def test_what_an_account_deletes_the_admin_can_still_read(request, admin, account, key):
    client = request.getfixturevalue(account)
    version = put(client, key)
    with denied():
        client.remove_object(BUCKET, key, version_id=version)
    errors = client.remove_objects(BUCKET, [DeleteObject(key, version)])
    assert [error.code for error in errors] == ["AccessDenied"]
    # What `mc rm --purge` sends. The client has no option for it.
    with pytest.raises(S3Error, match="force-delete is forbidden"):
        client._execute("DELETE", BUCKET, key, headers={"x-minio-force-delete": "true"})
    client.remove_object(BUCKET, key)
    assert read(admin, key, version_id=version) == b"agar"


@pytest.mark.parametrize(
    ("user", "password"), [("staff", "STAFF_PASSWORD"), ("petri", "WORKER_S3_PASSWORD")]
)
def test_neither_account_administers_minio(stack, user, password):
    client = stack.s3(user, password)
    for attempt in (
        lambda: client.make_bucket("another"),
        lambda: client.remove_bucket(BUCKET),
        lambda: client.set_bucket_versioning(BUCKET, VersioningConfig(SUSPENDED)),
        lambda: client.delete_bucket_lifecycle(BUCKET),
        lambda: client.delete_bucket_policy(BUCKET),
    ):
        with denied():
            attempt()
    console = MinioAdmin(
        endpoint=stack.url("S3").removeprefix("http://"),
        credentials=StaticProvider(user, stack.env[password]),
        secure=False,
    )
    for attempt in (
        console.user_list,
        console.add_service_account,
        lambda: console.user_add(user, "a-password-of-my-own"),
        lambda: console.policy_set("consoleAdmin", user=user),
    ):
        with pytest.raises(MinioAdminException, match="AccessDenied"):
            attempt()


def test_the_bucket_is_closed_to_those_with_no_account(stack):
    for path in ("", "/reports/"):
        assert httpx.get(f"{stack.url('S3')}/{BUCKET}{path}", trust_env=False).status_code == 403


def test_old_versions_expire_under_system_only(admin):
    rules = admin.get_bucket_lifecycle(BUCKET).rules
    days = {r.rule_filter.prefix: r.noncurrent_version_expiration.noncurrent_days for r in rules}
    assert days == {"system/": 7, "system/checkpoints/": 1}
    # MinIO tells when it will remove a version, and by which rule.
    for key, rule in {
        "system/trial/old": "petri-system-versions",
        "system/checkpoints/old": "petri-checkpoint-versions",
        "labelled/old.jpg": None,
    }.items():
        old, current = (
            admin.stat_object(BUCKET, key, version_id=version).metadata.get("x-amz-expiration")
            for version in (put(admin, key), put(admin, key))
        )
        assert current is None
        assert rule in old if rule else old is None
        admin.remove_object(BUCKET, key)


def test_in_the_console_staff_upload_and_fetch_a_report(stack, staff, worker, tmp_path, page):
    put(worker, "reports/sheet.csv", b"file,label")
    (tmp_path / "monday").mkdir()
    (tmp_path / "monday" / "plate.jpg").write_bytes(b"agar")
    page.goto(stack.url("CONSOLE"))
    page.fill("#accessKey", "staff")
    page.fill("#secretKey", stack.env["STAFF_PASSWORD"])
    page.click("#do-login")
    page.get_by_text(BUCKET, exact=True).click()
    page.get_by_text("unlabelled", exact=True).click()
    expect(page.get_by_text("outlines", exact=True)).to_be_hidden(timeout=30_000)
    page.click("#upload-main")
    # The menu acts on the line that it has lit, a moment after the pointer arrives.
    page.get_by_text("Upload Folder", exact=True).hover()
    page.locator(".hovered", has_text="Upload Folder").wait_for()
    with page.expect_file_chooser() as chooser:
        page.get_by_text("Upload Folder", exact=True).click()
    chooser.value.set_files(tmp_path / "monday")
    page.get_by_text("monday", exact=True).wait_for()
    page.goto(f"{stack.url('CONSOLE')}/browser/{BUCKET}")
    page.get_by_text("reports", exact=True).click()
    page.get_by_text("sheet.csv", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").first.click()
    assert download.value.path().read_bytes() == b"file,label"
    assert read(staff, "unlabelled/monday/plate.jpg") == b"agar"
    staff.remove_object(BUCKET, "unlabelled/monday/plate.jpg")
