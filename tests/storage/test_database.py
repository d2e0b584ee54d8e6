import subprocess
import sys
from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text

from petri_core.errors import PetriError
from petri_core.lab import open_lab
from petri_core.storage.database import HEAD, MIGRATIONS, note
from petri_core.storage.tables import Fact, Table
from tests.support.bench import petri
from tests.support.servers import free_port

ANSWER = (
    "object_key sha256 plate_id status label confidence probabilities needs_review review_reason "
    "confirmed_label model_version scored_at"
)
CONTRACT = {
    "current_predictions": ANSWER,
    "prediction_log": f"id event previous_label {ANSWER}",
    "photo_status": "object_key sha256 label plate_id split problem",
    "model_scores": "task model_version model_name metric value macro_f1 held_out_plates "
    "evaluated_at is_champion",
    "champion_history": "task model_version previous_version action reason decided_by decided_at",
    "service_health": "last_retrain_at last_scoring_at waiting_photos oldest_waiting_at",
    "colony_counts": "object_key colony_count too_many needs_review model_version",
}
START_TOGETHER = """
import sys, alembic.command
from petri_core.lab import open_lab
print(flush=True)
sys.stdin.readline()
open_lab()
"""


def test_every_view_has_the_promised_columns(bench):
    with bench.lab.db.reading() as session:
        for view, columns in CONTRACT.items():
            assert set(columns.split()) <= set(
                session.execute(text(f"SELECT * FROM {view}")).keys()
            )
    assert bench.sql("SELECT waiting_photos, last_retrain_at FROM service_health") == [(0, None)]


def test_the_migrations_build_the_tables_that_the_code_expects(bench):
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == HEAD
    with bench.lab.db.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "petri_revision"})
        assert compare_metadata(context, Table.metadata) == []


@pytest.mark.parametrize("set_up", ["embedded", "served"])
def test_processes_that_start_together_migrate_once(set_up, home, postgres, minio, monkeypatch):
    if set_up == "served":
        for name, value in (postgres.new_database() | minio.new_bucket()).items():
            monkeypatch.setenv(name, value)
    command, pipe = [sys.executable, "-c", START_TOGETHER], subprocess.PIPE
    processes = [subprocess.Popen(command, stdin=pipe, stdout=pipe) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 4
    with open_lab().db.reading() as session:
        assert session.scalar(text("SELECT COUNT(*) FROM champions WHERE task = 'dish'")) == 1


def test_a_database_from_a_newer_release_is_left_alone(bench):
    with bench.lab.db.writing() as session:
        session.execute(text("UPDATE petri_revision SET version_num = '9999'"))
    with pytest.raises(PetriError, match="newer petri"):
        open_lab()


def test_times_come_back_as_they_went_in(bench):
    before = datetime.now(UTC)
    with bench.lab.db.writing() as session:
        note(session, "retrain")
    with bench.lab.db.reading() as session:
        assert before <= session.get(Fact, "retrain").noted_at <= datetime.now(UTC)


def test_a_lock_is_free_once_its_holder_is_killed(bench):
    hold = (
        "from petri_core.lab import open_lab\n"
        "with open_lab().db.lock('night'):\n print(flush=True); input()"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", hold], stdin=pipe, stdout=pipe) as holder:
        holder.stdout.readline()
        with bench.lab.db.lock("night", wait=False) as taken:
            assert not taken
        holder.kill()
    with bench.lab.db.lock("night") as taken:
        assert taken


def test_a_database_that_is_down_is_named_without_its_password(home):
    url = f"postgresql://petri:hunter2@127.0.0.1:{free_port()}/petri"
    said = petri("status", fails=True, PETRI_DATABASE_URL=url)
    assert "PETRI_DATABASE_URL" in said
    assert "hunter2" not in said
