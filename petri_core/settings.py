"""Settings, from `$PETRI_HOME/petri.toml` and `PETRI_*` variables. Variables win."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from platformdirs import user_data_path
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)
from tzlocal import get_localzone_name

from petri_core.errors import PetriError
from petri_core.promotion.rules import GateRules
from petri_core.text import fold

# PETRI_REAL_PLATES is read by the tests and benchmarks.
OTHER_VARIABLES = {"home", "real_plates"}


def _split(value: object) -> object:
    return re.findall(r"[^\s,\[\]\"']+", value) if isinstance(value, str) else value


# In a variable, with commas between them or as JSON.
ModelNames = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class TrainingSettings(Section):
    """Changes to the plan of a network. What is left unset keeps the model's own default."""

    epochs: int | None = Field(None, ge=1)
    patience: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=2)
    draws_per_class: int | None = Field(None, ge=1)
    rate_scale: float | None = Field(None, gt=0)
    compile: Literal["auto", "always", "never"] | None = None


class ModelSettings(TrainingSettings):
    like: str | None = None
    """For a model of your own: the built-in model that it starts as a copy of."""
    backbone: str | None = None
    """Any timm model name."""
    pretrained: bool | None = None
    size: int | None = Field(None, ge=32, le=1024)
    """The side of the network's input, in pixels."""
    recipe: Literal["paper", "natural"] | None = None
    views: int | None = Field(None, ge=1, le=8)


class DishSettings(Section):
    start: Literal["pretrained", "yaml"] = "pretrained"
    """`yaml` starts from random weights."""
    drawn_plates: int | None = Field(None, ge=0)
    """Drawn plates to add to the outlined photos. Unset is 2,000 from `yaml`, and else none."""
    epochs: int | None = Field(None, ge=1)
    """Unset follows from the number of photos."""
    size: int = Field(320, ge=64, multiple_of=32)


class CountSettings(Section):
    models: ModelNames = []
    """The counters of every night. Empty chooses by whether the `gpu` pool has a card."""
    density_steps: int | None = Field(None, ge=1)
    """Unset follows from the number of plates."""
    microbianet_epochs: int | None = Field(None, ge=1)
    """Unset is the paper's 500, or fewer by its stopping rule."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PETRI_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
    )

    database_url: SecretStr | None = None
    s3_endpoint: str = ""
    s3_bucket: str = "petri"
    s3_access_key: str = ""
    s3_secret_key: SecretStr = SecretStr("")
    service_timeout: float = Field(30, gt=0)
    """Seconds to wait for PostgreSQL or MinIO to answer."""

    server_url: str = ""
    """The Prefect server's address, when it is not the one that `petri up` runs here."""
    ui_port: int = Field(4200, ge=1, le=65535)
    timezone: str = ""
    """The lab's, such as Europe/Paris. Empty means this machine's."""
    retrain_cron: str = "0 2 * * *"
    score_minutes: int = Field(10, ge=1)
    worker_wait_minutes: float = Field(15, gt=0)
    """How long a night waits for a live worker on the `gpu` pool."""
    backlog_runs: int | None = Field(None, ge=1)
    """How many runs share a large backlog. Unset is one for each live worker of the `cpu` pool."""
    crash_after_seconds: int = Field(120, gt=30)
    """A run whose heartbeat, every 30 s, has been missing for this long counts as crashed."""
    retry_seconds: list[float] = [10, 60, 300]
    """The pauses before a step is tried again, when a service does not answer."""

    notify_url: SecretStr | None = None
    """Where news and faults go: a mail or chat address in Apprise's form."""
    silent_hours: float = Field(48, gt=0)
    """It is a fault when no retrain has finished for this long."""
    backup_folder: Path | None = None
    backup_cron: str = "0 0 * * *"
    backups_kept: int = Field(14, ge=1)
    tidy_cron: str = "0 1 * * *"
    keep_days: int = Field(14, ge=0)
    """How long candidates that never became champion, and prepared unlabelled photos, are kept."""

    class_folder: Literal["known", "first", "last"] = "known"
    """Which folder is the class, when a photo lies several deep."""
    plate_id_pattern: str = ""
    """A regular expression that finds the plate id in a file's name."""
    plate_id_days: int = Field(60, ge=1)
    """An id that was out of use for longer belongs to a new plate."""

    join_same_dishes: bool = True
    """Whether labelled photos that show one dish count as one plate without a plate id."""

    merge_classes: dict[str, list[str]] = {}
    """Classes that models take as one, by its name. The labels stay, so this can be undone."""

    models: ModelNames = []
    """The models of every night. Empty chooses by whether the `gpu` pool has a card."""
    weights_folder: Path | None = None
    """Pretrained weights for hosts that cannot reach the model hub."""
    seed: int = Field(0, ge=0, lt=2**31)
    fresh_start_days: int = Field(30, ge=0)
    """Fine-tuning continues from the last version for this long, then starts afresh."""
    fresh_start_share: float = Field(0.1, ge=0, le=1)
    """It also starts afresh when more than this share of its labels changed or left."""
    training: TrainingSettings = TrainingSettings()
    model: dict[str, ModelSettings] = {}
    dish: DishSettings = DishSettings()
    count: CountSettings = CountSettings()
    gate: GateRules = GateRules()
    report: bool = True
    """Whether each retrain writes its HTML report."""

    count_colonies: bool = False
    """Whether scoring also counts the colonies of the photos under unlabelled/."""
    unreviewed_accuracy: float = Field(0.95, ge=0, lt=1)
    """How often answers that need no review must be right. 0 calls no answer unsure."""
    rescore_days: int = Field(7, ge=0)
    """A new champion scores again the unconfirmed photos that are this young."""

    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone or get_localzone_name() or "UTC")

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @field_validator("merge_classes")
    @classmethod
    def _merges(cls, value: dict[str, list[str]]) -> dict[str, list[str]]:
        merged_into: dict[str, str] = {}
        for whole, parts in value.items():
            if not parts or not all(
                name.strip() and name.isprintable() for name in (whole, *parts)
            ):
                raise ValueError('needs lines such as "A or B" = ["A", "B"]')
            for name in (whole, *parts):
                if merged_into.setdefault(fold(name), whole) != whole:
                    raise ValueError(f"has {name} in two lines. A class can join only one")
        return value

    @field_validator("s3_endpoint", "server_url")
    @classmethod
    def _address(cls, value: str) -> str:
        if "@" in value:
            raise ValueError("must not hold a user name or password")
        if value and not re.match(r"https?://[^/]+", value):
            raise ValueError("must start with http:// or https://")
        return value.rstrip("/")

    @field_validator("s3_bucket")
    @classmethod
    def _bucket_name(cls, value: str) -> str:
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", value):
            raise ValueError("must be 3 to 63 small letters, digits, dots and hyphens")
        return value

    @field_validator("plate_id_pattern")
    @classmethod
    def _pattern(cls, value: str) -> str:
        try:
            re.compile(value)
        except re.error as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        return value

    @field_validator("timezone")
    @classmethod
    def _zone(cls, value: str) -> str:
        try:
            return value and ZoneInfo(value).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("must be a zone's name, such as Europe/Paris") from None

    @field_validator("weights_folder", "backup_folder")
    @classmethod
    def _from_home(cls, value: Path | None) -> Path | None:
        return value and home() / value.expanduser()

    @model_validator(mode="after")
    def _whole_s3_account(self) -> Self:
        given = [self.s3_endpoint, self.s3_access_key, self.s3_secret_key.get_secret_value()]
        if any(given) and not all(given):
            raise ValueError("s3_endpoint, s3_access_key and s3_secret_key go together")
        return self


def home() -> Path:
    return Path(os.environ.get("PETRI_HOME") or user_data_path("petri")).expanduser().absolute()


def written_settings() -> dict[str, Any]:
    path = home() / "petri.toml"
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except UnicodeDecodeError:
        raise PetriError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise PetriError(f"{path} is not valid TOML: {error}.") from None


def load_settings() -> Settings:
    path, written = home() / "petri.toml", written_settings()
    for key in written.keys() - Settings.model_fields.keys():
        raise PetriError(f"{path}: {key} {_no_such_setting(key)}")
    for variable in os.environ:
        key = variable.lower().removeprefix("petri_").split("__")[0]
        if variable.startswith("PETRI_") and key not in {*Settings.model_fields, *OTHER_VARIABLES}:
            raise PetriError(f"The variable {variable} {_no_such_setting(key)}")
    try:
        return Settings(**written)
    except ValidationError as error:
        raise PetriError(f"{' '.join(_complaints(error))} See {path} and PETRI_*.") from None
    except SettingsError as error:
        key = str(error).partition('"')[2].partition('"')[0]  # only its message names the field
        raise PetriError(
            f"The variable PETRI_{key.upper()} must be JSON, as every list or table in a variable."
        ) from None


def _complaints(error: ValidationError) -> Iterator[str]:
    """Never with the value, which may be a secret."""
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            yield f"{key} {_no_such_setting(str(problem['loc'][-1]))}"
        else:
            message = problem["msg"].removeprefix("Value error, ")
            yield f"The setting {key}: {message}." if key else f"The settings {message}."


def _no_such_setting(key: str) -> str:
    sections = Settings, ModelSettings, DishSettings, CountSettings
    known = {name for section in sections for name in section.model_fields} | set(vars(GateRules()))
    if key.lower() in known:
        return "is a setting, but not in this place or spelling."
    close = difflib.get_close_matches(key.lower(), sorted(known), n=1)
    return f"is not a setting. Did you mean {close[0]}?" if close else "is not a setting."
