"""What can go wrong. Every message names the cause and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches


class LabError(Exception):
    """A failure that the message explains in full."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback, which would bury the message under library frames.
        return [f"{type(self).__name__}: {self}"]


class BadInput(LabError, ValueError):
    """A name, value or file is wrong, and nothing was started."""


class ServerError(LabError):
    """The server cannot be reached or cannot go on."""

    def __init__(self, message: str, only_connection: bool = False) -> None:
        super().__init__(message)
        self.only_connection = only_connection  # one connection was lost, and the server may still be up


class Rejected(LabError):
    """The server refused a statement, or did not store the data as it was sent."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class Unavailable(LabError):
    """This server or account cannot do something. A case that needs it is skipped."""


class Skipped(LabError):
    """Nothing in a notebook can run on this target. In a batch it ends the notebook, and is no failure."""


def unknown(kind: str, name: object, known: Iterable[str]) -> BadInput:
    choices = sorted(known)
    nearest = get_close_matches(str(name), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = f" Choose from: {', '.join(choices)}." if 0 < len(choices) <= 25 else ""
    return BadInput(f"Unknown {kind} {name!r}.{hint}{listed}")
