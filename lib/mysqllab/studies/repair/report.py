"""What `Lab.repair` returns: the causes and the repairs, as sentences, tables, a DataFrame and a script."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from mysqllab.inputs.sql.readable import readable
from mysqllab.studies.repair.records import BACK_WITHIN, Attempt, Finding, Repair
from mysqllab.views.numbers import times, times_range
from mysqllab.views.outcome import marked
from mysqllab.views.tables import Table, table
from mysqllab.views.text import Text, joined, paragraphs, say

_COLUMNS = ["id", "fingerprint", "cause", "type", "repair", "ratio", "low", "high"]
_HEADER = "-- Repairs to make after the change. Run this with: mysql SCHEMA < FILE"
_NAMED = 5  # queries in the summary
_LISTED = 8  # candidates in one row of the table


@dataclass(frozen=True, repr=False)
class Repairs:
    findings: Sequence[Finding]
    home: str  # the schema in which the script runs
    replayed: int  # statements of the log, with the repairs in place
    statements: int

    def __repr__(self) -> str:
        return repr(self.summary() or "No query was looked into.")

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
        """Why each query was hurt, and what mends it."""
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
        return table(pd.DataFrame(rows), caption="These times are from the search. The proof times a repair anew.")

    def summary(self) -> Text | None:
        """For the decision. It is None if no query was looked into."""
        findings = [finding for finding in self.findings if not finding.hurt.evidence.cause]
        if not findings:
            return None
        parts = [self._headline(len(findings))]
        shown: set[str] = set()
        for finding in findings[:_NAMED]:
            sentences = [finding.cause, *_advice(finding, finding.repair)]
            parts.append(joined([say("`{sql}`:", sql=finding.hurt.evidence.text), *map(marked, sentences)]))
            if finding.repair:
                statements = self._for_the_server(finding.repair) + self._for_the_application(finding, finding.repair)
                sql = "\n".join(f"{statement};" for statement in statements)
                if sql not in shown:
                    parts.append(say("{sql:sql}", sql=sql))
                shown.add(sql)
        if len(findings) > _NAMED:
            parts.append(say("The report has {count} more.", count=len(findings) - _NAMED))
        return paragraphs(parts)

    def _headline(self, hurt: int) -> Text:
        repaired = len(self._repaired)
        if not repaired:
            return say("**No repair was found.**")
        extent = f"all {self.statements:,}"
        if self.replayed < self.statements:
            extent = f"the first {self.replayed:,} of the {self.statements:,}"
        wording = "**Repairs were found for {repaired} of {hurt}**, and replayed with {extent} statements of the log."
        return say(wording, repaired=repaired, hurt=hurt, extent=extent)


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
        yield f"Nothing that was tried works, short of undoing that part of the change: {candidate.action}."
    else:
        yield f"Repair: {candidate.action}."
    speed = repair.speed
    ratio = times(1 / speed.centre)
    if speed.low and speed.high:
        ratio += f" ({times_range(1 / speed.high, 1 / speed.low)})"
    if 1 / speed.centre > BACK_WITHIN:
        yield f"It then gives its old rows, but still takes {ratio} its old time."
    else:
        yield f"It then gives its old rows in {ratio} its old time."
    if repair.still_waits:
        yield "It still waits for a lock."
    if repair.hurts:
        yield f"⚠ With it, {', and '.join(repair.hurts)}."
    if any(sql.startswith("SET GLOBAL") for sql in candidate.statements):
        yield "Set it in the option file too; open connections keep their value."
    if finding.note:
        yield f"There may be a better one: {finding.note}."


def _why_there_is_none(finding: Finding) -> Iterator[str]:
    types = [attempt.candidate.type for attempt in finding.attempts.values()]
    if types:
        counts = ", ".join(f"{name}: {types.count(name)}" for name in dict.fromkeys(types))
        yield f"None of the candidates mends it ({counts})."
    elif not finding.note:
        yield "No type of repair applies to it."
    if finding.note:
        yield f"No repair: {finding.note}."
