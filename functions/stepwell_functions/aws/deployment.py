"""Runs `migrate` as a CloudFormation custom resource, which each deploy calls twice.

The `schema` phase comes before the functions' aliases move, so that new code never meets old
tables. The `definitions` phase comes after, so that no run needs code that is not live yet.

The database outlives the stack. A new stack that finds it in use, or lacks the key to what is
encrypted in it, is refused. Otherwise the stack takes up the work that the last one left.
"""

import asyncio
import hashlib
import os
from collections.abc import Awaitable, Callable

from stepwell.errors import ProjectError, StepwellError
from stepwell.service.recovery import resume_work
from stepwell.store import ownership
from stepwell.store.database import Connection, Row
from stepwell.text import Json
from stepwell_functions.aws import express, express_checks, overflow
from stepwell_functions.aws.cloudformation import HOW_TO_MOVE, respond
from stepwell_functions.aws.database import keep_login
from stepwell_functions.runtime import Runtime, logger

_HAS_ENCRYPTED_DATA = """
    SELECT FROM stepwell.tokens
    UNION ALL SELECT FROM stepwell.destinations WHERE sealed IS NOT NULL
    UNION ALL SELECT FROM stepwell.definitions WHERE starts_with(name, 'registered/')
    UNION ALL SELECT FROM stepwell.runs
    LIMIT 1
"""


async def deploy(runtime: Runtime, event: Json, migrate: Callable[[Json], Awaitable[Json]]) -> Json:
    failure = None
    try:
        phase = event["ResourceProperties"]["Phase"]
        if event["RequestType"] != "Delete":
            if phase == "schema":
                await _check_database(runtime, event)
                await _take_database(runtime, _deployment_id(event))
                await _publish_archives(event)
            await _run_phase(runtime, phase, migrate)
            if phase == "definitions" and event["RequestType"] == "Create":
                await resume_work(runtime.database, runtime.host)
        elif phase == "schema":
            await _release_database(runtime, event)
    except Exception as error:
        logger.exception("The deploy failed")
        failure = error.message if isinstance(error, StepwellError) else repr(error)
    await respond(event, failure)
    return {}


async def _publish_archives(event: Json) -> None:
    sources = event["ResourceProperties"].get("Archives", {})
    previous = event.get("OldResourceProperties", {}).get("Archives", {})
    await asyncio.to_thread(overflow.publish, sources, previous=previous)


async def _run_phase(
    runtime: Runtime, phase: str, migrate: Callable[[Json], Awaitable[Json]]
) -> None:
    defaults = {
        "default_model": os.environ["STEPWELL_DEFAULT_MODEL"],
        "default_embedding_model": os.environ["STEPWELL_DEFAULT_EMBEDDING_MODEL"],
    }
    for warning in (await migrate({"only": phase, **defaults}))["warnings"]:
        logger.warning(warning)
    if phase == "schema":
        await _admit_functions(runtime)


async def _check_database(runtime: Runtime, event: Json) -> None:
    """Refuse a database that is unfit, before anything is written to it.

    `guard` stops the settings that replace a cluster. An app can also replace it by overriding one
    of its properties, which shows here as a new cluster with no tables. The old cluster has tables,
    so the rollback to it passes.
    """
    cluster = event["ResourceProperties"].get("Cluster")
    before = event.get("OldResourceProperties", {}).get("Cluster")
    async with await runtime.database.as_owner() as owner:
        if event["RequestType"] == "Update" and cluster and cluster != before:
            is_empty = await owner.execute("SELECT WHERE to_regnamespace('stepwell') IS NULL")
            if is_empty.rowcount:
                raise ProjectError(
                    f"This deploy would replace the cluster with an empty one. {HOW_TO_MOVE}"
                )
        if express.is_express():
            await express_checks.check_owner(owner)


async def _admit_functions(runtime: Runtime) -> None:
    """Create the login of the other functions."""
    async with await runtime.database.as_owner() as owner:
        await (express.create_login(owner) if express.is_express() else keep_login(owner))
    if express.is_express():
        await express_checks.check_login(patience=runtime.settings.database_seconds)


def _deployment_id(event: Json) -> str:
    """Return an id that stays the same when the stack is destroyed and deployed again."""
    region, account = event["StackId"].split(":")[3:5]
    return f"{os.environ['STEPWELL_DEPLOYMENT']} ({account}, {region})"


async def _take_database(runtime: Runtime, id: str) -> None:
    secret = os.environ["STEPWELL_TOKEN_KEY_SECRET"]
    digest = hashlib.sha256((await runtime.host.token_key()).encode()).hexdigest()
    async with await runtime.database.as_owner() as owner, ownership.locked_host(owner) as host:
        is_another_deployment = host["kind"] == "deployment" and host["id"] != id
        if is_another_deployment or (host["kind"] == "local" and not host["is_silent"]):
            raise ownership.in_use(host)
        await _check_token_key(owner, host, secret=secret, digest=digest)
        await ownership.take(owner, kind="deployment", id=id)
        sql = "UPDATE stepwell.host SET token_key_secret = %s, token_key_digest = %s"
        await owner.execute(sql, [secret, digest])


async def _check_token_key(owner: Connection, host: Row, *, secret: str, digest: str) -> None:
    """Refuse a stack whose key cannot decrypt the data in the database.

    A new value in the same secret is taken as deliberate. Another secret is accepted if it holds a
    copy of the old value.
    """
    if host["token_key_secret"] in (None, secret) or host["token_key_digest"] == digest:
        return
    if (await owner.execute(_HAS_ENCRYPTED_DATA)).rowcount:
        raise ProjectError(
            "This database's secrets are encrypted with the key of an earlier stack. Set "
            f"aws.token_key_secret to {host['token_key_secret']} in stepwell.yaml. If that key "
            "is lost, give them up with: UPDATE stepwell.host SET token_key_secret = NULL"
        )


async def _release_database(runtime: Runtime, event: Json) -> None:
    """Record that this stack has left the database, whose data stays.

    Errors are only logged, since an unreachable database must not block the stack's deletion.
    """
    try:
        async with await runtime.database.as_owner() as owner:
            await ownership.release(owner, _deployment_id(event))
    except Exception:
        logger.exception("The database still names this deployment as its host")
