"""Attachments as a request or a schedule gives them, and `attachments` in stepwell.yaml."""

import base64
import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from stepwell.project.sections.strict import Config

MAX_ATTACHMENTS = 20
MAX_BYTES = 50_000_000  # For all of one run's attachments together, and for one result's files.

_S3 = re.compile(r"s3://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])(?:/(.*))?", re.DOTALL)
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def split_s3(uri: str) -> tuple[str, str]:
    """Return the bucket and the key of an s3:// URI."""
    if not (found := _S3.fullmatch(uri)):
        raise ValueError("should be like s3://BUCKET/KEY")
    return found[1], found[2] or ""


def _check_s3(uri: str) -> str:
    bucket, key = split_s3(uri.strip())
    if {".", ".."} & set(key.split("/")):
        raise ValueError("must not have . or .. as a folder")
    return f"s3://{bucket}/{key}"


S3Uri = Annotated[str, Field(max_length=1100), AfterValidator(_check_s3)]


class NewAttachment(Config):
    name: str = Field(min_length=1, max_length=255, description="Such as `invoice.pdf`.")
    media_type: str | None = Field(None, max_length=200, description="If the name does not say.")
    data: str | None = Field(None, description="The file, in base64.", repr=False)
    upload: str | None = Field(
        None, pattern=r"^upl_[0-9a-v]{24}$", description="An id from `POST /v1/uploads`."
    )
    s3: S3Uri | None = Field(None, description="An object under one of `attachments.s3`.")

    @field_validator("name")
    @classmethod
    def _on_one_line(cls, name: str) -> str:
        if _CONTROL.search(name) or not name.strip():
            raise ValueError("must not be blank, or hold a control character")
        return name.strip()

    @field_validator("data")
    @classmethod
    def _is_base64(cls, data: str | None) -> str | None:
        """Normalize base64.

        Line breaks, a data URL's prefix and the URL-safe alphabet are accepted.
        """
        if data is None:
            return None
        start = url.end() if (url := _DATA_URL.match(data)) else 0
        plain = "".join(data[start:].split()).replace("-", "+").replace("_", "/")
        plain += "=" * (-len(plain) % 4)
        try:
            base64.b64decode(plain, validate=True)
        except ValueError:
            raise ValueError("is not base64") from None
        return plain

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.data, self.upload, self.s3].count(None) != 2:
            raise ValueError("needs exactly one of data, upload and s3")
        return self


NewAttachments = Annotated[list[NewAttachment], Field(max_length=MAX_ATTACHMENTS)]


def _lasting(attachments: list[NewAttachment]) -> list[NewAttachment]:
    if any(attachment.upload for attachment in attachments):
        raise ValueError("an upload serves one run, so a schedule needs data or s3")
    return attachments


LastingAttachments = Annotated[NewAttachments, AfterValidator(_lasting)]


def _keeps_tenants_apart(prefix: str) -> str:
    """Require a slash after `{tenant}`, or the tenant `a` could name the objects of `ab`."""
    prefix += "/" if prefix.endswith("{tenant}") else ""
    if re.search(r"\{tenant\}[^/]", prefix):
        raise ValueError("must have a / after {tenant}")
    return prefix


class Attachments(Config):
    """`attachments` in stepwell.yaml."""

    # The prefixes under which a run may name objects. `{tenant}` stands for the run's tenant.
    s3: list[Annotated[S3Uri, AfterValidator(_keeps_tenants_apart)]] = []

    def allows(self, uri: str, tenant: str) -> bool:
        return any(uri.startswith(prefix.replace("{tenant}", tenant)) for prefix in self.s3)
