"""The Aurora cluster. It outlives the stack, as do its secret, subnets and groups."""

from aws_cdk import CfnResource, Duration, RemovalPolicy
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_rds as rds
from constructs import Construct, IConstruct

from stepwell.project.sections.aws import Aurora
from stepwell_infra.aws.network import Network

# This policy keeps a resource unless its first deploy fails, so that deploy can be run again.
KEEP = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE
_KEPT = ("AWS::RDS::", "AWS::SecretsManager::")


class Database(Construct):
    def __init__(
        self, scope: Construct, id: str, network: Network, aurora: Aurora, max_acu: float
    ) -> None:
        super().__init__(scope, id)
        group = ec2.SecurityGroup(
            self,
            "Group",
            vpc=network.vpc,
            allow_all_outbound=False,
            description="Stepwell database",
        )
        pause = Duration.seconds(aurora.pause_seconds) if aurora.min_acu == 0 else None
        self.cluster = rds.DatabaseCluster(
            self,
            "Cluster",
            engine=rds.DatabaseClusterEngine.aurora_postgres(
                version=rds.AuroraPostgresEngineVersion.VER_17_9
            ),
            credentials=rds.Credentials.from_generated_secret("stepwell_owner"),
            default_database_name="stepwell",
            parameters={"rds.force_ssl": "1"},
            storage_encrypted=True,
            backup=rds.BackupProps(retention=Duration.days(aurora.backup_days)),
            deletion_protection=aurora.deletion_protection,
            writer=rds.ClusterInstance.serverless_v2("Writer", publicly_accessible=False),
            serverless_v2_min_capacity=aurora.min_acu,
            serverless_v2_max_capacity=max_acu,
            serverless_v2_auto_pause_duration=pause,
            vpc=network.vpc,
            vpc_subnets=ec2.SubnetSelection(subnets=network.database_subnets),
            security_groups=[group],
        )
        group.add_ingress_rule(network.group, ec2.Port.POSTGRES, "Stepwell functions")
        self._keep(group, *([network.vpc, *network.database_subnets] if network.is_ours else []))

    @property
    def secret_arn(self) -> str:
        assert self.cluster.secret
        return self.cluster.secret.secret_arn

    def _keep(self, *dependencies: IConstruct) -> None:
        around = [construct.node.default_child for construct in dependencies]
        for found in (*self.node.find_all(), *around):
            if isinstance(found, CfnResource) and (
                found in around or found.cfn_resource_type.startswith(_KEPT)
            ):
                found.apply_removal_policy(KEEP)
