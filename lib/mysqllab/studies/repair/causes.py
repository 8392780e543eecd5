"""The cause in one sentence: what the query does differently, and what made it so."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from mysqllab.connection.privacy import without_values
from mysqllab.servers.base import Server
from mysqllab.sql.tokens import tokens
from mysqllab.studies.repair.clauses import Outline
from mysqllab.studies.repair.records import Alteration, Finding, HurtQuery
from mysqllab.studies.repair.testbed import Baseline, PlanRows
from mysqllab.studies.replay.replay import Replay
from mysqllab.views.text import shortened

_MOST_CLAUSES = 3
_SCANS = ("ALL", "index")


class Cause(NamedTuple):
    whole: str  # It also says what went wrong, so that it can stand alone.
    why: str  # It follows a sentence that has said what went wrong, and is empty if nothing more is known.


def _listed(clauses: Sequence[str]) -> str:
    if len(clauses) < 2:
        return "".join(clauses)
    return f"{', '.join(clauses[:-1])}, and {clauses[-1]}"


def version_of(server: Server) -> str:
    return f"MySQL {server.defaults['version'].partition('-')[0]}"


def cause(replay: Replay, finding: Finding, baseline: Baseline | None, tables: Collection[str]) -> Cause:
    """There is no baseline for a query that was not run again. `tables` are the names of those that it reaches."""
    hurt = finding.hurt
    costs = [] if hurt.is_wrong else _costs(hurt, baseline, tables)
    symptoms = f"It now {_listed([*_wrong_answers(hurt), *costs])}"
    reasons = _known_reasons(replay, finding)
    # A warning is a clue, and is needed only where no reason is known.
    clues = [] if reasons else list(_warning(hurt, baseline))
    because = _listed(reasons or _upgrade(replay))
    ending = f", because {because}." if because else "."

    why = []
    if costs:
        why.append(f"It now {_listed(costs)}{ending}")
    elif because:
        why.append(f"That is because {because}.")
    return Cause(whole=" ".join([symptoms + ending, *clues]), why=" ".join([*why, *clues]))


def _upgrade(replay: Replay) -> list[str]:
    """The clause that blames the new version, if that is all that changed."""
    old, new = (version_of(side.server) for side in (replay.pair.before, replay.pair.after))
    if old == new or replay.change.statements:
        return []
    return [f"{new} runs it differently from {old}"]


def _known_reasons(replay: Replay, finding: Finding) -> list[str]:
    origin = finding.hurt.evidence.cause
    if origin:
        texts = {query.id: query.text for query in replay.evidence.queries}
        return [f"of the harm to `{shortened(texts.get(origin, origin).replace('`', ''), 80)}`"]
    # Statistics that fix a query were no better on the old version, so they are only a part of the reason.
    if finding.repair and finding.repair.candidate.type == "statistics":
        return [*_upgrade(replay), *_reasons(replay, finding)]
    return _reasons(replay, finding)


def _warning(hurt: HurtQuery, baseline: Baseline | None) -> Iterator[str]:
    if baseline and baseline.complaints and "error" not in hurt.harms:
        code, message = next(iter(baseline.complaints.items()))
        yield f"The server gives warning {code}: {without_values(code, message).rstrip('.')}."


def _reasons(replay: Replay, finding: Finding) -> list[str]:
    """Clauses to follow "because". What an experiment showed comes first, and a suspicion is worded as one.

    The order of trust is: a reverted alteration or setting that mended the query; a suspect in the schema; the guilty
    statement; what the repair suggests; and last, a setting that could not be tried. A setting found by bisection
    is the whole cause, so the repair's own explanation would only repeat it.
    """
    statements = replay.change.statements
    statement = "" if finding.statement is None else statements[finding.statement]
    reasons = [setting.reason for setting in finding.settings]
    if finding.alterations:
        reasons.insert(0, _the_change(finding.alterations))
    suspects = [suspect for suspect in finding.suspects if not statement or _could_come_from(suspect, statement)]
    # The parser refuses a statement before it looks at any table, so no table can be to blame for that.
    if suspects and not reasons and not finding.hurt.has_syntax_error:
        is_certain = statement or not replay.evidence.servers_differ
        reasons = [_the_change(suspects) if is_certain else f"(it seems) {_the_change(suspects)}"]

    if finding.statement is not None:
        guilty = f"statement {finding.statement + 1} of {len(statements)}, {_shown(statement)}"
        reasons = [f"{reasons[0]} ({guilty})", *reasons[1:]] if reasons else [f"of {guilty}"]
    if finding.repair and finding.repair.candidate.reason and not finding.settings:
        reasons.append(finding.repair.candidate.reason)
    if not reasons and finding.fixed_settings:
        return [f"(it seems) {' or '.join(finding.fixed_settings)}"]
    if not reasons and len(statements) == 1 and not replay.evidence.servers_differ:
        return [f"of {_shown(statements[0])}"]
    return reasons


def _the_change(alterations: Sequence[Alteration]) -> str:
    return f"the change {' and '.join(alteration.words for alteration in alterations[:_MOST_CLAUSES])}"


def _could_come_from(alteration: Alteration, statement: str) -> bool:
    words = {token.text.lower() for token in tokens(statement)}
    names_it = alteration.name.lower() in words or "convert" in words
    return names_it and alteration.table.lower() in words and not words.isdisjoint({"alter", "create", "drop"})


def _shown(statement: str) -> str:
    return f"`{shortened(statement.replace('`', ''), 120)}`"


def _wrong_answers(hurt: HurtQuery) -> Iterator[str]:
    if hurt.passes_time_limit:
        yield "exceeds `time_limit`"
    elif "error" in hurt.harms:
        yield f"fails ({hurt.evidence.new_error.rstrip('.')})"
    elif hurt.evidence.columns_differ:
        yield "returns different columns"
    elif "rows" in hurt.harms:
        yield "changes different rows" if hurt.query.role == "write" else "returns different rows"
    elif "order" in hurt.harms:
        yield "returns its rows in a different order"
    if "blocked" in hurt.harms:
        yield "deadlocks" if hurt.evidence.deadlocks else "waits for a lock"


def _costs(hurt: HurtQuery, baseline: Baseline | None, tables: Collection[str]) -> list[str]:
    clauses = []
    if baseline:
        names = {found.alias.lower(): found.table for found in Outline(baseline.sql).table_references(tables)}
        clauses = list(dict.fromkeys(_plan_changes(*baseline.plans, names)))[:_MOST_CLAUSES]
    elif hurt.evidence.plan_change:
        clauses = [f"has a different plan ({hurt.evidence.plan_change})"]

    counts = [hurt.evidence.rows_examined or (0, 0)]
    if baseline and not baseline.after.error:  # The handlers also count what a subquery or a sort reads.
        counts.append((baseline.before.rows_read, baseline.after.rows_read))
    for before, after in counts:
        if after > 1.5 * before + 10:
            return [*clauses, f"reads {after:,} rows instead of {before:,}"]
    if not clauses and "slower" in hurt.harms:
        return ["takes longer, though it reads about as many rows"]
    return clauses


def _plan_changes(before: PlanRows, after: PlanRows, names: dict[str, str]) -> Iterator[str]:
    """The differences between two plans, the most telling first. `names` gives the table for each alias."""

    def name(step: dict[str, str]) -> str:
        return names.get(step["table"].lower(), step["table"])

    yield from _strategy_changes(before, after)
    # Temporary tables have names such as <derived2>, which mean nothing to the reader.
    old_steps = {step["table"]: step for step in before if step["table"] and not step["table"].startswith("<")}
    new_steps = {step["table"]: step for step in after if step["table"] in old_steps}
    old_order = [alias for alias in old_steps if alias in new_steps]
    if old_order != list(new_steps):
        orders = [", ".join(name(old_steps[alias]) for alias in order) for order in (new_steps, old_order)]
        yield f"joins its tables in the order `{orders[0]}` instead of `{orders[1]}`"
    for alias, new in new_steps.items():
        yield from _access_change(name(new), old_steps[alias], new)
    for note, words in (("filesort", "has to sort"), ("temporary", "needs a temporary table")):
        if sum(note in step["Extra"] for step in after) > sum(note in step["Extra"] for step in before):
            yield words


def _strategy_changes(before: PlanRows, after: PlanRows) -> Iterator[str]:
    def change_in(*select_types: str) -> int:
        old, new = ({step["id"] for step in plan if step["select_type"] in select_types} for plan in (before, after))
        return len(new) - len(old)

    subqueries = change_in("SUBQUERY", "DEPENDENT SUBQUERY")
    if subqueries < 0:
        yield "turns its subquery into a semijoin or antijoin"
    elif change_in("DEPENDENT SUBQUERY") > 0:
        yield "runs its subquery once for each row"
    elif subqueries > 0:
        yield "no longer turns its subquery into a semijoin"
    elif change_in("MATERIALIZED", "SUBQUERY") > 0:
        yield "materialises its subquery"
    if change_in("DERIVED") > 0:
        yield "materialises a derived table or view"
    elif change_in("DERIVED") < 0:
        yield "merges a derived table or view into the query"


def _access_change(table: str, old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    old_way = f"using the index `{old['key']}`" if old["key"] else "scanning it"
    if new["type"] == "ALL" and old["key"]:
        yield f"scans all of `{table}` instead of {old_way}"
    elif new["key"] and new["key"] != old["key"]:
        yield f"reads `{table}` through the index `{new['key']}` instead of {old_way}"
    elif new["type"] in _SCANS and old["type"] not in _SCANS and new["key"]:
        yield f"scans the whole index `{new['key']}` of `{table}` instead of a part of it"
    elif new["key_len"].isdigit() and old["key_len"].isdigit() and int(new["key_len"]) < int(old["key_len"]):
        yield f"looks up fewer columns of the index `{new['key']}` of `{table}`"
    elif new["key"] and new["type"] != old["type"]:
        yield f"reads the index `{new['key']}` of `{table}` by `{new['type']}` instead of `{old['type']}`"
