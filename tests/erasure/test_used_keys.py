"""A request that is delivered again after its run was deleted starts nothing."""

import pytest

from tests.api.wire import problem
from tests.triggers.messages import deliver, sqs

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def post(world, path, key, **body):
    return await world.api.post(path, json=body, headers={"Idempotency-Key": key})


@pytest.mark.parametrize("path", ["/v1/users/{}", "/v1/sessions/s?user={}"])
async def test_a_key_outlives_its_run_and_names_nobody(world, user, path):
    key, request = f"order-of-{user}", {"input": "charge", "user": user, "session": "s"}
    message = sqs(request)
    run = (await post(world, "/v1/runs", key, **request)).json()
    assert await deliver(world.stepwell, message) == []
    await world.settled()
    assert (await world.api.delete(path.format(user))).status_code == 200

    problem(await post(world, "/v1/runs", key, **request), 409, "idempotency_key_used")
    assert await deliver(world.stepwell, message) == [], "it is not sent to the dead-letter queue"
    assert world.sql("SELECT id FROM runs WHERE user_id = %s", user) == []
    assert world.sql("SELECT id FROM sessions WHERE user_id = %s", user) == []
    assert "used_keys" not in world.tables_with(user, run["id"])

    for other in ({"user": f"{user}2"}, {"tenant": "other"}):
        assert (await post(world, "/v1/runs", key, **request | other)).status_code == 202
    assert (await post(world, "/v1/runs", "another key", **request)).status_code == 202


async def test_a_key_outlives_its_batch(world, user):
    request = {"items": [{"input": "charge"}], "user": user}
    assert (await post(world, "/v1/batches", "nightly", **request)).is_success
    await world.erase(user)
    problem(await post(world, "/v1/batches", "nightly", **request), 409, "idempotency_key_used")
