"""YAML 1.2, read within bounds."""

from itertools import chain
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode, YAMLError
from ruamel.yaml.reader import ReaderError

from mysqllab.errors import BadInput

_MOST_VALUES = 100_000
_TEXT, _SWITCH = "tag:yaml.org,2002:str", "tag:yaml.org,2002:bool"


def _prepare(root: Node, what: str) -> None:
    """Keys and the label stay as typed (`01`, `8.10`), and ON, OFF, yes and no are switches, as they are to MySQL."""
    nodes = [root]
    for node in nodes:
        if isinstance(node, MappingNode):
            nodes += chain(*node.value)
        elif isinstance(node, SequenceNode):
            nodes += node.value
        elif isinstance(node, ScalarNode) and not node.style and node.value.lower() in ("on", "off", "yes", "no"):
            node.tag = _SWITCH
        elif node.tag in ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value"):  # a notebook takes no date, or =
            node.tag = _TEXT
        if len(nodes) > _MOST_VALUES:
            raise BadInput(f"{what} expands to over {_MOST_VALUES:,} values. Check its aliases, and write it plainly.")
    for mapping in (node for node in nodes if isinstance(node, MappingNode)):
        seen: dict[str, Node] = {}
        for key, value in mapping.value:
            if isinstance(key, ScalarNode) and key.value != "<<":
                if key.value in seen:  # the library's own message would quote the values
                    raise BadInput(
                        f"{what} has the key {key.value!r} again at line {key.start_mark.line + 1}. Keep one."
                    )
                seen[key.value], key.tag = value, _TEXT
        if mapping is root and isinstance(seen.get("label"), ScalarNode):
            seen["label"].tag = _TEXT


def parse(text: str | bytes, what: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False  # the warning quotes lines
    try:
        if (root := yaml.compose(text)) is None:
            return None
        _prepare(root, what)
        return yaml.constructor.construct_document(root)
    except BadInput:
        raise
    except ReaderError as error:
        raise BadInput(f"{what} is not plain text at position {error.position}. Save it as UTF-8.") from None
    except (YAMLError, RecursionError, ValueError, LookupError, TypeError, AssertionError) as error:
        # Not the error's own text: that quotes the line, which may hold a password.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it cannot be read")
        where = f" at line {mark.line + 1}" if mark else ""
        hint = " Indent with spaces, not tabs." if "\\t" in str(problem) else ""
        raise BadInput(f"{what} is not valid YAML{where}: {problem}.{hint}") from None
