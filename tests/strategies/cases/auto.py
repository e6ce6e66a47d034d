from stepwell.service.learning.choice import decide
from tests.strategies.case import Case


def choose_strategy(query, candidates, thrift, seed, whole):
    return {"choice": decide(query, candidates, [], thrift, seed)}


CASE = Case(
    input="What is the capital of France?",
    respond=lambda request: "Paris",
    answer="Paris",
    parameters={"candidates": ["react"]},
    lookups={"choose_strategy": choose_strategy},
)
