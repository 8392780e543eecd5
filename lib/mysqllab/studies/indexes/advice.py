"""The outcome of the search, as a decision and a script. An index is recommended only if fresh rounds confirm it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from mysqllab.analysis.paired import Estimate
from mysqllab.connection.catalog import Index
from mysqllab.studies.indexes.candidates import table_of
from mysqllab.studies.indexes.ddl import add_statement, drop_statement, label
from mysqllab.studies.indexes.heavy import HeavyQuery
from mysqllab.studies.indexes.queries import LoggedQueries, sql_of
from mysqllab.studies.indexes.redundant import RedundantIndex
from mysqllab.studies.indexes.report import MOST_ROWS, first_few, speed_text, why_redundant
from mysqllab.studies.indexes.trial import CLEAR_CHANGE, Effect, Trial
from mysqllab.studies.replay.judgement import Judgement
from mysqllab.studies.replay.sentences import harm_sentences
from mysqllab.views.numbers import byte_size, change, change_range, duration, percent
from mysqllab.views.tables import Table, table
from mysqllab.views.text import Text, joined, paragraphs, say, shortened

_MOST_NAMED = 3  # queries for each index, besides those that carry the time
_MOST_HARMS = 5
_MOST_EFFECTS = 10  # in the table, for each index


@dataclass(frozen=True)
class Advice:
    kept: list[Trial]  # the best first
    others: list[Trial]
    untried: list[Index]
    redundant: list[RedundantIndex]
    queries: LoggedQueries
    heavy: Mapping[HeavyQuery, str]  # each with the reason to give if no recommended index helps it
    judged: Judgement  # the kept indexes and the drops together, against the dump as it was
    home: str  # the dump's default schema
    worth: float

    @cached_property
    def _breakage(self) -> str:
        """What the advice as a whole breaks, if anything."""
        if self.judged.with_verdict("invalid"):
            return "a query fails with the advice in place"
        # A plain index changes only rows that the SQL leaves open. A functional one can compare in another way.
        is_functional = any(part.expression for trial in self.kept for part in trial.index.parts)
        if is_functional and any(query.rows_differ for query in self.judged.evidence.queries):
            return "a query returns different rows with the advice in place"
        return ""

    @cached_property
    def _rescued(self) -> set[str]:
        """The ids of the queries that, in the fresh replay, passed the time limit only without the advice."""
        rescued = set()
        for query_id, tally in self.judged.comparison.lockstep.tallies.items():
            if tally.too_slow.count and all(CLEAR_CHANGE * after < before for before, after in tally.too_slow.pairs):
                rescued.add(query_id)
        return rescued

    def _doubt(self, trial: Trial) -> str:
        """Why a kept index is not recommended, or nothing if it is."""
        if self._breakage:
            return self._breakage
        helped = {effect.query.query.id for effect in trial.planned if effect.helps}
        if helped & self._rescued:
            return ""
        whole = self.judged.evidence.whole
        if whole and whole.low is None:
            return "there were too few rounds to confirm a gain; set `rounds` to 3 or more"
        if not (whole and whole.low and whole.low > 1):
            return "the confirming run showed no clear gain for the whole log"
        if not helped & self.judged.with_verdict("faster"):
            return "the confirming run showed no clear gain for any of its queries"
        return ""

    @cached_property
    def recommended(self) -> list[Trial]:
        return [trial for trial in self.kept if not self._doubt(trial)]

    @property
    def _drops(self) -> list[RedundantIndex]:
        if self._breakage:
            return []
        return [redundant for redundant in self.redundant if redundant.can_be_dropped]

    @property
    def gain(self) -> float | None:
        """The whole log's speed with the advice, if that recommends an index."""
        whole = self.judged.evidence.whole
        if self.recommended and whole:
            return whole.ratio
        return None

    def _gain_in_words(self) -> str:
        whole = self.judged.evidence.whole
        if self._rescued or whole is None:
            return "In a confirming run, queries that had timed out now finish, so the full gain is not known."
        speed = change(whole.ratio)
        if whole.low and whole.high:
            speed += f" ({change_range(whole.ratio, whole.low, whole.high)})"
        if len(self.recommended) < len(self.kept):
            return f"In a confirming run, with the unconfirmed indexes also in place, the log as a whole is {speed}."
        return f"In a confirming run, the log as a whole is {speed}."

    def _effects_to_name(self, trial: Trial) -> list[Effect]:
        """The largest gains, any other for a query that carries the time, and then the losses."""
        heavy = {heavy.query for heavy in self.heavy}
        gains = sorted((effect for effect in trial.planned if effect.helps), key=lambda effect: -effect.saves)
        further_gains = [effect for effect in gains[_MOST_NAMED:] if effect.query.query in heavy]
        losses = [effect for effect in trial.planned if effect.hurts]
        return gains[:_MOST_NAMED] + further_gains + losses

    def _costs(self, trial: Trial) -> list[str]:
        """Sentences on what an index does to the writes, on its size, and on the time to build it."""
        sentences = []
        if trial.writes:
            sentences.append(_cost_to_writes(trial.writes.speed))
        untimed_writes = self.queries.untimed_writes_on(table_of(trial.index))
        if untimed_writes:
            names = first_few([sql_of(query) for query in untimed_writes], _MOST_NAMED)
            sentences.append(f"The search could not time its cost to {names}.")
        if not sentences:
            sentences.append("No other logged write touches its table.")
        build_time = duration(trial.build_seconds or 0, 2)
        if trial.bytes:
            return [*sentences, f"It takes {byte_size(trial.bytes)} and is built in {build_time}."]
        return [*sentences, f"It is built in {build_time}."]

    def table(self) -> Table:
        """Each kept index's effect on each query, beside the other kept ones."""
        rows = []
        for trial in self.kept:
            largest = sorted(trial.planned, key=lambda effect: -abs(effect.saves))[:_MOST_EFFECTS]
            for place, effect in enumerate(largest):
                index = label(trial.index) if place == 0 else ""
                speed = _effect_in_words(effect) if effect.is_bound else speed_text(effect.speed)
                rows.append({"index": index, "query": sql_of(effect.query.query), "speed": speed})
        return table(pd.DataFrame(rows))

    @property
    def script(self) -> str:
        """The statements to run. Whatever is not recommended is a comment."""
        heading = self._gain_in_words() if self.recommended else "No index to add."
        blocks = [[_comment(heading)], *self._additions(), *self._removals(), *self._runners_up()]
        return "\n\n".join("\n".join(block) for block in blocks) + "\n"

    def _additions(self) -> Iterator[list[str]]:
        for trial in self.kept:
            effects = [
                f"{sql_of(effect.query.query)} is {_effect_in_words(effect)}."
                for effect in self._effects_to_name(trial)
            ]
            comments = [_comment(sentence) for sentence in [*effects, " ".join(self._costs(trial))]]
            statement = add_statement(trial.index, self.home) + ";"
            doubt = self._doubt(trial)
            if doubt:
                yield [_comment(f"Not recommended, since {doubt}."), *comments, _comment(statement)]
            else:
                yield [*comments, statement]

    def _removals(self) -> Iterator[list[str]]:
        for redundant in self.redundant:
            reasons = f"{why_redundant(redundant)}; {redundant.note}"
            statement = drop_statement(redundant.index, self.home) + ";"
            if redundant in self._drops:
                yield [_comment(f"Drop: {reasons}."), statement]
            else:
                yield [_comment(f"Check first: {reasons}."), _comment(statement)]

    def _runners_up(self) -> Iterator[list[str]]:
        helpful = [trial for trial in self.others if trial.gain >= self.worth]
        for trial in helpful[:MOST_ROWS]:
            reason = f"Not recommended: when it was last tried, {_balance(trial, self.worth)}."
            yield [_comment(reason), _comment(add_statement(trial.index, self.home) + ";")]

    def decision(self) -> Text:
        parts = [self._headline(), *self._on_additions(), *self._on_unhelped(), *self._on_removals(), *self._on_gaps()]
        return Text(paragraphs(parts).pieces, is_answer=True)

    def _headline(self) -> Text:
        if len(self.recommended) == 1:
            index = label(self.recommended[0].index)
            return say("**Add an index on {index}.** {gain}", index=index, gain=self._gain_in_words())
        if self.recommended:
            return say("**Add these {count} indexes.** {gain}", count=len(self.recommended), gain=self._gain_in_words())
        if self.kept:
            return say("**Add no index yet.** A second measurement did not confirm the search's gains.")
        if self.untried or any(trial.net >= self.worth for trial in self.others):
            return say("**Add no index yet.** The search ended before it had picked one.")
        wording = "**Add no index.** No candidate saves {worth}% of the time, after its cost to writes."
        return say(wording, worth=100 * self.worth)

    def _on_additions(self) -> Iterator[Text]:
        for trial in self.recommended:
            lines = [say("**With an index on {index}:**", index=label(trial.index))]
            for effect in self._effects_to_name(trial):
                lines.append(say("`{sql}` is {speed}.", sql=sql_of(effect.query.query), speed=_effect_in_words(effect)))
            lines.append(say("{costs}", costs=" ".join(self._costs(trial))))
            yield joined(lines, "\n")
        if self.recommended:
            statements = [add_statement(trial.index, self.home) + ";" for trial in self.recommended]
            yield say("{sql:sql}", sql="\n".join(statements))

        unconfirmed: dict[str, list[str]] = {}
        for trial in self.kept:
            if trial not in self.recommended:
                unconfirmed.setdefault(self._doubt(trial).replace("`", ""), []).append(label(trial.index))
        for doubt, names in unconfirmed.items():
            yield say("The search picked {names}, but {doubt}.", names=first_few(names), doubt=doubt)
        harms, _ = harm_sentences(self.judged.evidence, self.judged.outcome.harms)
        if harms:
            yield joined([say("With the advice in place, these get worse:"), *harms[:_MOST_HARMS]], "\n")
        costly = [trial for trial in self.others if trial.gain >= self.worth > trial.net]
        for trial in [trial for trial in costly if trial.cost > 2 * self.worth][:2]:
            wording = "An index on {index} is not recommended: {why}."
            yield say(wording, index=label(trial.index), why=_balance(trial, self.worth))

    def _on_unhelped(self) -> Iterator[Text]:
        """The queries that carry the time, apart from those that a recommended index helps."""
        helped = {effect.query.query for trial in self.recommended for effect in trial.planned if effect.helps}
        lines = []
        for heavy, reason in self.heavy.items():
            if heavy.query not in helped:
                values = {"sql": sql_of(heavy.query), "weight": _weight(heavy), "reason": reason}
                lines.append(say("`{sql}` {weight}. {reason}", **values))
        if lines:
            yield joined([say("**These queries take much of the time, but get no new index:**"), *lines], "\n")

    def _on_removals(self) -> Iterator[Text]:
        if self._drops:
            yield say("**Drop these duplicate indexes:** {names}.", names=_names_on_tables(self._drops))
        unused = [redundant for redundant in self.redundant if not redundant.duplicate_of]
        if unused:
            start = "With the indexes that the search picked, no" if self.kept else "No"
            finding = say("{start} logged statement uses {names}.", start=start, names=_names_on_tables(unused))
            yield joined([finding, say("A log is only a sample, so make an index invisible before you drop it.")])

    def _on_gaps(self) -> Iterator[Text]:
        """What the search did not get to."""
        promising = [label(trial.index) for trial in self.others if trial.net >= self.worth]
        if promising:
            yield say("A larger `max_indexes` or `budget` might add {names}.", names=first_few(promising, _MOST_NAMED))
        if self.untried:
            names = shortened(first_few([label(index) for index in self.untried]), 300)
            wording = "**The budget ran out**, with {count} candidates not tried: {names}."
            yield say(wording, count=len(self.untried), names=names)
        if self.queries.untimed:
            largest = max(self.queries.untimed, key=lambda untimed: untimed.seconds)
            wording = "The search left out {count} of the log's queries. One is `{sql}`, since {reason}."
            yield say(wording, count=len(self.queries.untimed), sql=sql_of(largest.query), reason=largest.reason)


def _cost_to_writes(speed: Estimate) -> str:
    if speed.low is None or speed.high is None:
        return f"Writes to its table seem {change(speed.centre)}."
    if speed.low < 1 < speed.high:
        return f"Writes to its table are not clearly slower (at worst {change(speed.low)})."
    return f"Writes to its table are {change(speed.centre)} ({change_range(speed.centre, speed.low, speed.high)})."


def _effect_in_words(effect: Effect) -> str:
    if effect.is_rescue:
        return f"at least {change(effect.speed.centre)}, and no longer exceeds the time limit"
    if effect.is_bound:
        return "past the time limit"
    return change(effect.speed.centre)


def _weight(heavy: HeavyQuery) -> str:
    if heavy.was_cut_short:
        return "exceeds the time limit"
    if heavy.is_heavy_only_in_the_log:
        return f"takes {percent(heavy.logged_share)} of the logged time, but {percent(heavy.share)} on this dump"
    return f"takes {percent(heavy.share)} of the time"


def _balance(trial: Trial, worth: float) -> str:
    saving = f"it saves {percent(trial.gain)} of the time"
    if trial.cost > trial.gain / 2:
        return f"{saving}, but its cost to writes adds {percent(trial.cost)}"
    if trial.net < worth:
        return f"{saving}, but may cost the writes as much"
    return saving


def _names_on_tables(found: list[RedundantIndex]) -> str:
    return first_few([f"{redundant.index.name} on {redundant.index.table}" for redundant in found])


def _comment(text: str) -> str:
    return "-- " + " ".join(text.split())  # A name may hold a line break, which would end the comment.
