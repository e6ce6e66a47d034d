"""Lists the S3 prefixes that a project names, as IAM patterns of the form `BUCKET/PREFIX*`."""

from stepwell.project.config import ProjectConfig
from stepwell.project.sections.triggers import SUFFIX


def of_knowledge(config: ProjectConfig) -> list[str]:
    return [_pattern(source.s3) for source in config.knowledge.values()]


def of_attachments(config: ProjectConfig) -> list[str]:
    return [_pattern(url).replace("{tenant}", "*") for url in config.attachments.s3]


def of_triggers(config: ProjectConfig) -> list[str]:
    return [_pattern(it.s3.prefix) for it in config.triggers.values() if it.s3]


def of_results(config: ProjectConfig) -> list[str]:
    """Return patterns that end in the results' suffix, so that no source can be overwritten."""
    inboxes = [it.s3 for it in config.triggers.values() if it.s3 and it.s3.write_results]
    urls = [it.results or it.prefix for it in inboxes] + config.results.s3
    return [_pattern(url).replace("{tenant}", "*") + SUFFIX for url in urls]


def every(config: ProjectConfig) -> list[str]:
    kinds = (of_knowledge, of_attachments, of_triggers, of_results)
    return [pattern for kind in kinds for pattern in kind(config)]


def _pattern(url: str) -> str:
    return f"{url.removeprefix('s3://')}*"
