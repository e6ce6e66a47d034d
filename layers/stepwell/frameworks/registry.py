"""Finds the adapter for an agent, by the packages that its class and that class's bases are from.

An adapter is thus imported only once the user's code has imported its framework. A plug-in adds one
in the entry point group `stepwell.frameworks`, under the name of the framework's top package.
"""

from importlib import import_module
from typing import cast

from stepwell import plugins
from stepwell.frameworks.adapter import Adapter

# Entry points won't do for these, because Lambda bundles hold Stepwell without its metadata.
BUILT_IN = {
    "pydantic_ai": "stepwell.frameworks.pydantic_ai",
    "agents": "stepwell.frameworks.openai_agents",
    "strands": "stepwell.frameworks.strands",
    "langchain": "stepwell.frameworks.langchain",
    "langchain_core": "stepwell.frameworks.langchain",
    "langgraph": "stepwell.frameworks.langchain",
}


def adapter_for(agent: object) -> Adapter | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(agent).__mro__)
    for package in dict.fromkeys(packages):
        if package in BUILT_IN:
            adapter = cast(Adapter, import_module(BUILT_IN[package]))
        elif package in plugins.names("frameworks"):
            adapter = plugins.load("frameworks", package)
        else:
            continue
        if adapter.accepts(agent):
            return adapter
    return None
