"""The log of the application's next version: which of its queries run before the change, and which after it."""

from collections.abc import Collection

from mysqllab.studies.replay.comparison import Comparison, replay_in_lockstep
from mysqllab.studies.replay.evidence import NextQuery
from mysqllab.studies.replay.history import History
from mysqllab.studies.replay.objects import Redefined, SchemaObjects
from mysqllab.studies.replay.sides import FOR_LOCKSTEP, Pair
from mysqllab.studies.replay.weighing import Weighing


def try_next_version(
    history: History, pair: Pair, objects: SchemaObjects, known: Collection[str], budget: float, show_values: bool
) -> list[NextQuery]:
    """`known` has the ids of today's queries."""
    # The sides are swapped: this log belongs to the new schema, and the question is what the old one does to it.
    with pair.copies_of([pair.after, pair.before], FOR_LOCKSTEP) as sides:
        lockstep = replay_in_lockstep(history, sides, objects, budget)
    weighing = Weighing(Comparison(lockstep), objects, Redefined(), servers_differ=True, show_values=show_values)
    queries = []
    for tally in lockstep.tallies.values():
        if not tally.query.touches_data:
            continue
        failed = tally.omissions["fails"] + tally.omissions["invalid"] + tally.omissions["time limit"]
        ran = tally.replayed > failed
        error_after = ""
        if not ran and tally.old_error and not tally.fails_for_its_rows:
            error_after = weighing.said(tally.old_error[0])
        queries.append(
            NextQuery(
                id=tally.query.id,
                text=weighing.text(tally),
                is_new=tally.query.id not in known,
                ran=ran,
                error_before=weighing.said(tally.new_error) if ran and tally.new_error else "",
                error_after=error_after,
                rows_examined=tally.most_rows_before,
            )
        )
    return queries
