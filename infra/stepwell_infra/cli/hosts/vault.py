"""Edits a deployment's secrets, which are one JSON object, without losing concurrent edits.

An edit is stored as a new version. The label AWSCURRENT is then moved to it from the version that
was edited. AWS refuses the move if the label is elsewhere, and the edit is then retried.
"""

import json
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from stepwell.errors import ProjectError, RequestError, StepwellError
from stepwell_infra.cli.hosts.deployment import Deployment, Refused, Service

Secrets = dict[str, str]

MAX_BYTES = 65_536
ATTEMPTS = 8
_DRAFT = "STEPWELL_DRAFT"  # A version stored without a label would get AWSCURRENT at once.


class Vault:
    def __init__(self, service: Service, arn: str) -> None:
        self._service, self._arn = service, arn

    @classmethod
    def of(cls, deployment: Deployment) -> Self:
        return cls(Service("secretsmanager", deployment.region), deployment.output("SecretsArn"))

    def names(self) -> list[str]:
        return sorted(self._read()[1])

    def edit(self, change: Callable[[Secrets], Secrets]) -> None:
        for attempt in range(ATTEMPTS):
            version, secrets = self._read()
            changed = change(secrets)
            if changed == secrets or self._replace(version, changed):
                return
            time.sleep(random.uniform(0, 0.1 * (attempt + 1)))
        raise StepwellError("Others kept changing the secrets, so nothing was stored. Try again.")

    def _read(self) -> tuple[str, Secrets]:
        reply = self._service.call("get_secret_value", SecretId=self._arn)
        with suppress(ValueError):
            if isinstance(secrets := json.loads(reply.get("SecretString", "")), dict):
                return reply["VersionId"], secrets
        raise ProjectError(
            f"{self._arn} should hold a JSON object of names and values. Mend it in the console."
        )

    def _replace(self, version: str, secrets: Secrets) -> bool:
        draft = self._draft(secrets)
        try:
            self._service.call(
                "update_secret_version_stage",
                SecretId=self._arn,
                VersionStage="AWSCURRENT",
                MoveToVersionId=draft,
                RemoveFromVersionId=version,
            )
        except Refused:
            # The label has not moved, so a concurrent edit did not cause the refusal.
            if (current := self._read()[0]) == version:
                raise
            # If boto3 retried a request that had succeeded, the draft is already current.
            return current == draft
        return True

    def _draft(self, secrets: Secrets) -> str:
        text = json.dumps(secrets, ensure_ascii=False, sort_keys=True)
        if len(text.encode()) > MAX_BYTES:
            raise RequestError("Together, the secrets would pass AWS's 64 KB. Delete some first.")
        reply = self._service.call(
            "put_secret_value", SecretId=self._arn, SecretString=text, VersionStages=[_DRAFT]
        )
        return str(reply["VersionId"])
