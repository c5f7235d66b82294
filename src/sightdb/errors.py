"""The errors that sightdb raises on purpose. Each message names the cause and the remedy."""


class SightdbError(Exception):
    """The base of all errors that a user can put right."""


class UnreadableFileError(SightdbError):
    """A file cannot be read, or is not in the expected format."""

    def __init__(self, path: object, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class QueryError(SightdbError):
    """A search cannot be understood. `position` counts the characters of `query` before the fault."""

    def __init__(self, cause: str, query: str, position: int) -> None:
        super().__init__(cause, query, position)
        self.cause, self.query, self.position = cause, query, position

    def __str__(self) -> str:
        return f"at character {self.position + 1} of the query: {self.cause}"
