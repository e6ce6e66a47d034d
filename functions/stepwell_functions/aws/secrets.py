"""Reads secrets from Secrets Manager. A changed value reaches a warm function within a minute.

Powertools has such a cache, but it imports boto3, which would slow every function's cold start.
"""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping

from stepwell.redaction import remember, remember_fields, remember_variables
from stepwell_functions.aws.services import call_now

FRESH_SECONDS = 60
_cache: dict[str, tuple[float, str]] = {}  # When each secret was read, and its value, by ARN.
# A secret with one of these names stays out of the environment. It would change how Lambda, Python,
# the AWS clients or Stepwell work, or a stdio MCP server would inherit it.
_RESERVED = re.compile(
    r"(AWS_|LAMBDA_|STEPWELL_|POWERTOOLS_|PYTHON|LD_|_).*|HOME|LANG|LOGNAME|PATH|SHELL|TERM|TZ|USER"
)


def read_secret(variable: str, *, fresh: bool = False) -> str:
    """Return the secret whose ARN is in this environment variable. `fresh` bypasses the cache."""
    arn = os.environ[variable]
    if fresh or arn not in _cache or time.time() - _cache[arn][0] > FRESH_SECONDS:
        value = call_now("secretsmanager", "get_secret_value", SecretId=arn)["SecretString"]
        _cache[arn] = time.time(), value
        (remember_fields if value.startswith("{") else remember)(value)
    return _cache[arn][1]


class ProjectSecrets(Mapping[str, str]):
    """The values that `stepwell secrets set` has stored, which share one JSON secret."""

    def __getitem__(self, name: str) -> str:
        return self.read()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.read())

    def __len__(self) -> int:
        return len(self.read())

    def read(self) -> dict[str, str]:
        values: dict[str, str] = json.loads(read_secret("STEPWELL_SECRETS"))
        remember_variables(values)
        return values


def exportable_secrets() -> dict[str, str]:
    """Return the project's secrets that may be environment variables.

    The secret may have been edited outside Stepwell, so it can hold what no variable can.
    """
    return {
        name: value
        for name, value in ProjectSecrets().read().items()
        if is_exportable(name) and isinstance(value, str) and "\0" not in value
    }


def is_exportable(name: str) -> bool:
    return name.isidentifier() and not _RESERVED.fullmatch(name)
