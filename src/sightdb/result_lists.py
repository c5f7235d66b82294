"""Lists of results that turn into pandas tables."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, overload

from sightdb.errors import SightdbError

if TYPE_CHECKING:
    import pandas


_COLUMNS = {"class_name": ["class"], "box": ["x0", "y0", "x1", "y1"]}
"""The fields that the SQL views name otherwise."""


def data_frame(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> pandas.DataFrame:
    """Return rows as a DataFrame."""
    try:
        import pandas
    except ModuleNotFoundError:
        raise SightdbError("to_pandas() needs pandas; run `pip install pandas`") from None
    return pandas.DataFrame(rows, columns=columns)


class Results[Item](list[Item]):
    """A list of dataclasses of one type. Given that type as `of`, even an empty list knows its columns."""

    def __init__(self, items: Iterable[Item] = (), of: type[Item] | None = None) -> None:
        super().__init__(items)
        self._item_type = of

    @overload
    def __getitem__(self, index: SupportsIndex) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Item | Self:
        if isinstance(index, slice):
            return type(self)(super().__getitem__(index), self._item_type)
        return super().__getitem__(index)

    def to_pandas(self) -> pandas.DataFrame:
        """Return a row for each item, and a column for each field. A box takes four columns."""
        described: Any = self[0] if self else self._item_type
        names = [field.name for field in fields(described)] if described else []
        rows = [
            [cell for name in names for cell in (item.box if name == "box" else [getattr(item, name)])]
            for item in list[Any](self)
        ]
        return data_frame([column for name in names for column in _COLUMNS.get(name, [name])], rows)
