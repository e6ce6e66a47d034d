"""Secrets Manager. A changed value reaches a warm function within a minute."""

import json
import os
import time
from collections.abc import Iterator, Mapping

from stepwell.redaction import remember, remember_fields, remember_variables
from stepwell_functions.aws.services import call_now

FRESH_SECONDS = 60
_cache: dict[str, tuple[float, str]] = {}


def read_secret(variable: str, *, fresh: bool = False) -> str:
    """The value of the secret whose ARN is in this environment variable."""
    arn = os.environ[variable]
    if fresh or arn not in _cache or time.time() - _cache[arn][0] > FRESH_SECONDS:
        value = call_now("secretsmanager", "get_secret_value", SecretId=arn)["SecretString"]
        _cache[arn] = time.time(), value
        (remember_fields if value.startswith("{") else remember)(value)
    return _cache[arn][1]


class ProjectSecrets(Mapping[str, str]):
    """What `stepwell secrets set` has stored: one JSON object of names and values."""

    def __getitem__(self, name: str) -> str:
        return self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def _all(self) -> dict[str, str]:
        values: dict[str, str] = json.loads(read_secret("STEPWELL_SECRETS"))
        remember_variables(values)
        return values
