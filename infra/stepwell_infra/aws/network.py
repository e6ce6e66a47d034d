"""The VPC and the security groups. No group lets a connection in, and `toolbox` has its own."""

from aws_cdk import Stack, Token
from aws_cdk import aws_ec2 as ec2
from constructs import Construct

from stepwell.errors import ProjectError
from stepwell.project.sections.aws import Aws


class Network(Construct):
    def __init__(self, scope: Construct, id: str, aws: Aws, vpc: ec2.IVpc | None) -> None:
        super().__init__(scope, id)
        self.is_ours = not (vpc or aws.vpc)
        self.vpc = vpc or (self._look_up(aws.vpc) if aws.vpc else self._new_vpc())
        if not self.vpc.private_subnets:
            raise ProjectError(
                "The VPC has no private subnet with a route to the internet, which functions "
                "need to reach models and AWS. Add one with a NAT gateway, or remove aws.vpc."
            )
        self.group = self._group("Functions", "Stepwell functions that use the database")
        self.toolbox_group = (
            self._group("Toolbox", "Stepwell tools") if aws.toolbox_in_vpc else None
        )

    @property
    def database_subnets(self) -> list[ec2.ISubnet]:
        for subnets in (self.vpc.isolated_subnets, self.vpc.private_subnets):
            if len({subnet.availability_zone for subnet in subnets}) > 1:
                return subnets
        raise ProjectError("Aurora needs private subnets in two zones, and the VPC has only one.")

    def reach_s3_directly(self) -> None:
        """Give the stack's own VPC a free endpoint for S3, as the NAT gateway bills by volume."""
        if self.is_ours:
            self.vpc.add_gateway_endpoint("S3", service=ec2.GatewayVpcEndpointAwsService.S3)

    def _new_vpc(self) -> ec2.IVpc:
        subnets = [
            ("Public", ec2.SubnetType.PUBLIC, 24),
            ("Functions", ec2.SubnetType.PRIVATE_WITH_EGRESS, 20),
            ("Database", ec2.SubnetType.PRIVATE_ISOLATED, 24),
        ]
        return ec2.Vpc(
            self,
            "Vpc",
            max_azs=2,
            nat_gateways=1,
            # The default group is empty, and restricting it would add a Lambda function.
            restrict_default_security_group=False,
            subnet_configuration=[
                ec2.SubnetConfiguration(name=name, subnet_type=kind, cidr_mask=mask)
                for name, kind, mask in subnets
            ],
        )

    def _look_up(self, vpc_id: str) -> ec2.IVpc:
        stack = Stack.of(self)
        if Token.is_unresolved(stack.account) or Token.is_unresolved(stack.region):
            raise ProjectError(
                "stepwell.yaml: aws.vpc: finding a VPC needs the stack's account and region. "
                "Sign in to AWS, or set aws.account and aws.region."
            )
        return ec2.Vpc.from_lookup(self, "Vpc", vpc_id=vpc_id)

    def _group(self, id: str, description: str) -> ec2.SecurityGroup:
        return ec2.SecurityGroup(self, id, vpc=self.vpc, description=description)
