"""Builds the folders that become Lambda's zips. The same inputs always give the same bytes."""

from stepwell_infra.aws.bundles.deployable import check_deployable
from stepwell_infra.aws.bundles.functions import Bundle, Bundles, build

__all__ = ["Bundle", "Bundles", "build", "check_deployable"]
