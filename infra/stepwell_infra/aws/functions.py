"""The Lambda functions. Each has a role of its own, and callers reach it through an alias."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from aws_cdk import Annotations, Duration, FileSystem, RemovalPolicy, Size, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from stepwell.errors import ProjectError
from stepwell.host import SANDBOX_SECONDS
from stepwell.project.load import Project
from stepwell.project.sections.aws import FunctionName
from stepwell_infra.aws.access import ALIAS, Access, allow
from stepwell_infra.aws.bedrock import DEFAULT_EMBEDDING_MODEL, DEFAULT_MODEL
from stepwell_infra.aws.bundles import Bundles
from stepwell_infra.aws.bundles.archives import storage_mb
from stepwell_infra.aws.bundles.functions import WITH_PROJECT, layer_names
from stepwell_infra.aws.capacity import Capacity
from stepwell_infra.aws.network import Network

# Each function has a memory size in megabytes and a timeout in seconds.
SIZES: dict[FunctionName, tuple[int, int]] = {
    "api": (512, 900),
    "websocket": (512, 900),
    "route": (1024, 120),
    "step": (1024, 900),
    "tool": (512, 900),
    "toolbox": (1024, 900),
    "sandbox": (1024, SANDBOX_SECONDS),
    "trigger": (512, 120),
    "upkeep": (512, 150),
    "migrate": (1024, 900),
}
# Lambda stops a chain of about 16 invocations unless the function opts out. Watchdogs and relays
# invoke their own function for as long as a run lasts, and a run's last step starts the next run.
_RECURSIVE = ("step", "upkeep", "websocket")
_SQS_DEFAULT_VISIBILITY = 30
_INTERFACES = [  # Lambda needs these actions to attach a function to a VPC.
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
]


def log_group(scope: Construct, id: str, days: int, name: str | None = None) -> logs.LogGroup:
    group = logs.LogGroup(scope, id, log_group_name=name, removal_policy=RemovalPolicy.DESTROY)
    resource = group.node.default_child
    assert isinstance(resource, logs.CfnLogGroup)
    resource.retention_in_days = days  # CDK's own property takes an enum, not a number.
    return group


class Functions(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        project: Project,
        bundles: Bundles,
        network: Network | None,
        access: dict[FunctionName, Access],
    ) -> None:
        super().__init__(scope, id)
        self._project, self._aws = project, project.aws
        self._bundles, self._network = bundles, network
        self._fingerprint = cache(lambda folder: FileSystem.fingerprint(str(folder)))
        self._layers: dict[str, lambda_.ILayerVersion] = {}
        self.roles: dict[FunctionName, iam.Role] = {}
        self.all = {name: self._function(name, access[name]) for name in SIZES}
        # A custom resource may never change its function, so `migrate` has no versions.
        self.live: dict[FunctionName, lambda_.Alias] = {
            name: self.all[name].add_alias(ALIAS) for name in SIZES if name != "migrate"
        }
        # `step` invokes `tool`, which must understand a new release's requests by then.
        step, tool = (self.live[name].node.default_child for name in ("step", "tool"))
        assert step and tool
        step.node.add_dependency(tool)
        Annotations.of(self.all["step"]).acknowledge_warning(
            "@aws-cdk/aws-lambda:snapStartRequirePublish", "Its alias publishes a version."
        )

    def revision(self, *names: FunctionName) -> str:
        """Return a hash of these functions' code and the project's stage and settings."""
        bundles = [self._bundles.functions[name] for name in names]
        parts = [self._fingerprint(path) for it in bundles for path in (it.code, *it.layers)]
        parts += [self._project.stage, self._aws.model_dump_json()]
        parts += [DEFAULT_MODEL, DEFAULT_EMBEDDING_MODEL]
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()

    def package(self, name: FunctionName) -> dict[str, Any]:
        """Return the properties with which a Lambda function runs this function's bundle."""
        bundle = self._bundles.functions[name]
        return {
            "code": self._code(bundle.code),
            "layers": [*map(self._layer, bundle.layers), *self._web_adapter(name)],
            "runtime": getattr(lambda_.Runtime, f"PYTHON_{self._aws.python.replace('.', '_')}"),
            "architecture": self._architecture(),
        }

    def _function(self, name: FunctionName, access: Access) -> lambda_.Function:
        scope = Construct(self, name)
        whole_name = f"{self._project.deployment}-{name}"
        log = log_group(scope, "Log", self._aws.log_days, f"/aws/lambda/{whole_name}")
        group = self._security_group(name)
        self.roles[name] = self._role(scope, name, access, log)
        overflow = self._bundles.functions[name].overflow
        return lambda_.Function(
            scope,
            "Function",
            function_name=whole_name,
            role=self.roles[name],
            **self.package(name),
            handler="run.sh" if name == "api" else f"stepwell_functions.{name}.handler",
            memory_size=self._aws.memory.get(name, SIZES[name][0]),
            ephemeral_storage_size=Size.mebibytes(storage_mb(overflow)) if overflow else None,
            timeout=Duration.seconds(self._seconds(name)),
            environment=self._environment(name, access.variables),
            vpc=self._network.vpc if self._network and group else None,
            security_groups=[group] if group else None,
            log_group=log,
            # Tracing needs IAM permissions, which the sandbox must not have.
            tracing=None if name == "sandbox" else lambda_.Tracing.ACTIVE,
            snap_start=self._snap_start(name),
            recursive_loop=lambda_.RecursiveLoop.ALLOW if name in _RECURSIVE else None,
        )

    def _role(
        self, scope: Construct, name: FunctionName, access: Access, log: logs.LogGroup
    ) -> iam.Role:
        role = iam.Role(scope, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        access |= allow(["logs:CreateLogStream", "logs:PutLogEvents"], [log.log_group_arn])
        for permission in self._aws.permissions.get(name, []):
            access |= allow(permission.actions, permission.resources)
        if self._security_group(name):
            access |= _attach_to_vpc()
        for statement in access.statements:
            role.add_to_policy(statement)
        return role

    def _security_group(self, name: FunctionName) -> ec2.ISecurityGroup | None:
        if not self._network or name == "sandbox":
            return None
        return self._network.toolbox_group if name == "toolbox" else self._network.group

    def _seconds(self, name: FunctionName) -> int:
        """Return the timeout, which must not exceed the visibility timeout of a queue it reads."""
        reads_others = any(trigger.queue for trigger in self._project.config.triggers.values())
        return _SQS_DEFAULT_VISIBILITY if name == "trigger" and reads_others else SIZES[name][1]

    def _snap_start(self, name: FunctionName) -> lambda_.SnapStartConf | None:
        """Enable SnapStart for `step`. By default, only importing litellm justifies the cost."""
        if name != "step":
            return None
        wanted = self._aws.snapstart
        if wanted is None:
            wanted = "litellm" in layer_names(self._project)["step"]
        return lambda_.SnapStartConf.ON_PUBLISHED_VERSIONS if wanted else None

    def _environment(self, name: FunctionName, resources: dict[str, str]) -> dict[str, str]:
        if name == "sandbox":
            return resources
        ours = resources | self._identity(name)
        if clash := sorted(ours.keys() & self._aws.environment.keys()):
            raise ProjectError(f"stepwell.yaml: aws.environment.{clash[0]}: is set by the stack.")
        return self._tuning(name) | self._aws.environment | ours

    def _identity(self, name: FunctionName) -> dict[str, str]:
        project = self._project
        variables = {"STEPWELL_STAGE": project.stage, "STEPWELL_DEPLOYMENT": project.deployment}
        if name in WITH_PROJECT:
            variables["STEPWELL_PROJECT"] = "project"
        if name == "migrate":
            variables["STEPWELL_DEFAULT_MODEL"] = DEFAULT_MODEL
            variables["STEPWELL_DEFAULT_EMBEDDING_MODEL"] = DEFAULT_EMBEDDING_MODEL
        if name == "api":
            variables |= {
                "STEPWELL_CORS_ORIGINS": ",".join(self._aws.cors),
                "AWS_LAMBDA_EXEC_WRAPPER": "/opt/bootstrap",
                "AWS_LWA_INVOKE_MODE": "response_stream",
                "AWS_LWA_READINESS_CHECK_PATH": "/healthz",
                "AWS_LWA_ASYNC_INIT": "true",
            }
        return variables

    def _tuning(self, name: FunctionName) -> dict[str, str]:
        capacity = Capacity.of(self._aws)
        caps = {
            "STEPWELL_MAX_RUNS": str(capacity.runs),
            "STEPWELL_MAX_STREAMS": str(capacity.streams),
            "STEPWELL_MAX_CALLS_IN_PLACE": str(capacity.calls_in_place),
            "STEPWELL_MAX_CONNECTIONS": str(capacity.connections),
        }
        return {} if name == "toolbox" else caps | self._pricing()

    def _pricing(self) -> dict[str, str]:
        """Return the variables that adjust cost estimates to this stack's memory and processor."""
        variables = {}
        if self._aws.memory:
            mb = {name: size for name, (size, _) in SIZES.items()} | self._aws.memory
            variables["STEPWELL_STEP_MB"] = str(mb["step"])
            variables["STEPWELL_TOOL_MB"] = str(mb["tool"] + mb["toolbox"])
        if self._aws.architecture == "x86_64":
            variables["STEPWELL_USD_PER_GB_SECOND"] = "0.0000166667"
        return variables

    def _code(self, folder: Path) -> lambda_.Code:
        return lambda_.Code.from_asset(str(folder), asset_hash=self._fingerprint(folder))

    def _layer(self, folder: Path) -> lambda_.ILayerVersion:
        """Name a layer by its content, so that a change publishes new versions of its functions."""
        id = f"Layer{self._fingerprint(folder)[:12]}"
        if id not in self._layers:
            self._layers[id] = lambda_.LayerVersion(self, id, code=self._code(folder))
        return self._layers[id]

    def _web_adapter(self, name: FunctionName) -> list[lambda_.ILayerVersion]:
        if name != "api":
            return []
        stack, kind = Stack.of(self), "Arm64" if self._aws.architecture == "arm64" else "X86"
        published = f"arn:aws:lambda:{stack.region}:753240598075:layer:LambdaAdapterLayer{kind}:27"
        arn = self._aws.web_adapter or published
        return [lambda_.LayerVersion.from_layer_version_arn(self, "WebAdapter", arn)]

    def _architecture(self) -> lambda_.Architecture:
        arm = self._aws.architecture == "arm64"
        return lambda_.Architecture.ARM_64 if arm else lambda_.Architecture.X86_64


def _attach_to_vpc() -> Access:
    """Let Lambda manage network interfaces, but deny that to the function's own code.

    Only requests from the function's code carry `lambda:SourceFunctionArn`.
    """
    from_code = iam.PolicyStatement(
        effect=iam.Effect.DENY,
        actions=_INTERFACES,
        resources=["*"],
        conditions={"Null": {"lambda:SourceFunctionArn": "false"}},
    )
    return allow(_INTERFACES, ["*"]) | Access(statements=(from_code,))
