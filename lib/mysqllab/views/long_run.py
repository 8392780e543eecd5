"""One long run by `Clients` with `watch`: whether its rate can last, and the server's state meanwhile."""

from dataclasses import dataclass

import pandas as pd

from mysqllab.analysis.curves import last_third, purged_rate
from mysqllab.results.metrics import GAUGES
from mysqllab.views import charts
from mysqllab.views.text import Text, say
from mysqllab.views.theme import Chart


@dataclass(frozen=True, repr=False, kw_only=True)
class Sustained(Text):
    """A sentence that also holds its chart."""

    timeline: pd.DataFrame
    rate: float | None  # The rate that the server kept, or else the part of it that purge kept up with.
    final_rate: float  # Over the last third, whether or not it can last.
    is_sustained: bool  # The final rate, checkpoint age and purge debt were all seen to have levelled off.

    def plot(self) -> Chart | Text:
        course = self.timeline.set_index("at").rename_axis("seconds")
        course = course.reindex(columns=["rate", *GAUGES]).astype(float)
        per_second = course.diff().div(course.index.to_series().diff(), axis=0)
        panels = {
            "transactions/s": course.rate,
            "checkpoint age, MB": course.checkpoint_age / 2**20,
            "dirty pages, MB": course.dirty_bytes / 2**20,
            "purge debt, transactions": course.purge_debt,
            "InnoDB's syncs/s": per_second.syncs,
        }
        if per_second.stolen_cpu.any():
            panels["cores taken by the machine's host"] = per_second.stolen_cpu
        return charts.over_time(pd.DataFrame(panels), "Throughput over time, and the server's state")


def sustained(timeline: pd.DataFrame) -> Sustained:
    """Say whether the rate at the end of a run can last, or was bought by putting work off."""
    final_rate, unsettled = last_third(timeline)
    debts = [name for name in unsettled if name != "rate"]
    lasting_rate = None
    if unsettled == ["purge debt"]:
        lasting_rate = purged_rate(timeline)

    sees_debts = bool(timeline.checkpoint_age.notna().any())
    if not sees_debts:
        lasting_rate = None
        verdict = "Whether that is sustained is **not known**: watching the debts takes the PROCESS privilege."
    elif lasting_rate:
        verdict = "That is a **burst**: {debts} had not levelled off. Purge kept up with about **{rate} a second**."
    elif debts:
        verdict = "That is a **burst**: {debts} had not levelled off."
    elif unsettled:
        verdict = "That is **not shown to be sustained**: the debts had levelled off, but the rate still fell."
    else:
        lasting_rate = final_rate
        verdict = "That is **sustained** over this run: checkpoint age and purge debt had levelled off."
    sentence = say(
        "Over the last third of one run of {length:time}, the server did **{final} transactions/s**. " + verdict,
        length=timeline["at"].max(),
        final=final_rate,
        rate=lasting_rate,
        debts=" and ".join(debts),
    )
    return Sustained(
        sentence.pieces,
        is_answer=True,
        timeline=timeline,
        rate=lasting_rate,
        final_rate=final_rate,
        is_sustained=sees_debts and not unsettled,
    )
