"""The errors that sightdb raises on purpose. Each message names the cause and the remedy."""


class SightdbError(Exception):
    """Something that the user can put right."""


class UnreadableFileError(SightdbError):
    """A file is not what it was given as."""

    def __init__(self, path: object, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"
