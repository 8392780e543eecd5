"""The one look of every chart."""

import base64
import html
import io
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any, Literal

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from PIL import Image

from mysqllab.views.markup import NO_MATH
from mysqllab.views.numbers import compact, duration, is_missing

type Style = dict[str, Any]  # The properties of a matplotlib line or patch.

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
SERIES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999999")
GREY = "#777777"
VERDICTS: dict[str, Style] = {
    "baseline": {"color": "#000000", "marker": "D"},
    "faster": {"color": "#0072b2", "marker": "o"},
    "slower": {"color": "#d55e00", "marker": "o"},
    "same": {"color": GREY, "marker": "s"},
    "undecided": {"color": GREY, "marker": "o", "mfc": "white"},
}
TRIAL: Style = {"marker": "|", "ms": 11, "color": GREY}
WIDE_SPAN = 12  # Values that differ by more than this factor go on a log axis.
_MARKERS = "osD^vPXh"
_WIDTH = 9.0  # inches
_DPI = 140
_SCREEN_DPI = 96
_LEGEND_WIDTH = 115  # characters
_RC_PARAMS: dict[Any, Any] = {
    "font.size": 9.5,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "xtick.color": "#555555",
    "ytick.color": "#555555",
    "ytick.labelcolor": "#222222",
    "figure.facecolor": "white",
}


@dataclass(frozen=True, repr=False)
class Chart:
    figure: Figure
    title: str
    experiment: str = ""
    # Words that the font cannot draw, each with the footnote mark that stands for it in the picture.
    key: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return "\n".join([f"Chart: {self.title}", *self._footnotes()])

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        png = base64.b64encode(self._as_png()).decode()
        width = int(self.figure.get_figwidth() * _SCREEN_DPI)
        forms = {"image/png": png, "text/plain": repr(self)}
        if self.key:
            image = f'<img src="data:image/png;base64,{png}" width="{width}" alt="{html.escape(self.title)}">'
            footnotes = "<br>".join(map(html.escape, self._footnotes()))
            forms["text/html"] = f'{image}<p class="{NO_MATH}" style="font-size:.9em">{footnotes}</p>'
        metadata = {"image/png": {"width": width, "alt": self.title}, "mysqllab": {"experiment": self.experiment}}
        return forms, metadata

    def _as_png(self) -> bytes:
        # `savefig` would draw everything twice, and compress pixels that are still to be changed.
        with mpl.rc_context(_RC_PARAMS):
            self._make_legible()
            pixels, size = FigureCanvasAgg(self.figure).print_to_buffer()
        image = Image.frombytes("RGBA", size, pixels).convert("RGB")
        # A palette makes the file a third of the size.
        paletted = image.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        png = io.BytesIO()
        paletted.save(png, "png")
        return png.getvalue()

    def _footnotes(self) -> list[str]:
        return [f"{mark} {words}" for words, mark in self.key.items()]

    def _make_legible(self) -> None:
        """Put a footnote mark in place of whatever would be drawn as boxes, such as Chinese."""
        for main_axes in self.figure.axes:
            for axes in (main_axes, *main_axes.child_axes):
                # Tick labels are made anew for each drawing, so they are set through the axis.
                labels = axes.get_yticklabels()
                legible = [self._legible_text(label) for label in labels]
                if legible != [label.get_text() for label in labels]:
                    axes.set_yticklabels(legible)
        for label in self.figure.findobj(Text):
            label.set_text(self._legible_text(label))

    def _legible_text(self, label: Text) -> str:
        font = get_font(findfont(label.get_fontproperties()))
        text = re.sub(r"[^\S\n]", " ", label.get_text())  # The font has no tab, for one.
        lacking = [
            index for index, letter in enumerate(text) if letter != "\n" and not font.get_char_index(ord(letter))
        ]
        if not lacking:
            return text
        start, end = lacking[0], lacking[-1] + 1
        words = text[start:end].replace("\n", " ")
        mark = self.key.setdefault(words, f"[{len(self.key) + 1}]")
        return text[:start] + mark + text[end:]


@contextmanager
def canvas(title: str, height: float, rows: Sequence[str] = (), width: float = _WIDTH) -> Iterator[tuple[Chart, Axes]]:
    """Open a chart to draw on, in our style. `rows` labels the heights 0, 1, 2… from the top down."""
    with mpl.rc_context(_RC_PARAMS):
        figure = Figure(figsize=(width, height), dpi=_DPI, layout="constrained")
        title_size = 11 if width == _WIDTH else 9.5
        figure.suptitle(textwrap.fill(title, int(width * 10.5)), x=0.01, ha="left", size=title_size, weight="bold")
        axes = figure.add_subplot()
        if rows:
            axes.set(yticks=range(len(rows)), yticklabels=rows, ylim=(len(rows) - 0.4, -0.6))
            axes.tick_params(axis="y", length=0)
            axes.spines.left.set_visible(False)
        yield Chart(figure, title), axes


def series_styles(series: Iterable[str]) -> dict[str, Style]:
    """Give each series a colour and a marker, in the order of their first appearance."""
    styles = zip(dict.fromkeys(series), cycle(SERIES), cycle(_MARKERS))
    return {name: {"color": colour, "marker": marker} for name, colour, marker in styles}


def wrapped(label: str) -> str:
    return textwrap.fill(label, 48, max_lines=2, placeholder="…")


def annotate_rows(axes: Axes, heights: Iterable[float], texts: Iterable[str]) -> None:
    """Write a text to the right of each of these rows."""
    margin = axes.secondary_yaxis("right")
    margin.set_ticks(list(heights), texts)
    margin.tick_params(length=0)
    margin.spines.right.set_visible(False)


def fit_axis(
    axes: Axes,
    which: Literal["x", "y"],
    values: Iterable[float],
    unit: str,
    log: bool | None = None,
    few: bool = False,
) -> Callable[[float], str]:
    """Fit an axis to the values, with readable numbers, and return the function that writes them.

    The axis is logarithmic if the values span a wide range, unless `log` says otherwise. A linear one
    starts from zero. `few` is for a small chart, which has room for few ticks.
    """
    values = [value for value in values if not is_missing(value)]
    span = max(values) / min(values) if min(values) > 0 else 1
    if log is None:
        log = span > WIDE_SPAN
    axis = axes.xaxis if which == "x" else axes.yaxis
    write = duration if unit == "s" else compact
    label = "time" if unit == "s" else unit
    if log:
        axes.set(**{f"{which}scale": "log"})
        axis.set_major_locator(LogLocator(subs=_ticks_in_a_decade(span, few), numticks=20))
        axis.set_minor_locator(NullLocator())
        label += " (log scale)"
    else:
        axes.set(**{f"{which}lim": (0, max(values) * 1.06 or 1)})
        axis.set_major_locator(MaxNLocator(4 if few else 7, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: write(value)))
    axis.set_label_text(label)
    return write


def _ticks_in_a_decade(span: float, few: bool) -> tuple[int, ...]:
    if span > 1500 or (few and span > 60):
        return (1,)
    if span > 60 or few:
        return (1, 3)
    return (1, 2, 5)


def legend(chart: Chart, keys: dict[str, Style]) -> Chart:
    """Add a legend below the chart, with a sample of each label's style."""
    samples = [_sample(style) for style in keys.values()]
    column_width = max(map(len, keys), default=0) + 7
    columns = max(1, min(len(keys), _LEGEND_WIDTH // column_width))
    with mpl.rc_context(_RC_PARAMS):
        chart.figure.legend(samples, keys, loc="outside lower center", ncols=columns, columnspacing=1.4, frameon=False)
    return chart


def _sample(style: Style) -> Patch | Line2D:
    if "facecolor" in style:
        return Patch(**style)
    return Line2D([], [], **{"ls": "", **style})
