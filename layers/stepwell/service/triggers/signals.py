"""Sends the signal that a trigger's or a hook's templates make of a message."""

import logging

from pydantic import ValidationError

from stepwell.errors import Conflict, RequestError
from stepwell.project.sections.triggers import Trigger
from stepwell.project.sections.webhooks import Hook
from stepwell.project.templates import render
from stepwell.project.validation_errors import describe_errors
from stepwell.runs import signals
from stepwell.runs.platform import Platform
from stepwell.runs.signals import Signal
from stepwell.service.triggers.queues import mapped, tenant_named
from stepwell.text import Json

log = logging.getLogger(__name__)


async def send_signal(
    platform: Platform, trigger: Trigger | Hook, values: Json, *, source: str
) -> bool:
    """Send the message's signal, and return whether it was the first for its key.

    A different second signal is logged and audited, but not raised, since its sender would only
    deliver it again.
    """
    tenant = tenant_named(mapped(trigger, values).get("tenant"))
    about = {"tenant": tenant, "source": source}
    try:
        receipt = await signals.send(platform, tenant, _signal(trigger, values), source=source)
    except Conflict:
        log.warning("Signal ignored: its key has had a different one", extra=about)
        return False
    about |= {"signal": receipt.id, "status": receipt.status}
    log.info("Signal sent", extra=about)
    for run in receipt.runs:
        log.info("Run woken", extra={**about, "run": run})
    return receipt.status != "duplicate"


def _signal(trigger: Trigger | Hook, values: Json) -> Signal:
    templates = trigger.signal
    assert templates
    fields = {"key": render("signal.key", templates.key, values).strip()}
    error = render("signal.error", templates.error, values).strip() if templates.error else ""
    if error:
        fields["error"] = error
    elif templates.result:
        fields["result"] = render("signal.result", templates.result, values).strip()
    else:
        fields["result"] = values["text"]
    user = render("signal.user", templates.user, values).strip() if templates.user else ""
    if user:
        fields["user"] = user
    try:
        return Signal.model_validate(fields)
    except ValidationError as invalid:
        raise RequestError(f"signal.{' '.join(describe_errors(Signal, invalid))}") from None
