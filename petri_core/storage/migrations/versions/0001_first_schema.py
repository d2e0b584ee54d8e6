"""The first schema, and the views that other systems read."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0001"
down_revision = None

TIME = sa.DateTime(timezone=True)
JSON = sa.JSON().with_variant(JSONB(), "postgresql")

VIEWS = {
    "current_predictions": """
        SELECT u.key AS object_key, u.sha256, u.plate_id,
            CASE WHEN u.removed THEN 'removed'
                 WHEN u.unreadable IS NOT NULL THEN 'unreadable'
                 WHEN p.id IS NULL THEN 'waiting'
                 ELSE 'scored' END AS status,
            p.label, p.confidence, p.probabilities,
            CASE WHEN p.id IS NOT NULL THEN p.review_reason IS NOT NULL END AS needs_review,
            p.review_reason, photo.label AS confirmed_label,
            p.version AS model_version, p.scored_at,
            p.novelty, u.first_seen_at, COALESCE(u.unreadable, u.problem) AS problem
        FROM uploads u
        LEFT JOIN predictions p ON p.id = u.prediction_id
        LEFT JOIN photos photo ON photo.sha256 = u.sha256
        WHERE u.area = 'unlabelled' AND u.kind = 'photo' AND u.latest""",
    "prediction_log": """
        SELECT p.id, p.event, p.previous_label,
            u.key AS object_key, u.sha256, p.plate_id, p.status,
            p.label, p.confidence, p.probabilities,
            p.review_reason IS NOT NULL AS needs_review,
            p.review_reason, p.confirmed_label,
            p.version AS model_version, p.scored_at
        FROM predictions p
        JOIN uploads u ON u.id = p.upload_id""",
    "photo_status": """
        SELECT u.key AS object_key, u.sha256, photo.label, u.plate_id, s.split,
            CASE WHEN u.latest AND NOT u.removed OR photo.label IS NULL
                THEN COALESCE(u.unreadable, u.problem) END
                AS problem,
            photo.plate, photo.label_source, COALESCE(photo.excluded, FALSE) AS excluded,
            u.latest AND NOT u.removed AS in_bucket, u.first_seen_at
        FROM uploads u
        LEFT JOIN photos photo ON photo.sha256 = u.sha256
        LEFT JOIN splits s ON s.sha256 = u.sha256
            AND s.task = CASE WHEN u.area = 'outlines' THEN 'dish' ELSE 'classify' END
        WHERE CASE
            WHEN u.latest AND NOT u.removed
                THEN u.kind = 'photo' OR COALESCE(u.unreadable, u.problem) IS NOT NULL
            ELSE photo.label_source IS NOT NULL AND (u.area = 'unlabelled' OR NOT u.removed)
                AND NOT EXISTS (
                    SELECT 1 FROM uploads other
                    WHERE other.sha256 = u.sha256 AND other.latest AND NOT other.removed)
            END""",
    "model_scores": """
        SELECT m.task, m.version AS model_version, m.name AS model_name, e.metric, e.value,
            CASE WHEN e.metric = 'macro_f1' THEN e.value END AS macro_f1,
            e.held_out_plates, e.evaluated_at,
            c.task IS NOT NULL
                AND e.id = (SELECT MAX(id) FROM evaluations WHERE version = m.version)
                AS is_champion,
            m.validation_score, m.trained_at, m.snapshot, m.parent AS parent_version, m.withdrawn
        FROM evaluations e
        JOIN models m ON m.version = e.version
        LEFT JOIN champions c ON c.version = m.version""",
    "champion_history": """
        SELECT id, task, version AS model_version, previous_version,
            challenger AS challenger_version, action, reason, numbers, decided_by, decided_at
        FROM decisions""",
    "service_health": """
        SELECT (SELECT noted_at FROM facts WHERE name = 'retrain') AS last_retrain_at,
            (SELECT noted_at FROM facts WHERE name = 'scoring') AS last_scoring_at,
            COUNT(*) AS waiting_photos, MIN(first_seen_at) AS oldest_waiting_at
        FROM uploads
        WHERE area = 'unlabelled' AND kind = 'photo' AND latest AND NOT removed
            AND unreadable IS NULL AND prediction_id IS NULL""",
}


def upgrade() -> None:
    _create_tables()
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
    op.execute("""
        INSERT INTO models (version, number, task, name, training_key, sources, classes, evidence,
            trained_at, seconds, withdrawn, damaged, pruned)
        VALUES ('geometric-1', 0, 'dish', 'geometric', '', '[]', '[]', '[]',
            CURRENT_TIMESTAMP, 0, FALSE, FALSE, FALSE)""")
    op.execute("""
        INSERT INTO champions (task, version, pinned, revision)
        VALUES ('classify', NULL, FALSE, 0), ('dish', 'geometric-1', FALSE, 0)""")


def _create_tables() -> None:
    op.create_table(
        "companions",
        sa.Column("sheet", sa.Text(), nullable=False),
        sa.Column("photo", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("sheet", "photo"),
    )
    op.create_table(
        "decisions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=True),
        sa.Column("previous_version", sa.Text(), nullable=True),
        sa.Column("challenger", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("numbers", JSON, nullable=False),
        sa.Column("refused", sa.Boolean(), nullable=False),
        sa.Column("comparison", sa.Text(), nullable=True),
        sa.Column("decided_by", sa.Text(), nullable=False),
        sa.Column("decided_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "facts",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", JSON, nullable=False),
        sa.Column("noted_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "features",
        sa.Column("encoder", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("values", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("encoder", "sha256"),
    )
    op.create_table(
        "models",
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("training_key", sa.Text(), nullable=False),
        sa.Column("snapshot", sa.Text(), nullable=True),
        sa.Column("parent", sa.Text(), nullable=True),
        sa.Column("sources", JSON, nullable=False),
        sa.Column("folder", sa.Text(), nullable=True),
        sa.Column("manifest_sha256", sa.Text(), nullable=True),
        sa.Column("classes", JSON, nullable=False),
        sa.Column("validation_score", sa.Double(), nullable=True),
        sa.Column("evidence", JSON, nullable=False),
        sa.Column("evidence_of", sa.Text(), nullable=True),
        sa.Column("trained_at", TIME, nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("withdrawn", sa.Boolean(), nullable=False),
        sa.Column("damaged", sa.Boolean(), nullable=False),
        sa.Column("pruned", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("version"),
        sa.UniqueConstraint("number"),
    )
    op.create_index(op.f("ix_models_training_key"), "models", ["training_key"])
    op.create_table(
        "photos",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("width", sa.Integer(), nullable=False),
        sa.Column("height", sa.Integer(), nullable=False),
        sa.Column("first_seen_at", TIME, nullable=False),
        sa.Column("copied", sa.Boolean(), nullable=False),
        sa.Column("excluded", sa.Boolean(), nullable=False),
        sa.Column("apart", sa.Boolean(), nullable=False),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("label_source", sa.Text(), nullable=True),
        sa.Column("plate", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_index(op.f("ix_photos_label"), "photos", ["label"])
    op.create_table(
        "prepared",
        sa.Column("recipe", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("flaws", JSON, nullable=False),
        sa.Column("colour", JSON, nullable=False),
        sa.PrimaryKeyConstraint("recipe", "sha256"),
    )
    op.create_table(
        "signatures",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("values", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_table(
        "spellings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("folded", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("confirmed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("folded"),
    )
    op.create_table(
        "uploads",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("area", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("stamp", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=True),
        sa.Column("first_seen_at", TIME, nullable=False),
        sa.Column("latest", sa.Boolean(), nullable=False),
        sa.Column("removed", sa.Boolean(), nullable=False),
        sa.Column("unreadable", sa.Text(), nullable=True),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("plate_id", sa.Text(), nullable=True),
        sa.Column("outline", JSON, nullable=True),
        sa.Column("prediction_id", sa.BigInteger(), nullable=True),
        sa.Column("rescore", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_uploads_key"), "uploads", ["key"])
    op.create_index(
        "ix_uploads_latest_key",
        "uploads",
        ["key"],
        unique=True,
        sqlite_where=sa.text("latest"),
        postgresql_where=sa.text("latest"),
    )
    op.create_index(op.f("ix_uploads_plate_id"), "uploads", ["plate_id"])
    op.create_index(op.f("ix_uploads_sha256"), "uploads", ["sha256"])
    op.create_table(
        "champions",
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=True),
        sa.Column("since", TIME, nullable=True),
        sa.Column("pinned", sa.Boolean(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["version"], ["models.version"]),
        sa.PrimaryKeyConstraint("task"),
    )
    op.create_table(
        "corrections",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("stated_at", TIME, nullable=False),
        sa.Column("stated_by", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["sha256"], ["photos.sha256"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "evaluations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("held_out", sa.Text(), nullable=False),
        sa.Column("metric", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("held_out_plates", sa.Integer(), nullable=False),
        sa.Column("answers", JSON, nullable=False),
        sa.Column("confidences", JSON, nullable=False),
        sa.Column("evaluated_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["version"], ["models.version"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("version", "held_out"),
    )
    op.create_table(
        "joins",
        sa.Column("one", sa.Text(), nullable=False),
        sa.Column("other", sa.Text(), nullable=False),
        sa.Column("strength", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["one"], ["photos.sha256"]),
        sa.ForeignKeyConstraint(["other"], ["photos.sha256"]),
        sa.PrimaryKeyConstraint("one", "other"),
    )
    op.create_table(
        "picks",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("prediction_id", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["sha256"], ["photos.sha256"]),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_table(
        "predictions",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("upload_id", sa.Integer(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("plate_id", sa.Text(), nullable=True),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("previous_label", sa.Text(), nullable=True),
        sa.Column("confidence", sa.Double(), nullable=False),
        sa.Column("probabilities", JSON, nullable=False),
        sa.Column("novelty", sa.Double(), nullable=False),
        sa.Column("review_reason", sa.Text(), nullable=True),
        sa.Column("confirmed_label", sa.Text(), nullable=True),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("scored_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["upload_id"], ["uploads.id"]),
        sa.ForeignKeyConstraint(["version"], ["models.version"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_predictions_upload_id"), "predictions", ["upload_id"])
    op.create_index(op.f("ix_predictions_version"), "predictions", ["version"])
    op.create_table(
        "sheet_rows",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("sheet", sa.Text(), nullable=False),
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("plate_id", sa.Text(), nullable=True),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("stated_at", TIME, nullable=False),
        sa.Column("in_sheet", sa.Boolean(), nullable=False),
        sa.Column("withdrawn", sa.Boolean(), nullable=False),
        sa.Column("upload_id", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(["upload_id"], ["uploads.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_sheet_rows_sheet"), "sheet_rows", ["sheet"])
    op.create_table(
        "splits",
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("split", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["sha256"], ["photos.sha256"]),
        sa.PrimaryKeyConstraint("task", "sha256"),
    )
