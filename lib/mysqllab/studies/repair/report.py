"""What `Lab.repair` returns: the causes and the repairs, as sentences, tables, a DataFrame and a script."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from mysqllab.inputs.sql.readable import readable
from mysqllab.studies.repair.records import BACK_WITHIN, Attempt, Finding, Repair
from mysqllab.studies.replay.sentences import Explanation, marked
from mysqllab.views.numbers import change, times, times_range
from mysqllab.views.tables import Table, table
from mysqllab.views.text import Text, joined, plural, say

_COLUMNS = ["id", "fingerprint", "cause", "type", "repair", "ratio", "low", "high"]
_HEADER = "-- Repairs to make after the change. Run this with: mysql SCHEMA < FILE"
_LISTED = 8  # candidates in one row of the table


@dataclass(frozen=True, repr=False)
class Repairs:
    findings: Sequence[Finding]
    home: str  # the schema in which the script runs
    replayed: int  # statements of the log, with the repairs in place
    statements: int

    def __repr__(self) -> str:
        return repr(self.headline() or "There is no repair.")

    @property
    def _repaired(self) -> list[tuple[Finding, Repair]]:
        return [(finding, finding.repair) for finding in self.findings if finding.repair]

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each repaired query. `ratio` is its speed against before the change."""
        rows = []
        for finding, repair in self._repaired:
            query = finding.hurt.query
            speed = repair.speed
            sql = "; ".join(self._for_the_server(repair) + self._for_the_application(finding, repair))
            if repair.candidate.reverts:
                sql += " /* undoes a part of the change: nothing else worked */"
            rows.append(
                (
                    query.id,
                    query.fingerprint,
                    finding.cause,
                    repair.candidate.type,
                    sql,
                    speed.centre,
                    speed.low,
                    speed.high,
                )
            )
        return pd.DataFrame(rows, columns=_COLUMNS)

    @property
    def script(self) -> str:
        """What the server needs is SQL, and what the application needs stands in comments."""
        lines = [_HEADER]
        done: set[str] = set()
        for finding, repair in self._repaired:
            query = finding.hurt.query
            comments = [f"{query.id}: {readable(query.fingerprint)}", finding.cause, *_advice(finding, repair)]
            for sql in self._for_the_application(finding, repair):
                comments += ["In the application:", f"  {sql};"]
            statements = [sql for sql in self._for_the_server(repair) if sql not in done]
            if self._for_the_server(repair) and not statements:
                comments.append("That is done above.")
            done.update(statements)
            # A name may hold a line break, and what follows it must stay a comment.
            lines += ["", *(f"-- {line}" for comment in comments for line in comment.splitlines())]
            if not all(sql.isascii() for sql in statements):
                lines.append("SET NAMES utf8mb4;")  # the client's own default depends on the locale
            lines += [f"{sql};" for sql in statements]
        return "\n".join(lines) + "\n"

    def _for_the_server(self, repair: Repair) -> list[str]:
        return repair.candidate.script(self.home)

    def _for_the_application(self, finding: Finding, repair: Repair) -> list[str]:
        candidate = repair.candidate
        if candidate.rewrite is None:
            return list(candidate.session_settings)
        fingerprint = finding.hurt.query.fingerprint
        rewritten = candidate.rewrite(fingerprint)
        if rewritten == fingerprint:  # The edit is inside a value, which a fingerprint does not show.
            return [f"/* {candidate.action.replace('`', '')} */ {fingerprint}"]
        return [rewritten]

    def causes(self) -> Table:
        """Why each query was hurt, and what fixes it."""
        rows = [
            {
                "query": finding.hurt.evidence.text,
                "cause": _plain(finding.cause),
                "repair": _plain(" ".join(_advice(finding, finding.repair))),
            }
            for finding in self.findings
        ]
        return table(pd.DataFrame(rows))

    def tried(self) -> Table:
        """Every candidate, with what came of it. Those of one type that failed alike share a row."""
        rows = []
        for finding in self.findings:
            alike: dict[tuple[str, str], list[str]] = {}
            for attempt in finding.attempts.values():
                alike.setdefault((attempt.candidate.type, _result(finding, attempt)), []).append(
                    attempt.candidate.action
                )
            for (repair_type, result), actions in alike.items():
                query = readable(finding.hurt.query.fingerprint, 60)
                tried = _plain("; ".join(actions[:_LISTED]))
                if len(actions) > _LISTED:
                    tried += f"; and {len(actions) - _LISTED} more"
                rows.append({"query": query, "type": repair_type, "tried": tried, "result": _plain(result)})
        return table(pd.DataFrame(rows), caption="These times are from the search. A chosen repair is timed again.")

    @property
    def _searched(self) -> list[Finding]:
        """A query whose harm only follows from another's needs no repair of its own."""
        return [finding for finding in self.findings if not finding.hurt.evidence.cause]

    def explanations(self) -> dict[str, Explanation]:
        """Each query's cause and repair for the decision, by its id."""
        explanations = {}
        for finding in self._searched:
            advice = joined(map(marked, _advice(finding, finding.repair)))
            if finding.repair:
                statements = self._for_the_server(finding.repair) + self._for_the_application(finding, finding.repair)
                sql = "\n".join(f"{statement};" for statement in statements)
                advice = say("{advice}{sql:sql}", advice=advice, sql=sql)
            cause = marked(finding.why) if finding.why else None
            explanations[finding.hurt.query.id] = Explanation(cause, advice)
        return explanations

    def headline(self) -> Text | None:
        """How many queries were repaired, and how that was checked. It is None if none was."""
        if not self._repaired:
            return None
        extent = f"all {self.statements:,}"
        if self.replayed < self.statements:
            extent = f"the first {self.replayed:,} of the {self.statements:,}"
        checked = say("Each repair was checked by a replay of {extent} statements.", extent=extent)
        if len(self._repaired) == len(self._searched):
            return checked
        wording = "Repairs were found for {repaired} of {hurt} queries. {checked}"
        return say(wording, repaired=len(self._repaired), hurt=len(self._searched), checked=checked)


def _plain(sentence: str) -> str:
    return sentence.replace("`", "")


def _result(finding: Finding, attempt: Attempt) -> str:
    words = attempt.failure or "it works"
    if finding.repair and finding.repair.candidate.action == attempt.candidate.action:
        words = "chosen"
    elif attempt.helps and attempt.candidate.reverts:
        words = "it works, but undoes the change"
    if attempt.slowdown is None:
        return words
    return f"{words} ({times(attempt.slowdown)} the old time)"


def _advice(finding: Finding, repair: Repair | None) -> Iterator[str]:
    """Sentences on what to do, how well it works, and what it costs."""
    if repair is None:
        yield from _why_there_is_none(finding)
        return
    candidate = repair.candidate
    if candidate.reverts:
        yield f"Repair: {candidate.action}. That undoes a part of the change, but nothing else worked."
    else:
        yield f"Repair: {candidate.action}."
    speed = repair.speed
    ratio = times(1 / speed.centre)
    if speed.low and speed.high:
        ratio += f" ({times_range(1 / speed.high, 1 / speed.low)})"
    if 1 / speed.centre > BACK_WITHIN:
        yield f"The query then returns the same rows as before, but still takes {ratio} its old time."
    elif speed.centre > BACK_WITHIN:
        yield f"The query then returns the same rows as before, and is {change(speed.centre)} than it was."
    else:
        yield f"The query then returns the same rows as before, in {ratio} its old time."
    if repair.still_waits:
        yield "It still waits for a lock."
    if repair.hurts:
        yield f"⚠ With this repair, {', and '.join(repair.hurts)}."
    if any(sql.startswith("SET GLOBAL") for sql in candidate.statements):
        yield "Set it in the option file too. Existing connections keep the old value."
    if finding.note:
        yield f"There may be a better repair: {finding.note}."


def _why_there_is_none(finding: Finding) -> Iterator[str]:
    if finding.attempts:
        yield f"No repair works. The report lists what was tried: {plural(len(finding.attempts), 'candidate')}."
    elif not finding.note:
        yield "No known repair applies to it."
    if finding.note:
        yield f"No repair: {finding.note}."
