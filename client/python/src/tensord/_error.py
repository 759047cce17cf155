"""The one exception that the package raises."""

import enum
import functools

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

    _fate = Fate.FINAL

    def __init__(self, message: str, code: str = "UNKNOWN", reason: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.reason = reason or _GENERAL_REASONS.get(code, code)

    def __repr__(self) -> str:
        return f"tensord.Error({self.message!r}, code={self.code!r}, reason={self.reason!r})"

    def _at(self, place: str) -> "Error":
        """The same error, with where it arose before its message."""
        return type(self)(f"{place}: {self.message}", self.code, self.reason)


@functools.cache
def _also(kinds: tuple[type, ...]) -> type[Error]:
    """An `Error` that code written for NumPy catches too. Tracebacks give it the same name."""

    def reduce(error: Error) -> tuple[object, ...]:
        return error_like, (kinds, error.message, error.code, error.reason), vars(error)

    return type("Error", (Error, *kinds), {"__module__": "tensord", "__reduce__": reduce})


def error_like(
    kinds: tuple[type, ...], message: str, code: str, reason: str | None = None
) -> Error:
    """An error that is also of some of Python's own kinds."""
    return _also(kinds)(message, code, reason)


def invalid(message: str, *kinds: type[Exception]) -> Error:
    """The error for an argument that cannot be sent. It is a ValueError unless kinds are given."""
    return error_like(kinds or (ValueError,), message, "INVALID_ARGUMENT")
