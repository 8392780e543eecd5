"""Which of a dump's objects some SQL can reach, so that only those are copied and put back."""

import re
from collections import defaultdict
from collections.abc import Collection

from mysqllab.connection import catalog
from mysqllab.connection.session import Session

_RULES_THAT_WRITE = {"CASCADE", "SET NULL", "SET DEFAULT"}


def _possible_names(body: str) -> set[str]:
    """Every word, in lower case. Those in strings count too, since a routine may prepare a string and run it."""
    return {quoted or bare for quoted, bare in re.findall(r"`([^`]+)`|([\w$]+)", body.lower())}


class Reach:
    """For each name in some schemas, the other names that using it leads to. All are in lower case."""

    def __init__(self, db: Session, schemas: Collection[str]) -> None:
        self._leads_to: dict[str, set[str]] = defaultdict(set)
        for trigger in catalog.triggers(db, *schemas):
            self._leads_to[trigger.table.lower()] |= _possible_names(trigger.body)
        for program in catalog.routines(db, *schemas) + catalog.views(db, *schemas):
            self._leads_to[program.name.lower()] |= _possible_names(program.body)
        for key in catalog.foreign_keys(db, *schemas):
            if {key.on_update, key.on_delete} & _RULES_THAT_WRITE:
                self._leads_to[key.parent_table.lower()].add(key.table.lower())

    def of(self, words: Collection[str]) -> set[str]:
        """These words, and those in the triggers, routines, views and cascading keys that they lead to."""
        found = set(words)
        waiting = list(words)
        while waiting:
            new = self._leads_to.get(waiting.pop(), set()) - found
            found |= new
            waiting.extend(new)
        return found
