"""The third task: what is known of colonies, the log of counts, and the starter as champion."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

COLONY_COUNTS = """
    SELECT u.key AS object_key, c.colonies AS colony_count, c.colonies IS NULL AS too_many,
        c.review_reason IS NOT NULL AS needs_review, c.version AS model_version,
        u.sha256, u.plate_id, c.review_reason, c.counted_at, c.id,
        t.colonies AS confirmed_count,
        CASE WHEN t.sha256 IS NOT NULL THEN t.colonies IS NULL END AS confirmed_too_many,
        NOT u.removed AS in_bucket
    FROM uploads u
    JOIN counts c ON c.id = u.count_id AND c.upload_id = u.id
    LEFT JOIN tallies t ON t.sha256 = u.sha256 AND t.kind = 'plate'
    WHERE u.latest"""
# As before, but for the task of a photo under colonies/. Replacing it keeps what is built on it.
PHOTO_STATUS = """
    SELECT u.key AS object_key, u.sha256, photo.label, u.plate_id, COALESCE(s.split,
            CASE WHEN u.area = 'colonies' AND t.kind = 'plate' AND t.marks IS NULL
                THEN 'held_out' END) AS split,
        CASE WHEN u.latest AND NOT u.removed OR photo.label IS NULL
            THEN COALESCE(u.unreadable, u.problem) END
            AS problem,
        photo.plate, photo.label_source, COALESCE(photo.excluded, FALSE) AS excluded,
        u.latest AND NOT u.removed AS in_bucket, u.first_seen_at,
        t.colonies AS colony_count,
        CASE WHEN t.sha256 IS NOT NULL THEN t.colonies IS NULL END AS too_many
    FROM uploads u
    LEFT JOIN photos photo ON photo.sha256 = u.sha256
    LEFT JOIN tallies t ON t.sha256 = u.sha256
    LEFT JOIN splits s ON s.sha256 = u.sha256 AND s.task = CASE u.area
        WHEN 'outlines' THEN 'dish' WHEN 'colonies' THEN 'count' ELSE 'classify' END
    WHERE CASE
        WHEN u.latest AND NOT u.removed
            THEN u.kind = 'photo' OR COALESCE(u.unreadable, u.problem) IS NOT NULL
        ELSE photo.label_source IS NOT NULL AND (u.area = 'unlabelled' OR NOT u.removed)
            AND NOT EXISTS (
                SELECT 1 FROM uploads other
                WHERE other.sha256 = u.sha256 AND other.latest AND NOT other.removed)
        END"""


def upgrade() -> None:
    op.create_table(
        "tallies",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("colonies", sa.Integer(), nullable=True),
        sa.Column("marks", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["sha256"], ["photos.sha256"]),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_table(
        "counts",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("upload_id", sa.Integer(), nullable=False),
        sa.Column("colonies", sa.Integer(), nullable=True),
        sa.Column("review_reason", sa.Text(), nullable=True),
        sa.Column("overlay", sa.Text(), nullable=True),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("counted_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["upload_id"], ["uploads.id"]),
        sa.ForeignKeyConstraint(["version"], ["models.version"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_counts_upload_id"), "counts", ["upload_id"])
    op.create_index(op.f("ix_counts_version"), "counts", ["version"])
    op.add_column("uploads", sa.Column("count_id", sa.BigInteger(), nullable=True))
    op.add_column(
        "uploads", sa.Column("recount", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    waiting = sa.text("prediction_id IS NULL AND area = 'unlabelled'")
    op.create_index(
        "ix_uploads_waiting",
        "uploads",
        ["first_seen_at"],
        sqlite_where=waiting,
        postgresql_where=waiting,
    )
    op.execute(f"CREATE VIEW colony_counts AS {COLONY_COUNTS}")
    if op.get_bind().dialect.name == "postgresql":
        op.execute(f"CREATE OR REPLACE VIEW photo_status AS {PHOTO_STATUS}")
    else:
        op.execute("DROP VIEW photo_status")
        op.execute(f"CREATE VIEW photo_status AS {PHOTO_STATUS}")
    op.execute("""
        INSERT INTO models (version, number, task, name, training_key, sources, classes, evidence,
            trained_at, seconds, withdrawn, damaged, pruned)
        VALUES ('starter-1', -1, 'count', 'starter', '', '[]', '[]', '[]',
            CURRENT_TIMESTAMP, 0, FALSE, FALSE, FALSE)""")
    op.execute("""
        INSERT INTO champions (task, version, pinned, revision)
        VALUES ('count', 'starter-1', FALSE, 0)""")
