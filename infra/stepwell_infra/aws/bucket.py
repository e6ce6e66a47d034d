"""The private S3 bucket that holds the platform's files. It is kept when the stack is deleted."""

from aws_cdk import Duration
from aws_cdk import aws_s3 as s3
from constructs import Construct

from stepwell.host import TRANSFERS, UPLOAD_DAYS
from stepwell_infra.aws.database import KEEP


def bucket(scope: Construct, id: str) -> s3.Bucket:
    return s3.Bucket(
        scope,
        id,
        block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
        encryption=s3.BucketEncryption.S3_MANAGED,
        enforce_ssl=True,
        lifecycle_rules=[
            s3.LifecycleRule(prefix="uploads/", expiration=Duration.days(UPLOAD_DAYS)),
            # A call deletes its own transfers, so this is for those of a function that died.
            s3.LifecycleRule(prefix=TRANSFERS, expiration=Duration.days(1)),
        ],
        removal_policy=KEEP,
    )


def take_uploads_from(files: s3.Bucket, origins: list[str]) -> None:
    files.add_cors_rule(
        allowed_methods=[s3.HttpMethods.PUT],
        allowed_origins=["*"] if "*" in origins else list(dict.fromkeys(origins)),
        allowed_headers=["*"],
    )
