"""The one Pydantic AI agent that is timed bare, on DBOS and on Stepwell."""

from pydantic_ai import Agent


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def build(tool=add, **options):
    model = "openai-chat:gpt-4o-mini"
    return Agent(model, name="adder", instructions="Use the tools.", tools=[tool], **options)


agent = build()
