"""Creates a deployment's secrets. Their values are generated or set later, never in a template."""

from io import StringIO
from pathlib import Path

from aws_cdk import ArnFormat, SecretValue, Stack
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct
from dotenv import dotenv_values

from stepwell.project.sections.aws import Aws
from stepwell_functions.aws.secrets import is_exportable
from stepwell_infra.aws.database import KEEP

_MAX_NAMES_BYTES = 1500  # Lambda allows 4 KB for all of a function's variables.


class Secrets(Construct):
    def __init__(self, scope: Construct, id: str, deployment: str, aws: Aws) -> None:
        super().__init__(scope, id)
        # Never change this initial value: CloudFormation would overwrite the stored secrets with
        # it.
        self.project = secretsmanager.Secret(
            self,
            "Project",
            secret_name=f"stepwell/{deployment}/secrets",
            description="What `stepwell secrets set` stores",
            secret_string_value=SecretValue.unsafe_plain_text("{}"),
        )
        self.owner_key = self._generated("OwnerKey", f"The owner's API key for {deployment}")
        self.login = None
        if aws.database != "express":  # An express cluster has no passwords.
            self.login = self._generated("Login", f"The database login of {deployment}'s functions")
            if not aws.database_secret:
                self.login.apply_removal_policy(KEEP)
        self.token_key = None
        if not aws.token_key_secret:
            self.token_key = self._generated("TokenKey", f"Encrypts {deployment}'s OAuth tokens")
            self.token_key.apply_removal_policy(KEEP)  # Every kind of database outlives the stack.

    def _generated(self, id: str, description: str) -> secretsmanager.Secret:
        shape = secretsmanager.SecretStringGenerator(exclude_punctuation=True, password_length=48)
        return secretsmanager.Secret(
            self, id, description=description, generate_secret_string=shape
        )


def dotenv_names(root: Path) -> str:
    """Return the names in the project's .env, and never the values, with spaces between them.

    .env.example counts too, since a CI job has no .env. Names that don't fit are left out, and the
    toolbox still finds those that are read with `os.environ[NAME]`.
    """
    names: set[str] = set()
    for file in (root / ".env", root / ".env.example"):
        if file.is_file():
            text = file.read_text(encoding="utf-8-sig", errors="replace")
            values = dotenv_values(stream=StringIO(text), interpolate=False)
            # A line of a badly quoted key can parse as a name with no value, or with only padding.
            names.update(
                name
                for name, value in values.items()
                if value is not None and (value.strip("=") or name.isupper())
            )
    listed = " ".join(sorted(name for name in names if name.isascii() and is_exportable(name)))
    return f"{listed} "[:_MAX_NAMES_BYTES].rpartition(" ")[0]


def arns_of(scope: Construct, name_or_arn: str) -> list[str]:
    """Return the ARNs that a policy must name. AWS adds six characters to a secret's ARN."""
    if name_or_arn.startswith("arn:"):
        return [name_or_arn, f"{name_or_arn}-??????"]
    arn = Stack.of(scope).format_arn(
        service="secretsmanager",
        resource="secret",
        resource_name=f"{name_or_arn}-??????",
        arn_format=ArnFormat.COLON_RESOURCE_NAME,
    )
    return [arn]
