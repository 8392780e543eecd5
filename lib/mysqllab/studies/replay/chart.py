"""Each timed query's speed after the change, with its interval."""

import numpy as np
from matplotlib.ticker import FuncFormatter, NullLocator

from mysqllab.analysis.paired import SAME_WITHIN
from mysqllab.studies.replay.evidence import Evidence
from mysqllab.views.numbers import number
from mysqllab.views.text import Text, say, shortened
from mysqllab.views.theme import VERDICTS, Chart, canvas, legend

_MOST_QUERIES = 24
_BAND = "#f0f0f0"


def _ticks(reach: float) -> list[float]:
    """For an axis that reaches this far from 1, as a logarithm."""
    if reach < 0.6:
        return [0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5]
    if reach < 2:
        return [0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5]
    return [10.0**power for power in range(-5, 6)]


def speeds(evidence: Evidence) -> Chart | Text:
    timed = [(query, query.timing.speed) for query in evidence.queries if query.timing]
    if not timed:
        return say("No query needed timing: each does the same work as before, on an identical server.")
    timed.sort(key=lambda pair: (pair[1].verdict not in ("slower", "faster"), -pair[0].seconds))
    shown = sorted(timed[:_MOST_QUERIES], key=lambda pair: pair[1].ratio)
    title = "Speed after the change, by query"
    if len(shown) < len(timed):
        title += f" ({len(shown)} of {len(timed)}: any that changed, and the largest)"
    labels = [shortened(query.text, 64) for query, _ in shown]
    logs = np.log([speed.ratio for _, speed in shown])
    reach = max(1.3 * float(np.abs(logs).max()), 0.3)
    limits = np.exp([min(logs.min() - reach / 4, -0.25), max(logs.max() + reach / 4, 0.25)])

    with canvas(title, 1.5 + 0.25 * len(shown), labels) as (picture, axes):
        axes.axvspan(1 / SAME_WITHIN, SAME_WITHIN, color=_BAND, zorder=0)
        axes.axvline(1, color="black", linewidth=0.7, linestyle=":")
        for row, (_, speed) in enumerate(shown):
            if speed.low and speed.high:
                axes.hlines(row, speed.low, speed.high, VERDICTS[speed.verdict]["color"], linewidth=2)
            axes.plot(speed.ratio, row, **VERDICTS[speed.verdict])
        axes.set(xscale="log", xticks=_ticks(reach), xlim=limits)
        axes.xaxis.set(major_formatter=FuncFormatter(lambda x, _: f"{number(x)}×"), minor_locator=NullLocator())
        axes.set_xlabel("speed after ÷ speed before, with its 95% interval (log scale)")
    verdicts = {speed.verdict for _, speed in shown}
    keys = {name: style for name, style in VERDICTS.items() if name in verdicts}
    return legend(picture, keys | {"within 10%": {"facecolor": _BAND}})
