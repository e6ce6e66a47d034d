"""Checks the Lambda functions, and the account's quota for them."""

import json
from collections.abc import Iterator

from stepwell.errors import ProjectError
from stepwell.project.sections.aws import MAX_CONCURRENCY, MIN_CONCURRENCY, Aws
from stepwell_functions.aws.toolbox import LOADING_ATTEMPTS
from stepwell_infra.aws.capacity import Capacity
from stepwell_infra.cli.doctor_checks.context import CheckContext
from stepwell_infra.cli.doctor_checks.findings import Failed, Skipped, Warned
from stepwell_infra.cli.doctor_checks.stack import ALIAS, FUNCTIONS


def quota(context: CheckContext) -> str:
    stack = context.stack
    region = stack.deployment.region
    limits = stack.ask("lambda", "get_account_settings")["AccountLimit"]
    whole, free = limits["ConcurrentExecutions"], limits["UnreservedConcurrentExecutions"]
    reserved = f", of which functions have reserved {whole - free}" if free < whole else ""
    setting = stack.settings.concurrency
    facts = f"Lambda's quota in {region} is {whole}{reserved}. aws.concurrency is {setting}"
    ask_aws = "raise the quota `Concurrent executions` in Service Quotas"
    if setting > free:
        lower = f"Lower it to {free}, or" if free >= MIN_CONCURRENCY else "Ask AWS to"
        raise Warned(f"{facts}, so runs will be throttled. {lower} {ask_aws}.")
    if setting == free:
        return f"{facts}, which is all that is free. For more, {ask_aws}."
    most = min(free, MAX_CONCURRENCY)
    fits = next(_fitting_the_database(stack.settings, most), setting)
    database = f" To reach {most}, first raise aws.aurora's capacity." if fits < most else ""
    return f"{facts}, and could be {fits}, less what other functions and stages use.{database}"


def _fitting_the_database(settings: Aws, most: int) -> Iterator[int]:
    """Yield the values of `aws.concurrency` that a deploy would accept, highest first."""
    for concurrency in range(most, settings.concurrency, -1):
        try:
            Capacity.of(settings.model_copy(update={"concurrency": concurrency}))
        except ProjectError:
            continue
        yield concurrency


def functions(context: CheckContext) -> str:
    stack = context.stack
    for name in FUNCTIONS:
        function = stack.function(name)
        for status in ("State", "LastUpdateStatus"):
            if function.get(status) == "Failed":
                reason = function.get(f"{status}Reason") or function.get(f"{status}ReasonCode")
                raise Failed(f"Lambda reports a failure of {name}: {reason}")
    step = stack.function("step")
    return f"Lambda reports no failure. They run {step['Runtime']} on {step['Architectures'][0]}."


def idle(context: CheckContext) -> str:
    """Look for functions that Lambda has deactivated. This runs before any request wakes them."""
    states = {name: context.stack.function(name).get("State") for name in FUNCTIONS}
    asleep = [name for name, state in states.items() if state in ("Inactive", "Pending")]
    if asleep:
        raise Warned(
            f"Lambda has deactivated, or is still preparing: {', '.join(asleep)}. A request "
            "reactivates a function, and may fail for some minutes."
        )
    raise Skipped("No function is inactive, so what follows 14 idle days can't be seen.")


def adapter(context: CheckContext) -> str:
    layers = [it["Arn"].split(":") for it in context.stack.function("api").get("Layers", [])]
    if not layers:
        raise Failed("The api function has no layers. Deploy again.")
    name, version = layers[-1][-2:]  # The stack adds the adapter last.
    context.require_gateway()
    if "health" not in context.passed:
        raise Skipped(f"The layer {name}:{version} is attached, but the API does not answer.")
    return f"The API answers through the layer {name}:{version}."


def toolbox(context: CheckContext) -> str:
    """Have the toolbox import the project's tools, which calls none of them."""
    stack = context.stack
    for _ in range(LOADING_ATTEMPTS):
        reply = stack.ask(
            "lambda",
            "invoke",
            FunctionName=stack.function_name("toolbox"),
            Qualifier=ALIAS,
            Payload=json.dumps({"action": "list"}),
        )
        body = json.loads(reply["Payload"])
        if "is_loading" not in body:
            break
    if reply.get("FunctionError"):
        crash = f"The toolbox crashed with {body.get('errorType')}. Read its log."
        raise Failed(crash, private=body.get("errorMessage", ""))
    if "tools" not in body:
        reason = body.get("error", {}).get("message") or body.get("lost", "")
        reason = reason or body.get("load_failure", "")
        raise Failed("The toolbox could not load the project's tools.", private=reason)
    if body.get("unset_secrets"):
        raise Failed(
            "The project's tools need secrets that are not set. Run `stepwell secrets set NAME`.",
            private=", ".join(body["unset_secrets"]),
        )
    return f"The toolbox loaded the project's Python tools ({len(body['tools'])})."


def snapstart(context: CheckContext) -> str:
    snapshot = context.stack.function("step").get("SnapStart", {})
    if snapshot.get("ApplyOn") != "PublishedVersions":
        raise Skipped("aws.snapstart is off.")
    if snapshot.get("OptimizationStatus") != "On":
        raise Failed("step's live version has no snapshot. Read its log for INIT_REPORT.")
    if "tool" not in context.passed:
        raise Skipped("step has a snapshot, but no run has shown that it works.")
    return "step's live version starts from a snapshot, and took a run to its end."
