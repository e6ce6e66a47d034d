"""The CDK constructs that deploy Stepwell. They load on first use, since CDK starts Node."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from stepwell.errors import ProjectError

if TYPE_CHECKING:
    from stepwell_infra.aws.platform import AgentPlatform

__all__ = ["AgentPlatform"]


def require_cdk() -> None:
    if not find_spec("aws_cdk"):
        raise ProjectError(
            "Deploying needs Stepwell's `aws` extra. In Stepwell's own folder, run: "
            "pip install '.[aws]'"
        )


def __getattr__(name: str) -> Any:
    if name != "AgentPlatform":
        raise AttributeError(name)
    require_cdk()
    from stepwell_infra.aws.platform import AgentPlatform

    return AgentPlatform
