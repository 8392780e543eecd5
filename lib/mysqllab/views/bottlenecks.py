"""A case's bottleneck in words, with its evidence in the experiment's own unit."""

from mysqllab.analysis.bottlenecks import UNCLEAR, Bottleneck
from mysqllab.analysis.findings import bottleneck_of, mean_trials
from mysqllab.analysis.shares import Metrics
from mysqllab.results.model import Design, Measurement
from mysqllab.views.numbers import duration, number, percent
from mysqllab.views.text import Text, listed, say

# How a sentence names the causes whose stored names would not read well in it.
_IN_A_SENTENCE = {
    "client": "the client",
    "commit flush": "the log flush at commit",
    "server cpu": "the server's CPU",
    "cache misses": "buffer pool misses",
    "locks": "lock waits",
}


def bottleneck_sentence(measurement: Measurement, case: str) -> Text:
    bottleneck = bottleneck_of(measurement, case)
    wording = "The bottleneck of “{case}” is {name}: {why}."
    if bottleneck.second:
        wording += " A close second is {second}, with {share:%}."
    return say(
        wording,
        case=measurement.design.label(case),
        name=_IN_A_SENTENCE.get(bottleneck.name, bottleneck.name),
        why=evidence(measurement, case),
        second=_IN_A_SENTENCE.get(bottleneck.second, bottleneck.second),
        share=bottleneck.shares.get(bottleneck.second),
    )


def evidence(measurement: Measurement, case: str) -> str:
    """Return the figures behind a case's bottleneck, as in "80% of the time, 2.5 syncs per row"."""
    bottleneck = bottleneck_of(measurement, case)
    if bottleneck.name == UNCLEAR:
        return bottleneck.doubt
    metrics = Metrics(mean_trials(measurement).get(case, {}))
    share = bottleneck.shares.get(bottleneck.name, 0)
    facts = [f"{percent(share)} of the time", _cost_of(bottleneck, metrics, measurement.design)]
    if bottleneck.name == "server cpu" and bottleneck.cores_full:
        facts.append(f"{percent(bottleneck.core_use or 0)} of the available cores in use")
    return ", ".join(facts)


def _cost_of(bottleneck: Bottleneck, metrics: Metrics, design: Design) -> str:
    """Say how much of the bottleneck one unit of work took."""
    unit, units_in_trial = _unit_of_work(design, metrics)

    def count(total: float) -> str:
        return number(total / units_in_trial, 2)

    def time(seconds: float) -> str:
        return duration(seconds / units_in_trial, 2)

    match bottleneck.name:
        case "client":
            return f"{time(metrics['client_cpu'])} of client CPU {unit}"
        case "round trips":
            trips = count(metrics["sent"])
            noun = "round trip" if trips == "1" else "round trips"
            return f"{trips} {noun} of {duration(metrics['round_trip_seconds'], 2)} {unit}"
        case "commit flush":
            return f"{count(metrics.get('log_syncs', metrics['redo_syncs']))} syncs {unit}"
        case "cache misses":
            return f"{count(metrics['page_reads'])} page reads {unit}"
        case "page flushing":
            return f"{count(metrics['page_writes'])} page writes {unit}"
        case "locks":
            waited = bottleneck.shares.get("locks", 0) * metrics["seconds"] * metrics["connections"]
            return f"{time(waited)} waiting for locks {unit}"
    # The bottleneck is the server's CPU, which some servers do not show.
    cpu_seconds = metrics.get("statement_cpu", metrics["server_cpu"])
    if cpu_seconds:
        return f"{time(cpu_seconds)} of server CPU {unit}"
    return f"{count(metrics['rows_read'] + metrics['rows_written'])} rows handled in memory {unit}"


def _unit_of_work(design: Design, metrics: Metrics) -> tuple[str, float]:
    """Return what to count by, as in "per row", and how many of those a trial had."""
    if design.is_duration or not metrics["work"]:
        return "per trial", 1
    plural = design.unit.removesuffix("/s")
    singular = plural.removesuffix("s")
    if plural.endswith("ies"):
        singular = plural.removesuffix("ies") + "y"
    return f"per {singular}", metrics["work"]


def caveat(measurement: Measurement, *cases: str) -> Text | None:
    """Say what makes a comparison of these cases tell less about the server than it seems to."""
    bottlenecks = {case: bottleneck_of(measurement, case) for case in cases}
    notes = []
    client_bound = [case for case, bottleneck in bottlenecks.items() if bottleneck.name == "client"]
    if client_bound:
        notes.append(f"the client, and not the server, was the bottleneck of {listed(client_bound)}")
    notes += dict.fromkeys(note for bottleneck in bottlenecks.values() for note in bottleneck.disturbances)
    if not notes:
        return None
    text = "; ".join(notes)
    return say("*{note}*", note=f"{text[0].upper()}{text[1:]}.")
