"""The state machine's definition. Every path through it leaves the run's state in Postgres.

A round with one call is four transitions: Step, Next, Calls and Tool. Payloads hold ids only.
"""

from stepwell.text import Json

# This exceeds Lambda's longest timeout, so that Lambda's own error is the one reported.
_TASK_SECONDS = 930
_TRANSIENT_ERRORS = [
    "Lambda.TooManyRequestsException",
    "Lambda.ServiceException",
    "Lambda.AWSLambdaException",
    "Lambda.SdkClientException",
    "Lambda.ClientExecutionTimeoutException",
    "Lambda.ResourceNotReadyException",
    "Lambda.ResourceConflictException",
    "Lambda.ENINotReadyException",
    "Lambda.SnapStartNotReadyException",
    "Unavailable",  # Stepwell raises this if the database, AWS or `toolbox` is busy.
    "Throttled",  # This kind of `Unavailable` reaches the state machine under its own name.
    "AwsError",
]
_TICKET = {key: f"{{% $states.input.{key} %}}" for key in ("tenant", "run", "epoch")}
_GIVE_UP = {
    "ErrorEquals": ["States.ALL"],
    "Output": _TICKET | {"job": "watch", "trouble": "{% $states.errorOutput.Error %}"},
    "Next": "Give up",
}


def definition(calls_at_once: int) -> Json:
    """Return the definition, in which CloudFormation fills in each `${Name}`."""
    states = {
        "Start": _choice("$states.input.route = true", "Route", otherwise="Step"),
        "Route": _invoke("${Route}") | {"Catch": [_GIVE_UP], "Next": "Step"},
        "Step": _invoke("${Step}") | {"Catch": [_GIVE_UP], "Next": "Next"},
        "Next": _choice("$states.input.next = 'step'", "Calls", otherwise="Stop"),
        "Calls": _each_call(calls_at_once) | {"Catch": [_GIVE_UP], "Next": "Step"},
        "Stop": {"Type": "Succeed"},
        "Give up": _tell_upkeep() | {"Next": "Gave up"},
        "Gave up": {"Type": "Fail", "Error": "GaveUp", "Cause": "Upkeep restarts or ends the run."},
    }
    return {"QueryLanguage": "JSONata", "StartAt": "Start", "States": states}


def _choice(condition: str, then: str, *, otherwise: str) -> Json:
    choices = [{"Condition": f"{{% {condition} %}}", "Next": then}]
    return {"Type": "Choice", "Choices": choices, "Default": otherwise}


def _each_call(at_once: int) -> Json:
    """Make the calls in parallel. A failed one stops no other, and the next step reissues it."""
    ignore = {"ErrorEquals": ["States.ALL"], "Output": {}, "Next": "Leave to step"}
    states = {
        "Tool": _invoke("${Tool}") | {"Catch": [ignore], "End": True},
        "Leave to step": {"Type": "Pass", "End": True},
    }
    return {
        "Type": "Map",
        "Items": "{% $states.input.calls %}",
        "ItemSelector": _TICKET | {"call": "{% $states.context.Map.Item.Value %}"},
        "MaxConcurrency": at_once,
        "ItemProcessor": {
            "ProcessorConfig": {"Mode": "INLINE"},
            "StartAt": "Tool",
            "States": states,
        },
        "Output": "{% $states.input %}",
    }


def _invoke(function: str) -> Json:
    return {
        "Type": "Task",
        "Resource": "arn:${Partition}:states:::lambda:invoke",
        "Arguments": {"FunctionName": function, "Payload": "{% $states.input %}"},
        "Output": "{% $states.result.Payload %}",
        "TimeoutSeconds": _TASK_SECONDS,
        "Retry": [_retry(_TRANSIENT_ERRORS, 8), _retry(["States.ALL"], 2)],
    }


def _tell_upkeep() -> Json:
    """Report the failure to `upkeep`. If that fails too, the watchdog finds the run overdue."""
    return {
        "Type": "Task",
        "Resource": "arn:${Partition}:states:::sqs:sendMessage",
        "Arguments": {"QueueUrl": "${Upkeep}", "MessageBody": "{% $string($states.input) %}"},
        "TimeoutSeconds": 30,
        "Retry": [_retry(["States.ALL"], 3)],
    }


def _retry(errors: list[str], attempts: int) -> Json:
    return {
        "ErrorEquals": errors,
        "MaxAttempts": attempts,
        "IntervalSeconds": 1,
        "BackoffRate": 2,
        "MaxDelaySeconds": 15,
        "JitterStrategy": "FULL",
    }
