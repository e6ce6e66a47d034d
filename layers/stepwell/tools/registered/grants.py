"""Checks that the operator allows the secrets, addresses and functions that a manifest uses."""

import httpx

from stepwell.errors import ToolError
from stepwell.project.config import ProjectConfig
from stepwell.project.variables import names_in
from stepwell.tools.http import guard
from stepwell.tools.registered.manifest import Http, Manifest


def check_grants(manifest: Manifest, config: ProjectConfig, tenant: str) -> None:
    if manifest.function and manifest.function not in config.registered.functions:
        raise ToolError("function: registered.functions in stepwell.yaml does not list this ARN.")
    if manifest.http:
        url = _origin(manifest.http)
        guard.check_url(url, config.network.allow)
        for name in secrets_of(manifest.http):
            _check_secret(name, url, config, tenant)


def secrets_of(http: Http) -> list[str]:
    return [name for value in http.headers.values() for name in names_in(value)]


def _origin(http: Http) -> httpx.URL:
    try:
        url = httpx.URL(http.origin)
        return url.copy_with(host=url.host)
    except (httpx.InvalidURL, UnicodeError):
        raise ToolError("http.url: its host or port is not valid.") from None


def _check_secret(name: str, url: httpx.URL, config: ProjectConfig, tenant: str) -> None:
    grant, host = config.registered.secrets.get(name), url.netloc.decode("ascii")
    hosts = [it.lower().removesuffix(":443") for it in grant.hosts] if grant else []
    if not grant or host not in hosts or not (grant.tenants is None or tenant in grant.tenants):
        raise ToolError(
            f"http.headers: registered.secrets in stepwell.yaml does not let this tenant send "
            f"{name} to {host}."
        )
    if url.scheme != "https" and not guard.is_listed(url.host, config.network.allow):
        raise ToolError(f"http.url: {name} is a secret, so it is sent only over https.")
