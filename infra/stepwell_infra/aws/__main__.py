"""The CDK app that cdk.json names. It takes `-c project=DIR` and `-c stage=NAME`."""

import json
import os
import sys
from pathlib import Path

from stepwell.errors import StepwellError
from stepwell.project.load import load_project
from stepwell.project.stages import DEFAULT_STAGE
from stepwell_infra.aws import require_cdk


def main() -> None:
    try:
        _synthesize()
    except StepwellError as error:
        sys.exit(error.message)


def _synthesize() -> None:
    # The context is read without CDK, so that a project's mistake shows before that slow import.
    context = json.loads(os.environ.get("CDK_CONTEXT_JSON", "{}"))
    stage = context.get("stage") or os.environ.get("STEPWELL_STAGE") or DEFAULT_STAGE
    project = load_project(Path(context.get("project", ".")).expanduser(), stage)
    require_cdk()
    from aws_cdk import App

    from stepwell_infra.aws.stack import StepwellStack

    app = App(analytics_reporting=False)
    StepwellStack(app, project)
    app.synth()


if __name__ == "__main__":
    main()
