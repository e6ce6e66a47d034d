"""Runs real models on this machine, with no API key. Importing this package loads no model."""

from stepwell_infra.local.model.processes import LocalModels

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_EMBEDDING_MODEL = "local/Xenova/all-MiniLM-L6-v2"

__all__ = ["DEFAULT_EMBEDDING_MODEL", "DEFAULT_MODEL", "LocalModels"]
