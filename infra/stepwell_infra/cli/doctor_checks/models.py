"""Warnings about the models of a deployment and of the project that the doctor runs in."""

from stepwell.errors import ProjectError
from stepwell.project.load import load_project
from stepwell.project.models import NamedModel, agent_models, settings_models
from stepwell_infra.cli.authoring.models import model_warnings, retirement_warning
from stepwell_infra.cli.doctor_checks.context import CheckContext


def warnings(context: CheckContext) -> list[str]:
    named = _project_models(context)
    found = [warning for it in named for warning in model_warnings(it)]
    # The API gives only a model's name, so it can't tell whether the project set a price.
    others = context.models - {it.model.name for it in named}
    return [*found, *filter(None, map(retirement_warning, sorted(others)))]


def _project_models(context: CheckContext) -> list[NamedModel]:
    try:
        project = load_project(context.root, context.stage)
    except ProjectError:  # The doctor also runs outside a project.
        return []
    return [*settings_models(project, context.stage), *agent_models(project)]
