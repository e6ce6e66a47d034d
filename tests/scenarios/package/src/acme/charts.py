"""A Pydantic AI agent whose packages are too big for a Lambda function."""

import io
from importlib.metadata import version
from importlib.resources import files

from pydantic_ai import Agent

from stepwell import File

agent = Agent(instructions="Chart the sales.")


@agent.tool_plain
def chart_sales() -> list:
    """Draw the sales of each region."""
    import pandas
    from matplotlib import pyplot

    sales = pandas.read_csv(files("acme") / "sales.csv").groupby("region")["sales"].sum()
    figure, axes = pyplot.subplots(figsize=(3, 2), dpi=100)
    sales.plot.bar(ax=axes)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    summary = f"acme {version('acme')} with pandas {pandas.__version__}: North {sales['North']}"
    return [summary, File("sales.png", picture.getvalue())]
