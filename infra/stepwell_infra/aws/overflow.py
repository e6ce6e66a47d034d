"""Uploads the archives of what does not fit in `toolbox`, and grants access to them."""

from collections.abc import Sequence

from aws_cdk import Stack
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_s3_assets as assets
from constructs import Construct

from stepwell_functions.aws.overflow import PREFIX
from stepwell_infra.aws.access import Access, allow
from stepwell_infra.aws.bundles.archives import Overflow


class Archives(Construct):
    """CDK uploads each archive as an asset, and `migrate` copies it into the stack's bucket.

    The toolbox does not read the assets, since `cdk gc` may delete those of a version in use.
    """

    def __init__(
        self, scope: Construct, id: str, *, overflow: Sequence[Overflow], bucket: s3.IBucket
    ) -> None:
        super().__init__(scope, id)
        self._bucket = bucket
        self.sources: dict[str, dict[str, str]] = {}
        for sha256, part in {part.archive.sha256: part for part in overflow}.items():
            asset = assets.Asset(self, sha256[:12], path=str(part.file), asset_hash=sha256)
            source = {"Bucket": asset.s3_bucket_name, "Key": asset.s3_object_key}
            self.sources[part.archive.key] = source

    def read(self) -> Access:
        """Allow the whole prefix, as the previous version of `toolbox` has the same role."""
        if not self.sources:
            return Access()
        variables = {"STEPWELL_BUCKET": self._bucket.bucket_name}
        archives = self._bucket.arn_for_objects(f"{PREFIX}*")
        return Access(variables) | allow(["s3:GetObject"], [archives])

    def copy(self) -> Access:
        partition = Stack.of(self).partition
        arns = [f"arn:{partition}:s3:::{it['Bucket']}/{it['Key']}" for it in self.sources.values()]
        return allow(["s3:GetObject"], arns) if arns else Access()
