"""Reads secrets from Secrets Manager. A changed value reaches a warm function within a minute."""

import json
import os
from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING

from stepwell.redaction import remember, remember_fields, remember_variables
from stepwell_functions.aws.services import call_now

if TYPE_CHECKING:
    from aws_lambda_powertools.utilities.parameters import BaseProvider

FRESH_SECONDS = 60


@cache
def _provider() -> "BaseProvider":
    """Return the Powertools provider that caches secrets.

    It is built on first use because it imports boto3, which the local host does not need.
    Powertools' own `SecretsProvider` would not register values for redaction or translate errors.
    """
    from aws_lambda_powertools.utilities.parameters import BaseProvider

    class Provider(BaseProvider):
        # These two methods are Powertools' documented interface for a custom provider.
        def _get(self, name: str, **sdk_options: object) -> str:
            reply = call_now("secretsmanager", "get_secret_value", SecretId=name)
            value: str = reply["SecretString"]
            (remember_fields if value.startswith("{") else remember)(value)
            return value

        def _get_multiple(self, path: str, **sdk_options: object) -> dict[str, str]:
            raise NotImplementedError("Secrets are read one at a time.")

    return Provider()  # type: ignore[no-untyped-call]


def read_secret(variable: str, *, fresh: bool = False) -> str:
    """Return the secret whose ARN is in this environment variable. `fresh` bypasses the cache."""
    from aws_lambda_powertools.utilities.parameters import GetParameterError

    try:
        return str(_provider().get(os.environ[variable], max_age=FRESH_SECONDS, force_fetch=fresh))
    except GetParameterError as error:
        # Powertools wraps every failure. Callers need the `AwsError`, which is retried.
        raise error.__context__ or error from None


class ProjectSecrets(Mapping[str, str]):
    """The values that `stepwell secrets set` has stored, which share one JSON secret."""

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
