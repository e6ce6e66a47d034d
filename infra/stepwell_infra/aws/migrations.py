"""Orders a deploy: first the schema, then the functions' aliases, then the definitions.

New code therefore never meets old tables, and no run needs code that is not live yet.
"""

from collections.abc import Mapping

from aws_cdk import CustomResource, Duration
from aws_cdk import aws_rds as rds
from constructs import Construct, IDependable

from stepwell_infra.aws.functions import Functions

# If `migrate` died without answering, CloudFormation would otherwise wait for an hour.
_TIMEOUT = Duration.minutes(20)


class Migrations(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        functions: Functions,
        *,
        cluster: rds.IDatabaseCluster | None,
        archives: Mapping[str, object],
        after: list[IDependable],
    ) -> None:
        super().__init__(scope, id)
        self._functions = functions
        properties: dict[str, object] = {"Archives": archives} if archives else {}
        if cluster:
            properties["Cluster"] = cluster.cluster_identifier
        self.schema = self._phase("schema", properties)
        self.schema.node.add_dependency(*after)
        self.definitions = self._phase("definitions", {})
        for alias in functions.live.values():
            assert alias.node.default_child
            alias.node.default_child.node.add_dependency(self.schema)
            self.definitions.node.add_dependency(alias.node.default_child)

    def _phase(self, phase: str, properties: Mapping[str, object]) -> CustomResource:
        revision = self._functions.revision("migrate", "toolbox")
        return CustomResource(
            self,
            phase,
            resource_type="Custom::StepwellMigration",
            service_token=self._functions.all["migrate"].function_arn,
            service_timeout=_TIMEOUT,
            properties={"Phase": phase, "Revision": revision, **properties},
        )
