"""The one exception that the package raises."""

import enum

# The reason of an error that the daemon gave none for, where it is not the code itself.
_GENERAL_REASONS = {
    "INVALID_ARGUMENT": "BAD_REQUEST",
    "FAILED_PRECONDITION": "PRECONDITION",
    "RESOURCE_EXHAUSTED": "TOO_LARGE",
    "DEADLINE_EXCEEDED": "DEADLINE",
}


class Fate(enum.Enum):
    """What became of a request that failed."""

    FINAL = enum.auto()  # Sending it again would not help.
    UNSENT = enum.auto()  # There is no connection, to a daemon that has been there.
    BUSY = enum.auto()  # The daemon has refused it for now, and it had no effect.
    LOST = enum.auto()  # The link broke, and it may have had its effect.


class Error(Exception):
    """A request that failed, in the daemon, on the way there, or before it was sent.

    Attributes:
        message: What went wrong, for people. ``str(error)`` is the same.
        code: The name of the gRPC status code, such as ``"INVALID_ARGUMENT"``.
        reason: A stable name for the cause, finer than the code, such as ``"QUEUE_FULL"``.
    """

    __module__ = "tensord"  # The name that tracebacks and pickles use.
    _fate = Fate.FINAL

    def __init__(self, message: str, code: str = "UNKNOWN", reason: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.reason = reason or _GENERAL_REASONS.get(code, code)

    def __repr__(self) -> str:
        return f"tensord.Error({self.message!r}, code={self.code!r}, reason={self.reason!r})"


class BadIndexError(Error, IndexError):
    """An index that does not fit an array. Code that was written for NumPy catches it too."""


def invalid(message: str) -> Error:
    """The error for an argument that cannot be sent."""
    return Error(message, "INVALID_ARGUMENT")
