"""Creates the state machine, which may invoke three functions and write to one queue."""

import json

from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sqs as sqs
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from stepwell_infra.aws.functions import Functions
from stepwell_infra.aws.states import definition


def state_machine(
    scope: Construct, name: str, functions: Functions, upkeep: sqs.IQueue, calls_at_once: int
) -> sfn.StateMachine:
    aliases = {
        key.title(): alias.function_arn
        for key, alias in functions.live.items()
        if key in ("route", "step", "tool")
    }
    others = {"Upkeep": upkeep.queue_url, "Partition": Stack.of(scope).partition}
    machine = sfn.StateMachine(
        scope,
        "StateMachine",
        state_machine_name=name,
        definition_body=sfn.DefinitionBody.from_string(json.dumps(definition(calls_at_once))),
        definition_substitutions=aliases | others,
        tracing_enabled=True,
    )
    rights = {"lambda:InvokeFunction": [*aliases.values()], "sqs:SendMessage": [upkeep.queue_arn]}
    for action, arns in rights.items():
        machine.add_to_role_policy(iam.PolicyStatement(actions=[action], resources=arns))
    return machine
