import asyncio
import json
import os
import stat
import sys

import httpx
import pytest

from stepwell.errors import LoginNeeded, StepwellError
from stepwell.project.sections.auth import Auth
from stepwell.tools.auth import authorization
from tests.api.wire import OWNER, bearer, problem
from tests.observe import eventually, sql
from tests.tools.auth.provider import SECRET

pytestmark = pytest.mark.asyncio(loop_scope="module")


def query(world, statement):
    return sql(world.stepwell.database_url, statement)


async def for_api(world, user=None, **settings):
    """As the REST adapter asks for it, at a provider whose endpoints are given."""
    url, host = world.provider.url, world.stepwell.host
    auth = Auth(token_url=f"{url}/token", **settings)
    scope = host.runtime.database.tenant("default")
    return await authorization(auth, "crm", f"{url}/api", host, scope, user)


async def me(world, auth):
    async with httpx.AsyncClient(auth=auth, timeout=60) as http:
        return (await http.get(f"{world.provider.url}/api/me")).json()["name"]


def machine(world, name, secret=SECRET):
    return for_api(world, type="client_credentials", client_id=name, client_secret=secret)


async def test_each_user_logs_in_once_and_keeps_to_their_own_token(world):
    ann, bob = [await world.ask("mail", user=user) for user in ("ann", "bob")]
    assert (ann.status, ann.pending[0].kind) == ("waiting", "authorization")
    assert (await world.log_in(ann, "Ann")).output == "Ann"
    assert (await world.stepwell.wait(bob)).status == "waiting"
    assert (await world.log_in(bob, "Bob")).output == "Bob"
    again = await asyncio.gather(*(world.ask("mail", user=user) for user in ("ann", "bob", "ann")))
    assert [run.output for run in again] == ["Ann", "Bob", "Ann"]
    for user in ("ann", None):
        elsewhere = await world.ask("mail", user=user, tenant="other")
        assert elsewhere.pending or "stepwell mcp login mail" in elsewhere.output


async def test_the_projects_login_serves_no_user_unless_it_is_shared(world):
    assert (await world.ask("mail")).output == "mail-operator"
    assert (await world.ask("team", user="cy", tenant="other")).output == "team-operator"
    assert (await world.ask("robot", user="cy")).output == "robot"


async def test_an_api_takes_both_kinds_of_login_and_cannot_show_the_token(world):
    run = await world.log_in(await world.ask("desk", user="ann"), "Ann")
    assert json.loads(run.output) == {"name": "Ann", "sent": "Bearer [secret]"}
    assert "stepwell mcp login desk" in (await world.ask("desk")).output
    login = (await world.api.post("/v1/logins", json={"source": "desk"})).json()
    await world.visit(login["url"], "Operator")
    assert json.loads((await world.ask("desk")).output)["name"] == "Operator"


async def test_one_login_settles_every_call_that_waits_and_its_state_works_once(world):
    first, second = [await world.ask("mail", user="<b>dee") for _ in range(2)]
    callback = await world.redirect(first.pending[0].details["url"], **{"as": "Dee"})
    pages = await asyncio.gather(world.open(callback), world.open(callback))
    [page] = [page for page in pages if page.status_code == 200]
    assert "&lt;b&gt;dee" in page.text and "<b>" not in page.text
    assert [(await world.stepwell.wait(run)).output for run in (first, second)] == ["Dee", "Dee"]


async def test_a_late_or_unknown_state_is_refused_and_approving_gives_a_new_link(world):
    run = await world.ask("mail", user="eve")
    callback = await world.redirect(old := run.pending[0].details["url"], **{"as": "Eve"})
    query(world, "UPDATE logins SET expires_at = now() WHERE user_id = 'eve' RETURNING id")
    bare = callback.partition("?")[0]
    for url in (callback, bare, f"{bare}?state=%00%ff&code=x"):
        page = await world.open(url)
        assert (page.status_code, "expired or has been used" in page.text) == (400, True)
    run = await world.stepwell.decide(run, approve=True)
    assert run.pending[0].details["url"] != old
    assert (await world.log_in(run, "Eve")).output == "Eve"


async def test_a_refusal_at_the_provider_is_told_to_the_model(world):
    run = await world.ask("mail", user="fay")
    callback = await world.redirect(run.pending[0].details["url"], refuse="access_denied")
    assert (await world.open(callback)).status_code == 400
    assert "did not log in" in (await world.stepwell.wait(run)).output


async def test_two_workers_refresh_one_token_once_with_no_transaction_open(world):
    provider = world.provider
    code = {"type": "authorization_code", "authorization_url": f"{provider.url}/authorize"}
    one, other = [await for_api(world, "gus", client_id="crm", **code) for _ in range(2)]
    with pytest.raises(LoginNeeded) as need:
        await me(world, one)
    await world.visit((await need.value.begin()).url, "Gus")
    assert await me(world, other) == "Gus"
    del provider.access[provider.issued[-2]], provider.grants[:], provider.seen[:]
    open_transactions = []

    async def once_both_are_refused():
        await eventually(lambda: len(provider.seen) == 2)
        await asyncio.sleep(0.3)
        activity = """SELECT pid FROM pg_stat_activity
                      WHERE state = 'idle in transaction' AND datname = current_database()"""
        open_transactions.extend(query(world, activity))

    provider.before_token = once_both_are_refused
    try:
        assert await asyncio.gather(me(world, one), me(world, other)) == ["Gus", "Gus"]
    finally:
        provider.before_token = None
    assert [grant["grant_type"] for grant in provider.grants] == ["refresh_token"]
    assert open_transactions == [] and "resource" not in provider.grants[0]


async def test_client_credentials_are_kept_and_a_wrong_secret_is_explained(world):
    del world.provider.grants[:]
    assert [await me(world, await machine(world, "hal")) for _ in range(2)] == ["hal", "hal"]
    assert len(world.provider.grants) == 1
    with pytest.raises(StepwellError, match=r"'crm' could not be authorized: .*invalid_grant"):
        await me(world, await machine(world, "ida", "wrong"))
    with pytest.raises(StepwellError, match="crm: auth: NO_SUCH_SECRET is not set"):
        await machine(world, "ida", "${NO_SUCH_SECRET}")


async def test_a_token_is_not_sent_to_another_origin(world):
    sent = []

    def elsewhere(request):
        sent.append("authorization" in request.headers)
        return httpx.Response(200)

    auth, url = await machine(world, "jo"), httpx.URL(world.provider.url)
    async with httpx.AsyncClient(auth=auth, transport=httpx.MockTransport(elsewhere)) as http:
        for change in ({}, {"port": 1}, {"host": "localhost"}, {"scheme": "https"}):
            await http.get(url.copy_with(**change))
    assert sent == [True, False, False, False]


async def test_a_token_copied_to_another_row_does_not_open(world):
    for user in ("kim", "lee"):
        await world.log_in(await world.ask("mail", user=user), user.title())
    kims = "SELECT sealed FROM tokens WHERE user_id = 'kim' AND expires_at IS NULL"
    query(world, f"UPDATE tokens SET sealed = ({kims}) WHERE user_id = 'lee' RETURNING key")
    assert (await world.log_in(await world.ask("mail", user="lee"), "Lee")).output == "Lee"


async def test_no_token_is_in_the_database_or_a_log(world):
    await world.log_in(await world.ask("mail", user="max"), "Max")
    data, written = world.stepwell.host.data, ""
    for table in query(world, "SELECT tablename FROM pg_tables WHERE schemaname = 'stepwell'"):
        written += str(query(world, f"SELECT * FROM {table['tablename']}"))
    written += "".join(log.read_text() for log in data.glob("*.log"))
    secrets = [SECRET, (data / "token.key").read_text(), *world.provider.issued]
    assert "Max" in written and not [secret for secret in secrets if secret in written]
    assert stat.S_IMODE((data / "token.key").stat().st_mode) == 0o600


async def test_logging_out_revokes_and_the_next_call_asks_again(world):
    await world.log_in(await world.ask("mail", user="ned"), "Ned")
    reply = await world.api.delete("/v1/logins", params={"source": "mail", "user": "ned"})
    assert reply.json() == {"source": "mail", "revoked": True}
    assert "Ned" not in world.provider.refresh.values()
    assert (await world.ask("mail", user="ned")).pending[0].kind == "authorization"


async def test_only_an_owner_changes_the_projects_login(world):
    admin = bearer((await world.api.post("/v1/keys", json={"role": "admin"})).json()["key"])
    begun = await world.api.post("/v1/logins", json={"source": "team"}, headers=admin)
    problem(begun, 403, "forbidden")
    problem(await world.api.delete("/v1/logins?source=team", headers=admin), 403, "forbidden")
    problem(await world.api.post("/v1/logins", json={"source": "robot"}), 404, "source_not_found")


async def test_the_command_logs_in_to_a_deployment(world, tmp_path):
    command = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "stepwell_infra.cli", "mcp", "login", "mail", "--tenant", "acme"),
        env=os.environ | {"STEPWELL_URL": str(world.api.base_url), "STEPWELL_API_KEY": OWNER},
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    await world.visit((await command.stdout.readline()).decode().strip(), "Acme")
    assert await command.wait() == 0
    assert (await world.ask("mail", tenant="acme")).output == "Acme"
