"""Findings in words. Each wording says no more than its verdict allows."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from mysqllab.analysis.curves import NEAR_BEST, first_near_best, first_not_slower, scaling
from mysqllab.analysis.findings import compare, confirmation, fastest_first, findings, rounds_needed
from mysqllab.analysis.paired import MIN_ROUNDS, MOST_ROUNDS, SAME_WITHIN
from mysqllab.results.model import Finding, Measurement, Verdict
from mysqllab.views.bottlenecks import bottleneck_sentence, caveat
from mysqllab.views.decision import Advice
from mysqllab.views.numbers import change, change_range, quantity, signed_range
from mysqllab.views.text import Text, joined, listed, plural, say

_NOT_DECIDED = "Not decided: whether to {do}."
_NOT_CONFIRMED = "Not confirmed: whether to {do}."


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparison(Text):
    """One case against another: a sentence that also holds its finding."""

    finding: Finding
    measurement: Measurement

    def advise(self, do: str, *, cost: str | Text = "", sql: str = "") -> Advice:
        """Say whether to `do` what the case stands for. `cost` and `sql` are shown only for a yes."""
        finding = self.finding
        fresh = None
        if finding.verdict == "faster":
            fresh = confirmation(self.measurement, finding.case, finding.baseline)
        evidence = self._evidence(do, fresh)

        objection = _objection(finding, fresh)
        if objection:
            parts = [say(f"**{objection}**", do=do), *evidence]
            if objection in (_NOT_DECIDED, _NOT_CONFIRMED):
                parts.append(_what_would_decide(self.measurement, finding))
            return Advice(joined(parts).pieces, is_risky=bool(self._risk))

        if self._risk:
            opening = say("**⚠ If you accept the risk, {do}.**", do=do)
        else:
            opening = say("**{do}.**", do=do[:1].upper() + do[1:])
        text = joined([opening, *evidence, *self._before_going_ahead(cost, sql)])
        return Advice(text.pieces, gain=finding.ratio, is_risky=bool(self._risk))

    def briefly(self, label: str) -> Text:
        """Give the finding under a label, as in "Range reads: no difference (−4% to +8%)."."""
        sentence = say("**{label}**: {result}.", label=label, result=_result(self.finding))
        return joined([sentence, caveat(self.measurement, self.finding.case, self.finding.baseline)])

    @property
    def _risk(self) -> str:
        return _risk_of(self.measurement, self.finding.case)

    def _evidence(self, do: str, fresh: Finding | None) -> list[Text]:
        label = self.measurement.design.label
        predicate = _predicate(replace(self.finding, baseline=label(self.finding.baseline)))
        if f"“{self.finding.case}”" in do:
            parts = [say("It {predicate}.", predicate=predicate)]
        else:
            parts = [say("“{case}” {predicate}.", case=label(self.finding.case), predicate=predicate)]
        if fresh and fresh.verdict == "faster":
            parts.append(say("A repeat measurement confirmed it."))
        elif fresh:
            parts.append(say("In a repeat measurement, it {predicate}.", predicate=_predicate(fresh)))
        return parts

    def _before_going_ahead(self, cost: str | Text, sql: str) -> list[Text | None]:
        parts: list[Text | None] = []
        if cost:
            parts.append(say("{cost}", cost=cost))
        if self._risk:
            parts.append(say("This puts data at risk: {risk}.", risk=self._risk))
        parts.append(caveat(self.measurement, self.finding.case, self.finding.baseline))
        if sql:
            parts.append(say("{sql:sql}", sql=sql))
        return parts


def _risk_of(measurement: Measurement, name: str) -> str:
    return next(case.risk for case in measurement.design.cases if case.name == name)


def _objection(finding: Finding, fresh: Finding | None) -> str | None:
    """Return the opening of advice that is not to go ahead, or None if the findings earn a yes."""
    if finding.ratio is None or finding.verdict == "baseline":
        return "Not tested: whether to {do}."
    if finding.rows_differ:
        return "Do not {do} yet: it returns different rows."
    if finding.verdict == "slower":
        return "Do not {do}."
    if finding.verdict == "same":
        return "There is no need to {do}."
    if finding.verdict == "undecided":
        if finding.rounds > 2 and finding.high and finding.high < SAME_WITHIN:
            return "There is little to gain if you {do}."
        return _NOT_DECIDED
    if fresh and fresh.verdict != "faster":
        return _NOT_CONFIRMED
    return None


def _what_would_decide(measurement: Measurement, finding: Finding) -> Text:
    rounds = max(rounds_needed(measurement, finding.case, finding.baseline), 2 * finding.rounds)
    if rounds >= MOST_ROUNDS:
        return say("The timings are too noisy for more rounds to decide it. Try a quieter machine or longer trials.")
    if finding.case in measurement.design.sliced and finding.rounds >= MIN_ROUNDS:
        rounds = math.ceil(rounds / 2)  # Sliced cases run twice the rounds that are asked for.
    return say("Running it again with `-p rounds {rounds}` should decide it.", rounds=str(rounds))


def _predicate(finding: Finding) -> Text:
    """Return what follows the case's name in a sentence, such as "is 2.0× faster than …"."""
    reason = finding.reason.rstrip(".")
    if finding.verdict in ("skipped", "invalid"):
        return say("was {verdict}: {reason}", verdict=finding.verdict, reason=reason)
    if finding.ratio is None:
        return say("could not be compared, because {reason}", reason=reason)
    if finding.verdict == "baseline":
        return say("is the baseline")

    values = {
        "baseline": finding.baseline,
        "change": change(finding.ratio),
        "rounds": plural(finding.rounds, "round"),
    }
    if finding.low is None or finding.high is None or finding.rounds < MIN_ROUNDS:
        wording = "ran {change} than “{baseline}”, but in only {rounds}, and it takes {least} to be sure"
        return say(wording, least=MIN_ROUNDS, **values)
    if finding.verdict == "same":
        wording = "is as fast as “{baseline}” (95% interval {interval})"
    elif finding.verdict == "undecided":
        wording = "could be anywhere from {interval} than “{baseline}” (95% interval after {rounds})"
    else:
        wording = "is {change} than “{baseline}” (95% interval {interval})"
    interval = _interval(finding.verdict, finding.ratio, finding.low, finding.high)
    return say(wording, interval=interval, **values)


def _interval(verdict: Verdict, ratio: float, low: float, high: float) -> str:
    if verdict == "same":
        return signed_range(low, high)
    if verdict == "undecided":
        return f"{change(low)} to {change(high)}"
    return change_range(ratio, low, high)


def _result(finding: Finding) -> str:
    """Return the verdict and its interval in a few words, without naming the cases."""
    if finding.ratio is None:
        return f"not compared, because {finding.reason.rstrip('.')}"
    if finding.low is None or finding.high is None or finding.rounds < MIN_ROUNDS:
        return f"about {change(finding.ratio)}, in too few rounds to be sure"
    words = {"same": "no difference", "undecided": "not decided"}.get(finding.verdict, change(finding.ratio))
    return f"{words} (95% interval {_interval(finding.verdict, finding.ratio, finding.low, finding.high)})"


def comparison(measurement: Measurement, case: str, baseline: str) -> Comparison:
    finding = compare(measurement, case, baseline)
    parts: list[Text | None] = [say("**“{case}”** {predicate}.", case=case, predicate=_predicate(finding))]
    if finding.ratio is not None:
        parts.append(caveat(measurement, case, baseline))
    risk = _risk_of(measurement, case)
    if risk and finding.value is not None:
        parts.append(say("⚠ This puts data at risk: {risk}.", risk=risk))
    return Comparison(joined(parts).pieces, finding=finding, measurement=measurement)


def best(measurement: Measurement, names: Collection[str] | None) -> Comparison:
    """Return the case that gains most over its baseline. By default, of those that risk no data."""
    cases = measurement.design.cases
    if names is None:
        names = [case.name for case in cases if not case.risk]
    candidates = [case for case in cases if case.name in names] or cases
    winner = max((compare(measurement, case.name, case.baseline) for case in candidates), key=_merit)
    return comparison(measurement, winner.case, winner.baseline)


def _merit(finding: Finding) -> tuple[bool, bool, bool, float]:
    """Rank right rows above a proven gain, and a proven gain above a large one. A baseline comes last."""
    is_contender = finding.verdict != "baseline"
    return is_contender, not finding.rows_differ, finding.verdict == "faster", finding.ratio or 0


def worst(measurement: Measurement) -> Text | None:
    """Name the case that loses most to its baseline, or else the slowest, if that is shown to lose."""
    losers = [finding for finding in findings(measurement) if finding.verdict == "slower"]
    if losers:
        loser = min(losers, key=lambda finding: finding.ratio or 1)
    else:
        slowest = _slowest_against_fastest(measurement)
        if slowest is None or slowest.verdict != "slower":
            return None
        loser = slowest
    label = measurement.design.label
    predicate = _predicate(replace(loser, baseline=label(loser.baseline)))
    return say("**The worst is “{case}”**, which {predicate}.", case=label(loser.case), predicate=predicate)


def _slowest_against_fastest(measurement: Measurement) -> Finding | None:
    """Among the cases of the first baseline, compare the slowest with the fastest that risks no data."""
    baseline = measurement.design.cases[0].baseline
    group = {case.name for case in measurement.design.cases if case.baseline == baseline}
    ranked = [finding.case for finding in fastest_first(measurement) if finding.case in group]
    safe = [name for name in ranked if not _risk_of(measurement, name)]
    if not safe:
        return None
    slowest = ranked[-1]
    # A slowest case that only ties with the baseline leaves the blame to the baseline.
    if baseline in ranked and (compare(measurement, slowest, baseline).ratio or 0) > NEAR_BEST:
        slowest = baseline
    return compare(measurement, slowest, safe[0])


def conclusion(measurement: Measurement) -> Text:
    """Answer with the best case against each baseline, and with what is missing."""
    baselines = dict.fromkeys(case.baseline for case in measurement.design.cases)
    lines = list(filter(None, (_winner(measurement, baseline) for baseline in baselines)))
    if not lines:
        measured = [finding for finding in findings(measurement) if finding.value is not None]
        for finding in measured:
            lines.append(say("**{case}**: {value}.", case=finding.case, value=_value(finding)))
        lines += [bottleneck_sentence(measurement, finding.case) for finding in measured]
    return _answer_with_problems(measurement, lines)


def _value(finding: Finding) -> str:
    return quantity(finding.value or 0, finding.unit)


def _winner(measurement: Measurement, baseline: str) -> Text | None:
    """Describe the fastest case of this baseline: its gain, its lead, and the bottleneck of both."""
    group = {case.name for case in measurement.design.cases if case.baseline == baseline} | {baseline}
    ranked = [finding for finding in fastest_first(measurement) if finding.case in group]
    contenders = [finding for finding in ranked if finding.case != baseline]
    if not contenders:
        return None
    winner, *rivals = contenders

    parts: list[Text] = [comparison(measurement, winner.case, baseline)]
    wording = "It took {value}." if measurement.design.is_duration else "It ran at {value}."
    parts.append(say(wording, value=_value(winner)))
    if rivals:
        parts.append(_lead_over(measurement, winner, rivals))
    fresh = confirmation(measurement, winner.case, baseline)
    if fresh:
        wording = "In a repeat measurement, it {predicate}."
        if fresh.verdict != "faster":
            wording = "**That was not confirmed**: in a repeat measurement, it {predicate}."
        parts.append(say(wording, predicate=_predicate(fresh)))

    both = [finding.case for finding in ranked if finding.case in (winner.case, baseline)]
    bottlenecks = [bottleneck_sentence(measurement, case) for case in both]
    return joined([joined(parts), joined(bottlenecks)], "\n")


def _lead_over(measurement: Measurement, winner: Finding, rivals: list[Finding]) -> Text:
    names = [rival.case for rival in rivals]
    unbeaten = [name for name in names if compare(measurement, winner.case, name).verdict != "faster"]
    if unbeaten:
        which = listed(unbeaten) if len(unbeaten) <= 3 else f"{len(unbeaten)} other cases"
        return say("It was not measurably faster than {which}.", which=which)
    if winner.verdict == "faster":
        return say("It beat every other case.")
    return say("It beat the other alternatives.")


def _answer_with_problems(measurement: Measurement, lines: list[Text]) -> Text:
    """Make an answer of the lines, followed by the design's note and the cases that have no result."""
    notes = []
    if measurement.design.note:
        notes.append(say("{note}", note=measurement.design.note))
    for verdict in ("invalid", "skipped"):
        problems = measurement.problems.items()
        names = [case for case, problem in problems if problem.verdict == verdict]
        if not names:
            continue
        which = listed(names) if len(names) <= 2 else f"{len(names)} cases"
        reason, *other_reasons = {measurement.problems[name].reason for name in names}
        wording = "{verdict}: {which}, because {reason}."
        if other_reasons:
            wording = "{verdict}: {which}; the table says why."
        notes.append(say(wording, verdict=verdict.capitalize(), which=which, reason=reason.rstrip(".")))
    return Text(joined(lines + notes, "\n").pieces, is_answer=True)


def plateau(measurement: Measurement) -> Text:
    """Answer, for each family of a sweep, with the first point within 10% of its best."""
    lines = []
    for family in dict.fromkeys(case.family for case in measurement.design.cases):
        near = first_near_best(measurement, family)
        if near:
            lines.append(_family_plateau(measurement, family, near))
    return _answer_with_problems(measurement, lines)


def _family_plateau(measurement: Measurement, family: str, near: Finding) -> Text:
    """Describe one curve. `near` is its first point within 10% of the best."""
    x_of = {case.name: _whole(case.x) for case in measurement.design.cases}
    ranked = fastest_first(measurement, family)
    top = ranked[0]
    least = first_not_slower(measurement, near)

    wording = "**{family}**: the best was {value}, at {best} {axis}"
    if x_of[top.case] == max(x_of[finding.case] or 0 for finding in ranked):
        wording += ", the largest value tried"
    wording += ". "
    if near.case == top.case:
        wording += "No smaller value came within 10% of that."
    elif near.low and near.high and near.rounds >= MIN_ROUNDS:
        wording += "The smallest value within 10% of that was **{near}** (95% interval {low} to {high})."
    else:
        wording += "The smallest value within 10% of that was **{near}**, in too few rounds to be sure."
    if least.case != near.case:
        wording += " But nothing from **{least}** up to the best was measurably slower."
    curve = say(
        wording,
        family=family,
        value=_value(top),
        axis=measurement.design.axis,
        best=x_of[top.case],
        near=x_of[near.case],
        least=x_of[least.case],
        low=change(near.low or 1),
        high=change(near.high or 1),
    )
    return joined([curve, bottleneck_sentence(measurement, top.case), caveat(measurement, top.case, near.case)])


def _whole(x: float | None) -> float | None:
    """Make an int of a whole number, which `say` then writes in full."""
    if x is not None and x == int(x):
        return int(x)
    return x


def scaling_law(measurement: Measurement) -> Text:
    """Say what the Universal Scalability Law reads in a sweep, or why it reads nothing."""
    fit = scaling(measurement)
    if fit is None:
        return say("It takes at least five points to fit the Universal Scalability Law.")
    if not fit.fits:
        wording = "The Universal Scalability Law does not fit: a point lies {off:%} off its best curve."
        return say(wording, off=fit.misfit)

    measured = [case for case in measurement.design.cases if case.name not in measurement.problems]
    largest = max(case.x or 0 for case in measured)
    peak = math.inf
    if fit.crosstalk:
        peak = math.sqrt((1 - fit.contention) / fit.crosstalk)
    wording = "The Universal Scalability Law fits within {off:%}. It finds {contention:%} of the work to be serial, "
    values = {"off": fit.misfit, "contention": fit.contention, "axis": measurement.design.axis}
    if peak > largest:
        return say(wording + "and no peak within this range.", **values)
    return say(wording + "and puts the peak near {peak} {axis}.", peak=max(round(peak), 1), **values)
