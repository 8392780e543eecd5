"""YAML 1.2, read within bounds, and with errors that quote none of it: a line may hold a password."""

from itertools import chain
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode, YAMLError
from ruamel.yaml.reader import ReaderError

from mysqllab.errors import BadInput

_MOST_VALUES = 100_000
_TEXT = "tag:yaml.org,2002:str"
_SWITCH = "tag:yaml.org,2002:bool"
# A date, and a lone "=". Neither is a type that a notebook takes.
_EXOTIC = ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value")


def parse(text: str | bytes, what: str) -> Any:
    """Return the value that the text holds. `what` names the text in an error."""
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False  # The warning quotes lines.
    try:
        root = yaml.compose(text)
        if root is None:
            return None
        _retag(root, what)
        return yaml.constructor.construct_document(root)
    except BadInput:
        raise
    except ReaderError as error:
        raise BadInput(f"{what} is not plain text at position {error.position}. Save it as UTF-8.") from None
    except (YAMLError, RecursionError, ValueError, LookupError, TypeError, AssertionError) as error:
        raise _invalid(error, what) from None


def _invalid(error: Exception, what: str) -> BadInput:
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", "it cannot be read")
    where = f" at line {mark.line + 1}" if mark else ""
    message = f"{what} is not valid YAML{where}: {problem}."
    if "\\t" in str(problem):
        message += " Indent with spaces, not tabs."
    return BadInput(message)


def _retag(root: Node, what: str) -> None:
    """Change the types that YAML has guessed into those that a writer of profiles means."""
    nodes = _expanded(root, what)
    for node in nodes:
        is_unquoted = isinstance(node, ScalarNode) and not node.style
        if is_unquoted and node.value.lower() in ("on", "off", "yes", "no"):  # As they are to MySQL.
            node.tag = _SWITCH
        elif node.tag in _EXOTIC:
            node.tag = _TEXT
    for node in nodes:
        if isinstance(node, MappingNode):
            _keep_names_as_typed(node, is_root=node is root, what=what)


def _expanded(root: Node, what: str) -> list[Node]:
    """Return every node, once for each alias that leads to it. A few lines of aliases can mean billions."""
    nodes = [root]
    for node in nodes:  # The list grows as it is walked.
        if isinstance(node, MappingNode):
            nodes += chain(*node.value)
        elif isinstance(node, SequenceNode):
            nodes += node.value
        if len(nodes) > _MOST_VALUES:
            advice = "Write it without YAML aliases (*name)."
            raise BadInput(f"{what} expands to over {_MOST_VALUES:,} values. {advice}")
    return nodes


def _keep_names_as_typed(mapping: MappingNode, is_root: bool, what: str) -> None:
    """The key `01`, the label `8.10` and the query id `12e45678` are names, and not numbers."""
    seen = set()
    for key, value in mapping.value:
        if not isinstance(key, ScalarNode) or key.value == "<<":
            continue
        if key.value in seen:  # The library's own message would quote the values.
            line = key.start_mark.line + 1
            raise BadInput(f"{what} has the key {key.value!r} again at line {line}. Keep one.")
        seen.add(key.value)
        key.tag = _TEXT
        holds_name = key.value == "query" or (is_root and key.value == "label")
        if holds_name and isinstance(value, ScalarNode):
            value.tag = _TEXT
