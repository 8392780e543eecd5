"""A migration as a script for the mysql client."""

from collections.abc import Sequence

from mysqllab.inputs.sql.script import Statement
from mysqllab.studies.migrations.applied import Applied
from mysqllab.studies.migrations.steps import SCHEMA_VERBS

_GIVE_UP_ON_LOCKS = "SET SESSION lock_wait_timeout = 1, innodb_lock_wait_timeout = 1;\n"


def script_of(steps: Sequence[Applied]) -> str:
    """Each step in its safer form, or else with its algorithm spelt out, or else as it was written."""
    text = ""
    for step in steps:
        if step.safer:
            text += step.safer.script
        elif step.plan and step.statements[0].verb in SCHEMA_VERBS:
            text += step.plan.script
        else:
            text += "".join(map(_terminated, step.statements))
    return text


def heading(blocked_tables: Sequence[str]) -> str:
    """A warning if the script blocks writers, and a timeout that bounds the queue behind a waiting statement."""
    if not blocked_tables:
        return _GIVE_UP_ON_LOCKS
    names = " ".join(", ".join(blocked_tables).split())  # A line break in a name would end the comment.
    return f"-- WARNING: this script blocks writes to {names} while it runs.\n{_GIVE_UP_ON_LOCKS}"


def _terminated(statement: Statement) -> str:
    tokens = statement.tokens
    text = statement.text
    if text[tokens[-1].end :].strip() not in ("", "*/"):  # It ends in a comment, which may run to the end of the line.
        text += "\n"
    if any(token.key == ";" for token in tokens):
        return f"DELIMITER //\n{text}//\nDELIMITER ;\n"
    return f"{text};\n"
