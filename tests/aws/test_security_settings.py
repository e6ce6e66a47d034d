"""The customer's key, the private API, tags, the permissions boundary and readers."""

import json
import re

import pytest
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from stepwell.errors import ProjectError
from tests.aws import stacks
from tests.aws.stacks import FUNCTIONS, KEY, ROOT, listed, variant, with_settings

DECRYPT, GENERATE, DESCRIBE = "kms:Decrypt", "kms:GenerateDataKey", "kms:DescribeKey"
OWN_ENDPOINT = "aws: {database_secret: db, cors: [], private_api: {endpoint: vpce-0a1b2c3d}}"


@pytest.fixture
def stack():
    return variant("reviewed")


def schema_properties(resource):
    if resource["Type"].startswith("Custom::"):
        return {}
    schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema("us-east-1", resource["Type"]).schema
    return schema["properties"]


def test_every_resource_that_can_take_a_key_has_it_unless_it_holds_no_data(stack):
    def takes_a_key(resource):
        names = schema_properties(resource)
        return any(re.search("kms|Encryption(Configuration)?$", name, re.I) for name in names)

    without = {
        id
        for id, resource in stack.resources.items()
        if takes_a_key(resource) and KEY not in json.dumps(resource)
    }
    assert without == {
        *stack.of("DBInstance"),  # The cluster holds the data.
        *stack.of("EventSourceMapping"),  # Its key is for filters, and these have none.
        *(id for id in stack.of("Function") if re.search("sandbox|Guard|BucketNotifications", id)),
    }
    assert stack.one("DBCluster")["KmsKeyId"] == KEY
    assert not any(queue["SqsManagedSseEnabled"] for queue in stack.all("Queue"))


def test_a_bucket_encrypts_by_default_and_demands_no_header_that_a_presigned_url_lacks(stack):
    for bucket in stack.all("Bucket"):
        [rule] = bucket["BucketEncryption"]["ServerSideEncryptionConfiguration"]
        default = {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": KEY}
        assert rule["ServerSideEncryptionByDefault"] == default
    assert "server-side-encryption" not in json.dumps(stack.all("BucketPolicy"))


def key_rights(statements):
    """The actions on the key, by the service or the encryption context that they are held to."""
    rights = {}
    for statement in statements:
        if "kms:" in str(statement["Action"]):
            assert statement["Resource"] == KEY
            [[(key, value)]] = [it.items() for it in statement["Condition"].values()]
            if key == "kms:ViaService":
                key = value["Fn::Join"][1][0].rstrip(".")
            rights[key.removeprefix("kms:EncryptionContext:")] = set(listed(statement["Action"]))
    return rights


def policy_of(stack, role):
    [policy] = [it for id, it in stack.of("IAM::Policy").items() if role in id]
    return policy["Properties"]["PolicyDocument"]["Statement"]


LOG = {"logs": {DECRYPT, GENERATE, DESCRIBE, "kms:Encrypt"}}
TOOLBOX = LOG | {"aws:lambda:FunctionArn": {DECRYPT}, "secretsmanager": {DECRYPT}}
ENGINE = TOOLBOX | {"sqs": {DECRYPT, GENERATE}, "scheduler": {DECRYPT, GENERATE, DESCRIBE}}


@pytest.mark.parametrize(
    ("role", "expected"),
    [
        ("sandboxRole", LOG),
        ("toolboxRole", TOOLBOX),
        ("stepRole", ENGINE | {"s3": {DECRYPT, GENERATE}}),
        ("routeRole", ENGINE | {"s3": {DECRYPT}}),
        ("apiRole", ENGINE | {"s3": {DECRYPT, GENERATE}}),  # A presigned URL has these rights.
        (
            "migrateRole",
            ENGINE | {"s3": {DECRYPT, GENERATE}, "secretsmanager": {DECRYPT, GENERATE}},
        ),
        ("SchedulerRole", {"sqs": {DECRYPT, GENERATE}, "aws:scheduler:schedule:arn": {DECRYPT}}),
        (
            "StateMachineRole",
            {"sqs": {DECRYPT, GENERATE}, "aws:states:stateMachineArn": {DECRYPT, GENERATE}},
        ),
        ("CloudWatchRole", LOG),
    ],
)
def test_a_role_may_use_the_key_only_where_it_reaches_data(stack, role, expected):
    assert key_rights(policy_of(stack, role)) == expected


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_has_the_key_in_every_service_that_it_calls(stack, name):
    statements = stack.statements(name)
    called = {action.partition(":")[0] for it in statements for action in listed(it["Action"])}
    encrypted = {"logs", "s3", "scheduler", "secretsmanager", "sns", "sqs"}
    assert called & encrypted == key_rights(statements).keys() & encrypted
    assert ("scheduler" in called) == (stack.variables(name).get("STEPWELL_KMS_KEY") == KEY)
    if stack.variables(name):
        [own] = [it for it in statements if "aws:lambda:FunctionArn" in json.dumps(it)]
        assert f':function:{stack.function(name)["FunctionName"]}"' in json.dumps(own)


def test_without_the_setting_nothing_mentions_kms():
    assert "kms" not in json.dumps(variant("default").template).lower()


def test_the_documented_key_policy_names_every_service_that_sends_to_the_stack(stack):
    page = (ROOT / "docs/guides/aws-security.md").read_text()
    documented = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])["Statement"]
    senders = [
        statement
        for policy in (*stack.all("QueuePolicy"), *stack.all("TopicPolicy"))
        for statement in policy["PolicyDocument"]["Statement"]
        if statement["Effect"] == "Allow"
    ]
    assert all("aws:SourceArn" in json.dumps(it["Condition"]) for it in senders)
    services = {it["Principal"]["Service"] for it in senders} | {"logs.REGION.amazonaws.com"}
    assert {it["Principal"].get("Service") for it in documented[1:]} == services


def test_every_role_has_the_boundary_including_cdks_own(stack):
    roles = stack.of("IAM::Role")
    assert any(id.startswith("BucketNotificationsHandler") for id in roles)
    for role in roles.values():
        assert role["Properties"]["PermissionsBoundary"]["Fn::Join"][1][-1] == (
            ":policy/company/boundary"
        )


def test_the_stack_and_every_resource_that_takes_tags_has_them(stack):
    def tags_of(resource):
        tags = resource.get("Properties", {}).get("Tags", [])
        return tags if isinstance(tags, dict) else {it["Key"]: it["Value"] for it in tags}

    wanted = {"team": "support", "cost-centre": "4711"}
    taggable = {id: it for id, it in stack.resources.items() if "Tags" in schema_properties(it)}
    assert [id for id, it in taggable.items() if not wanted.items() <= tags_of(it).items()] == []
    assert stack.stack.node.root.synth().get_stack_by_name("stepwell-dev").tags == wanted


def test_in_an_existing_app_the_boundary_and_tags_stop_at_the_platform():
    from aws_cdk import Stack, aws_iam

    from stepwell_infra.aws import AgentPlatform

    boundary = "arn:aws:iam::aws:policy/PowerUserAccess"
    settings = f"aws: {{database_secret: db, permissions_boundary: '{boundary}', tags: {{a: b}}}}"
    app = Stack(stacks.new_app(), "Shop")
    aws_iam.Role(app, "Checkout", assumed_by=aws_iam.AccountRootPrincipal())
    AgentPlatform(app, "Agents", project=stacks.project(settings), bundles=stacks.bundles())
    for id, role in stacks.Synthesized(app).of("IAM::Role").items():
        found = [role["Properties"].get(key) for key in ("PermissionsBoundary", "Tags")]
        ours = [boundary, [{"Key": "a", "Value": "b"}]]
        assert found == (ours if id.startswith("Agents") else [None, None])


def assert_only_through(endpoint, policy):
    allowed, denied = policy["Statement"]
    assert (allowed["Effect"], denied["Effect"]) == ("Allow", "Deny")
    assert denied["Condition"] == {"StringNotEquals": {"aws:SourceVpce": endpoint}}
    for key in ("Action", "Principal", "Resource"):
        assert denied[key] == allowed[key]


def test_a_private_api_leaves_no_public_way_in(stack):
    [id], api = stack.of("VPCEndpoint"), stack.one("RestApi")
    assert api["EndpointConfiguration"]["Types"] == ["PRIVATE"]
    assert api["EndpointConfiguration"]["VpcEndpointIds"] == [{"Ref": id}]
    assert_only_through({"Ref": id}, api["Policy"])
    kinds = {it["Type"] for it in stack.resources.values()}
    assert not [it for it in kinds if re.search("ApiGatewayV2|::DomainName$|Lambda::Url", it)]
    assert "SocketUrl" not in stack.template["Outputs"]
    assert "STEPWELL_SOCKET_URL" not in stack.variables("api")
    assert all("LambdaapiFunction" in json.dumps(it) for it in stack.all("Lambda::Permission"))


def test_the_stacks_endpoint_admits_the_vpc_and_the_listed_networks_and_leaves_dns_alone(stack):
    endpoint, [vpc] = stack.one("VPCEndpoint"), stack.of("EC2::VPC")
    assert endpoint["PrivateDnsEnabled"] is False
    [group] = endpoint["SecurityGroupIds"]
    rules = stack.resources[group["Fn::GetAtt"][0]]["Properties"]["SecurityGroupIngress"]
    assert [(it["CidrIp"], it["FromPort"], it["ToPort"]) for it in rules] == [
        ({"Fn::GetAtt": [vpc, "CidrBlock"]}, 443, 443),
        ("10.8.0.0/16", 443, 443),
    ]


def test_a_private_apis_domain_is_private_and_points_at_the_endpoint(stack):
    [id], domain = stack.of("VPCEndpoint"), stack.one("DomainNameV2")
    assert domain["EndpointConfiguration"] == {"Types": ["PRIVATE"]}
    assert_only_through({"Ref": id}, domain["Policy"])
    assert stack.one("DomainNameAccessAssociation")["AccessAssociationSource"] == {"Ref": id}
    assert stack.one("BasePathMappingV2")["Stage"] == {"Ref": next(iter(stack.of("Stage")))}
    outputs = stack.template["Outputs"]
    assert outputs["Url"]["Value"] == "https://agents.example.com/"
    assert stack.one("RecordSet")["ResourceRecords"] == [outputs["DomainTarget"]["Value"]]
    assert {"Ref": id} in outputs["DomainTarget"]["Value"]["Fn::Join"][1]


def test_an_existing_endpoint_needs_no_vpc_and_is_in_every_address():
    stack = with_settings(OWN_ENDPOINT)
    assert not [it for it in stack.resources.values() if it["Type"].startswith("AWS::EC2")]
    assert_only_through("vpce-0a1b2c3d", stack.one("RestApi")["Policy"])
    url = stack.template["Outputs"]["Url"]["Value"]
    assert url == stack.variables("api")["STEPWELL_PUBLIC_URL"]
    [rule] = stack.one("Bucket")["CorsConfiguration"]["CorsRules"]
    for address in (url, *rule["AllowedOrigins"]):
        assert "-vpce-0a1b2c3d.execute-api." in address["Fn::Join"][1]


def test_a_private_api_with_no_vpc_and_no_endpoint_is_refused():
    with pytest.raises(ProjectError, match=r"no VPC in which to make an endpoint\. Set aws\.vpc"):
        with_settings("aws: {database_secret: db, private_api: true}")


def test_a_reader_follows_the_writer_and_is_not_kept(stack):
    (writer_id, writer), (_, reader) = stack.of("DBInstance").items()
    # In tiers 0 and 1 a reader scales, pauses and resumes with the writer.
    assert reader["Properties"]["PromotionTier"] == 1
    assert reader["Properties"]["PubliclyAccessible"] is False
    assert stack.one("DBCluster")["ServerlessV2ScalingConfiguration"]["MinCapacity"] == 0
    assert writer_id in reader["DependsOn"]
    assert writer["DeletionPolicy"] == "RetainExceptOnCreate"
    assert reader["DeletionPolicy"] == "Delete"
    [(alone_id, alone)] = variant("default").of("DBInstance").items()
    assert writer_id == alone_id
    assert writer["Properties"].keys() - {"Tags"} == alone["Properties"].keys()
