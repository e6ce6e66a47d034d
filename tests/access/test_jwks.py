import asyncio

import pytest
from pydantic import ValidationError

from stepwell.access.jwks import FRESH_SECONDS, PAUSE_SECONDS, USABLE_SECONDS, KeySet
from stepwell.errors import Unavailable
from stepwell.project.sections.access import Issuer
from tests.access.issuer import issuing


async def test_keys_are_cached_rotated_and_outlast_an_outage():
    with issuing() as provider:
        now = 0
        keys = KeySet(Issuer(url=provider.url, audience="shop"), lambda: now)
        assert all(await asyncio.gather(*(keys.find("rsa") for _ in range(5))))
        provider.add_key("new")
        assert not await keys.find("new")
        assert provider.asked == ["/.well-known/openid-configuration", "/keys"]

        now += PAUSE_SECONDS
        assert await keys.find("new")
        del provider.keys["rsa"]
        now += FRESH_SECONDS + 1
        assert not await keys.find("rsa")

        provider.is_down = True
        now += FRESH_SECONDS + 1
        assert await keys.find("new")
        with pytest.raises(Unavailable):
            await keys.find("newer")
        now += USABLE_SECONDS
        with pytest.raises(Unavailable):
            await keys.find("new")


async def test_discovery_must_name_the_issuer_that_was_asked():
    with issuing() as provider, pytest.raises(Unavailable):
        await KeySet(Issuer(url=f"{provider.url}/", audience="shop")).find("rsa")


@pytest.mark.parametrize(
    "mistake",
    [
        {"url": "http://login.example.test"},
        {"audience": []},
        {"algorithms": ["HS256"]},
        {"claims": {"role": "groups"}, "roles": {"root": "owner"}},
        {"roles": {"staff": "admin"}},
        {"tenant": "acme", "claims": {"tenant": "org"}},
    ],
)
def test_an_unsafe_issuer_is_refused(mistake):
    sound = {"url": "https://login.example.test", "audience": "shop"}
    Issuer(**sound)
    with pytest.raises(ValidationError):
        Issuer(**sound | mistake)
