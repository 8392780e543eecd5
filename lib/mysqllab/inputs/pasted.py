"""SQL that the reader typed into a cell or a profile."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mysqllab.errors import BadInput, Rejected, Unavailable
from mysqllab.inputs.files import one_or_several
from mysqllab.inputs.sql.script import Script, Statement, require_size


@contextmanager
def naming(what: str) -> Iterator[None]:
    """Puts `what`, such as "The set-up", at the start of any error that the block raises about its SQL."""
    try:
        yield
    except (Rejected, Unavailable) as error:
        raise Rejected(f"{what} failed: {str(error).rstrip('.')}.", error.code) from None
    except BadInput as error:
        raise BadInput(f"{what}: {error}") from None


def statements(given: Any, what: str, script: Script) -> list[Statement]:
    """The statements in a text, or in a list of texts. `what` is what an error calls the parameter."""
    otherwise = f"{what} must be SQL text, or a list of such texts. In YAML, quote it or write it after a |."
    texts = one_or_several(given, otherwise, takes_paths=False)
    require_size(sum(map(len, texts)))
    return [statement for text in texts for statement in script.split(text)]
