"""Tells people what they should know, through Prefect's own automations."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from prefect.blocks.notifications import SlackWebhook
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import StateType
from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.events.actions import ChangeFlowRunState, SendNotification
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.variables import Variable
from pydantic import SecretStr

from petri_core.errors import PetriError
from petri_core.fingerprint import fingerprint
from petri_core.settings import Settings
from petri_core.storage.tables import now

TAG = "petri"
IDLE = "Idle"
NOTICE, RETRAINED = "petri.notice", "petri.retrained"
HEARTBEAT_SECONDS = 30
# A fault that every ten-minute run meets is told once in this time.
QUIET_TIME = timedelta(hours=20)
SENT = "petri-notices-sent"
BLOCK = "petri-notices"

_OURS: Any = {"prefect.resource.id": f"prefect.tag.{TAG}", "prefect.resource.role": "tag"}
_RUN = "prefect.flow-run"


def tell(subject: str, text: str, *, once: bool = True) -> None:
    """With `once`, the same text is not sent again within `QUIET_TIME`."""
    if (context := FlowRunContext.get()) is None or context.flow_run is None:
        return
    if once:
        stored: Any = Variable.get(SENT, default={})
        recent = (now() - QUIET_TIME).timestamp()
        sent = {mark: moment for mark, moment in stored.items() if moment > recent}
        if fingerprint(text) in sent:
            return
        newest = dict(list(sent.items())[-50:]) | {fingerprint(text): now().timestamp()}
        Variable.set(SENT, newest, overwrite=True)
    run = {"prefect.resource.id": f"{_RUN}.{context.flow_run.id}"}
    emit_event(NOTICE, run, payload={"subject": subject, "text": text})


def tell_retrained() -> None:
    if FlowRunContext.get():
        emit_event(RETRAINED, {"prefect.resource.id": "petri.lab"})


def register_automations(client: SyncPrefectClient, settings: Settings) -> None:
    """One that an admin has switched off stays off."""
    wanted = [_crash_watch(settings), *_notifications(settings)]
    existing = {a.name: a for a in client.read_automations() if a.name.startswith("petri: ")}
    for automation in wanted:
        if old := existing.pop(automation.name, None):
            automation.enabled = old.enabled
            # Updating restarts the count of silent days, so it is done only when needed.
            if _essence(old) != _essence(automation):
                client.update_automation(old.id, automation)
        else:
            client.create_automation(automation)
    for old in existing.values():
        client.delete_automation(old.id)


def _essence(automation: AutomationCore) -> object:
    return automation.model_dump(include={"trigger", "actions"}, exclude={"trigger": {"id"}})


def _crash_watch(settings: Settings) -> AutomationCore:
    endings = ("Completed", IDLE, "Failed", "Cancelled", "Crashed")
    return AutomationCore(
        name="petri: mark dead runs as crashed",
        trigger=EventTrigger(
            after={f"{_RUN}.heartbeat"},
            expect={f"{_RUN}.{event}" for event in ("heartbeat", *endings)},
            match_related=_OURS,
            for_each={"prefect.resource.id"},
            posture=Posture.Proactive,
            within=timedelta(seconds=settings.crash_after_seconds),
        ),
        actions=[
            ChangeFlowRunState(
                state=StateType.CRASHED,
                message="The run stopped with its worker. The next run goes on where it left off.",
            )
        ],
    )


def _notifications(settings: Settings) -> list[AutomationCore]:
    if settings.notify_url is None:
        with suppress(ValueError):  # there was none
            SlackWebhook.delete(BLOCK)
        return []
    address = settings.notify_url.get_secret_value()
    from apprise import Apprise

    if not Apprise().add(address):
        raise PetriError(
            "notify_url is not an address that Apprise knows. Use, for one, "
            "mailtos://user:password@example.org?to=lab@example.org, or a Slack or Teams webhook."
        )
    # Prefect has no general block. Despite its name, this one hands any address to Apprise.
    block: Any = SlackWebhook(url=SecretStr(address)).save(BLOCK, overwrite=True)
    silence = timedelta(hours=settings.silent_hours)
    messages = {
        "tell of promotions and faults": (
            EventTrigger(expect={NOTICE}),
            "{{ event.payload.subject }}",
            "{{ event.payload.text }}",
        ),
        "tell of crashes": (
            EventTrigger(expect={f"{_RUN}.Crashed"}, match_related=_OURS),
            "a run crashed",
            "The run '{{ flow_run.name }}' crashed. {{ flow_run.state.message }}",
        ),
        "tell of missing nights": (
            EventTrigger(expect={RETRAINED}, posture=Posture.Proactive, within=silence),
            "no retrain has finished",
            f"No retrain has finished for {settings.silent_hours:g} hours. Run `petri doctor`.",
        ),
    }
    return [
        AutomationCore(
            name=f"petri: {name}",
            trigger=trigger,
            actions=[
                SendNotification(block_document_id=block, subject=f"petri: {subject}", body=body)
            ],
        )
        for name, (trigger, subject, body) in messages.items()
    ]
