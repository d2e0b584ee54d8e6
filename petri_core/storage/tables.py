"""The tables. They are ours to change; other systems read the views that migrations define."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
    exists,
    false,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

VIEWS = (
    "current_predictions",
    "prediction_log",
    "photo_status",
    "model_scores",
    "champion_history",
    "service_health",
    "colony_counts",
)


def now() -> datetime:
    return datetime.now(UTC)


class UtcTime(TypeDecorator[datetime]):
    """SQLite forgets the zone and PostgreSQL answers in the session's, so both are set to UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


Json = JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")


class Table(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        float: Double,
        datetime: UtcTime,
        dict[str, Any]: Json,
        list[Any]: Json,
    }


_NEW = text("prediction_id IS NULL AND area = 'unlabelled'")


class Upload(Table):
    """One set of bytes that staff put under one key."""

    __tablename__ = "uploads"
    __table_args__ = (
        Index(
            "ix_uploads_latest_key",
            "key",
            unique=True,
            sqlite_where=text("latest"),
            postgresql_where=text("latest"),
        ),
        Index("ix_uploads_waiting", "first_seen_at", sqlite_where=_NEW, postgresql_where=_NEW),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(index=True)
    area: Mapped[str]
    kind: Mapped[str]
    """photo, sheet, outline or marks."""
    size: Mapped[int] = mapped_column(BigInteger)
    stamp: Mapped[str]
    sha256: Mapped[str | None] = mapped_column(index=True)
    """Null when the file was refused unread."""
    first_seen_at: Mapped[datetime]
    latest: Mapped[bool] = mapped_column(default=True)
    """False once other bytes have taken the key."""
    removed: Mapped[bool] = mapped_column(default=False)
    unreadable: Mapped[str | None]
    """Why the file cannot be used."""
    problem: Mapped[str | None]
    """What is wrong with a file that can be read."""
    plate_id: Mapped[str | None] = mapped_column(index=True)
    outline: Mapped[dict[str, Any] | None]
    """What a file of outlines or marks holds and, once it has matched one, its photo."""
    prediction_id: Mapped[int | None] = mapped_column(BigInteger)
    """The newest row of the log for this upload."""
    rescore: Mapped[bool] = mapped_column(default=False)
    count_id: Mapped[int | None] = mapped_column(BigInteger)
    """Its newest count."""
    recount: Mapped[bool] = mapped_column(default=False, server_default=false())


IN_BUCKET = Upload.latest & ~Upload.removed
"""Of uploads: the key holds these bytes now."""


class Photo(Table):
    """One readable photo, with what its folders, sheet rows and corrections come to."""

    __tablename__ = "photos"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    width: Mapped[int]
    height: Mapped[int]
    first_seen_at: Mapped[datetime]
    copied: Mapped[bool] = mapped_column(default=False)
    excluded: Mapped[bool] = mapped_column(default=False)
    apart: Mapped[bool] = mapped_column(default=False)
    """Staff have undone its joins."""
    label: Mapped[str | None] = mapped_column(index=True)
    label_source: Mapped[str | None]
    plate: Mapped[str]
    """Names the physical plate: the hash of its first photo."""


class Tally(Table):
    """What its marks, sheet rows and folder say of a photo's colonies."""

    __tablename__ = "tallies"

    sha256: Mapped[str] = mapped_column(ForeignKey("photos.sha256"), primary_key=True)
    kind: Mapped[str]
    """plate or segment."""
    colonies: Mapped[int | None]
    """Null is too many."""
    marks: Mapped[str | None]
    """The hash of our copy of a plate's marks, or of a segment's mask."""


TALLIED = exists().where(Tally.sha256 == Upload.sha256).correlate(Upload)
"""Of uploads: a person has given the photo's count."""


class SheetRow(Table):
    __tablename__ = "sheet_rows"

    id: Mapped[int] = mapped_column(primary_key=True)
    sheet: Mapped[str] = mapped_column(index=True)
    place: Mapped[str]
    """Where staff find it, such as `row 12`."""
    file: Mapped[str]
    label: Mapped[str | None]
    """Under colonies/, the count. Null where the sheet has no such column, as is `plate_id`."""
    plate_id: Mapped[str | None]
    sha256: Mapped[str]
    """Our own exports name each photo by its hash too. Empty otherwise."""
    stated_at: Mapped[datetime]
    in_sheet: Mapped[bool] = mapped_column(default=True)
    """False once a newer version of the sheet has dropped or changed it."""
    withdrawn: Mapped[bool] = mapped_column(default=False)
    """Its sheet was deleted from labelled/, and another has taken the name since."""
    upload_id: Mapped[int | None] = mapped_column(ForeignKey("uploads.id"))
    """The photo that it first matched."""


class Companion(Table):
    """A photo that shares its name with another, and the sheet that `petri add` brought with it."""

    __tablename__ = "companions"

    sheet: Mapped[str] = mapped_column(primary_key=True)
    photo: Mapped[str] = mapped_column(primary_key=True)


class Correction(Table):
    __tablename__ = "corrections"

    id: Mapped[int] = mapped_column(primary_key=True)
    sha256: Mapped[str] = mapped_column(ForeignKey("photos.sha256"))
    label: Mapped[str]
    stated_at: Mapped[datetime] = mapped_column(default=now)
    stated_by: Mapped[str]


class Spelling(Table):
    """A way to write a class, apart from case and spacing, and the name that it stands for."""

    __tablename__ = "spellings"

    id: Mapped[int] = mapped_column(primary_key=True)
    folded: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    confirmed: Mapped[bool] = mapped_column(default=False)
    """Staff said that it is no typo."""


class Split(Table):
    __tablename__ = "splits"

    task: Mapped[str] = mapped_column(primary_key=True)
    sha256: Mapped[str] = mapped_column(ForeignKey("photos.sha256"), primary_key=True)
    split: Mapped[str]


class Prepared(Table):
    """A prepared dish that is in the bucket."""

    __tablename__ = "prepared"

    recipe: Mapped[str] = mapped_column(primary_key=True)
    sha256: Mapped[str] = mapped_column(primary_key=True)
    flaws: Mapped[list[Any]]
    colour: Mapped[list[Any]]
    """The agar's, as CIE L*a*b*."""


class Feature(Table):
    __tablename__ = "features"

    encoder: Mapped[str] = mapped_column(primary_key=True)
    """Stands for the weights, the recipe and the views."""
    sha256: Mapped[str] = mapped_column(primary_key=True)
    values: Mapped[bytes]


class Signature(Table):
    """What the search for the same dish needs of a photo that it has looked at."""

    __tablename__ = "signatures"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    values: Mapped[bytes]


class Join(Table):
    """Two photos that were found to show one dish."""

    __tablename__ = "joins"

    one: Mapped[str] = mapped_column(ForeignKey("photos.sha256"), primary_key=True)
    other: Mapped[str] = mapped_column(ForeignKey("photos.sha256"), primary_key=True)
    strength: Mapped[float]


DOUBTFUL, RANDOM, PASSED = "doubtful", "random", "passed"


class Pick(Table):
    """A scored plate that has been through the draw for a review export."""

    __tablename__ = "picks"

    sha256: Mapped[str] = mapped_column(ForeignKey("photos.sha256"), primary_key=True)
    kind: Mapped[str]
    """DOUBTFUL, RANDOM or PASSED."""
    prediction_id: Mapped[int] = mapped_column(BigInteger)
    """Its answer at the time of the draw."""


class Model(Table):
    __tablename__ = "models"

    version: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(unique=True)
    task: Mapped[str]
    name: Mapped[str]
    training_key: Mapped[str] = mapped_column(index=True)
    """Stands for the data and the settings that it was trained on."""
    snapshot: Mapped[str | None]
    parent: Mapped[str | None]
    """The version that training continued from."""
    sources: Mapped[list[Any]] = mapped_column(default=list)
    """The versions whose weights it contains."""
    folder: Mapped[str | None]
    """Its bundle in the bucket. Null for a built-in method."""
    manifest_sha256: Mapped[str | None]
    classes: Mapped[list[Any]] = mapped_column(default=list)
    validation_score: Mapped[float | None]
    evidence: Mapped[list[Any]] = mapped_column(default=list)
    """As in its bundle, from plates that were labelled after it was trained."""
    evidence_of: Mapped[str | None]
    trained_at: Mapped[datetime] = mapped_column(default=now)
    seconds: Mapped[float] = mapped_column(default=0.0)
    withdrawn: Mapped[bool] = mapped_column(default=False)
    damaged: Mapped[bool] = mapped_column(default=False)
    pruned: Mapped[bool] = mapped_column(default=False)
    """Its bundle has been deleted. Its scores stay."""


class Evaluation(Table):
    __tablename__ = "evaluations"
    __table_args__ = (UniqueConstraint("version", "held_out"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    version: Mapped[str] = mapped_column(ForeignKey("models.version"))
    held_out: Mapped[str]
    """Stands for the held-out photos, their labels and their plates."""
    metric: Mapped[str]
    value: Mapped[float]
    held_out_plates: Mapped[int]
    answers: Mapped[list[Any]]
    """A label or a score for each held-out photo, in the snapshot's order."""
    confidences: Mapped[list[Any]]
    evaluated_at: Mapped[datetime] = mapped_column(default=now)


class Champion(Table):
    """One row for each task, so that a reader never sees two champions, or a gap between two."""

    __tablename__ = "champions"

    task: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[str | None] = mapped_column(ForeignKey("models.version"))
    since: Mapped[datetime | None]
    pinned: Mapped[bool] = mapped_column(default=False)
    revision: Mapped[int] = mapped_column(default=0)
    """Counts promotions, rollbacks and pins."""


class Decision(Table):
    __tablename__ = "decisions"

    id: Mapped[int] = mapped_column(primary_key=True)
    task: Mapped[str]
    action: Mapped[str]
    version: Mapped[str | None]
    """The champion after it."""
    previous_version: Mapped[str | None]
    challenger: Mapped[str | None]
    reason: Mapped[str]
    numbers: Mapped[dict[str, Any]] = mapped_column(default=dict)
    refused: Mapped[bool] = mapped_column(default=False)
    comparison: Mapped[str | None]
    """Stands for all that the gate looked at. Null when a person decided."""
    decided_by: Mapped[str]
    decided_at: Mapped[datetime] = mapped_column(default=now)


class Prediction(Table):
    """The log of answers. Rows are only ever added."""

    __tablename__ = "predictions"

    id: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    upload_id: Mapped[int] = mapped_column(ForeignKey("uploads.id"), index=True)
    event: Mapped[str]
    status: Mapped[str]
    """Of its upload at the time: scored, or removed."""
    plate_id: Mapped[str | None]
    label: Mapped[str]
    previous_label: Mapped[str | None]
    confidence: Mapped[float]
    probabilities: Mapped[dict[str, Any]]
    novelty: Mapped[float]
    review_reason: Mapped[str | None]
    confirmed_label: Mapped[str | None]
    version: Mapped[str] = mapped_column(ForeignKey("models.version"), index=True)
    scored_at: Mapped[datetime]


class ColonyCount(Table):
    """The log of counts. Rows are only ever added."""

    __tablename__ = "counts"

    id: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    upload_id: Mapped[int] = mapped_column(ForeignKey("uploads.id"), index=True)
    colonies: Mapped[int | None]
    """Null is too many."""
    review_reason: Mapped[str | None]
    overlay: Mapped[str | None]
    """The key of its picture, for one that needs review."""
    version: Mapped[str] = mapped_column(ForeignKey("models.version"), index=True)
    counted_at: Mapped[datetime]


class Fact(Table):
    """Single values that workers share, such as how the last night went."""

    __tablename__ = "facts"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[dict[str, Any]]
    noted_at: Mapped[datetime]
