"""Types that the techniques share, for their parameters and for the replies that they ask for."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=1, le=100)]  # A number of things that are made in parallel.
Share = Annotated[float, Field(ge=0, le=1)]
Temperature = Annotated[float, Field(ge=0, le=2)]
Words = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]


class Shape(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, defer_build=True)
