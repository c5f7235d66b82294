"""The parameters that several routes take."""

from typing import Annotated

from fastapi import Path
from pydantic import BaseModel, Field, FiniteFloat

Id = Annotated[int, Path(ge=1, lt=2**63)]
IdField = Annotated[int, Field(ge=1, lt=2**63)]
Probability = Annotated[float, Field(ge=0, le=1)]
Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class Named(BaseModel):
    """The name of a class."""

    name: str


class Drawn(BaseModel):
    """A box in a frame."""

    frame_id: IdField
    box: Box


class Filters(BaseModel):
    """Which files and objects are looked at."""

    collection: str | None = None
    path: str | None = None
    since: str | None = None
    until: str | None = None
    where: list[str] = Field([], description="KEY=VALUE")
    min_seconds: float | None = Field(None, ge=0, description="Only objects that a video shows for so long")
