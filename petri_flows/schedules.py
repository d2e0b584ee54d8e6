"""When the flows start by themselves."""

from dataclasses import replace
from datetime import timedelta

from prefect.schedules import Cron, Interval, Schedule

from petri_core.errors import PetriError
from petri_core.settings import Settings


def schedules_of(settings: Settings) -> dict[str, list[Schedule]]:
    """With a slug, a schedule that staff paused stays paused when it is registered again."""
    crons = {"retrain": settings.retrain_cron, "tidy": settings.tidy_cron}
    crons |= {"backup": settings.backup_cron} if settings.backup_folder else {}
    schedules = {
        "score": [Interval(timedelta(minutes=settings.score_minutes), slug="waiting-photos")]
    }
    for name, cron in crons.items():
        try:
            schedules[name] = [Cron(cron, timezone=settings.zone().key, slug="nightly")]
        except ValueError:
            raise PetriError(f'{name}_cron is not a cron line. "0 2 * * *" is 02:00.') from None
    counter = replace(schedules["retrain"][0], slug="nightly-count", parameters={"task": "count"})
    schedules["retrain"].append(counter)
    return schedules
