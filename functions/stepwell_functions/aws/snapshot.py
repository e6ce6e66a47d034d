"""SnapStart copies one process many times. It may hold imports, but no connection and no seed.

So it makes no trial call of a model, and runs none of the project's code.
"""

import gc
import random
from importlib import import_module
from pkgutil import walk_packages

from stepwell import strategies
from stepwell.models.providers.litellm import load_litellm
from stepwell_functions.aws.services import read_description

_OURS = ("stepwell.runs.step", "stepwell.models.providers.transport", "stepwell_functions.aws.host")
_IN_A_FIRST_CALL = ("litellm.proxy._types", "boto3", "httpcore", "anyio._backends._asyncio")


def prepare() -> None:
    load_litellm().encode(text="")  # Loads the tokenizer, as a first call to Bedrock would.
    built_in = (it.name for it in walk_packages(strategies.__path__, "stepwell.strategies."))
    for module in (*_OURS, *built_in, *_IN_A_FIRST_CALL):
        import_module(module)
    for service in ("secretsmanager", "sqs"):
        read_description(service)
    gc.freeze()  # Or else a full collection would touch, and so fetch, every page of the snapshot.
    import_module("snapshot_restore_py").register_after_restore(random.seed)  # Lambda provides it.
