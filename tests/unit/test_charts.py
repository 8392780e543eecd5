import pandas as pd
import pytest
from commands import command, released_copy

from mysqllab import chart, open_run
from mysqllab.views import charts

# matplotlib warns of each character that it draws as a box.
pytestmark = pytest.mark.filterwarnings("error:Glyph")


def bars(picture):
    """Each limit's colour, and its bars as (start, width)."""
    (axes,), (legend,) = picture.figure.axes, picture.figure.legends
    return {
        label.get_text(): (own[0].get_facecolor(), [(round(bar.get_x(), 6), round(bar.get_width(), 6)) for bar in own])
        for label, own in zip(legend.texts, axes.containers, strict=True)
    }


def test_shares_are_stacked_up_to_the_whole_and_a_limit_keeps_its_colour():
    picture = charts.shares(pd.DataFrame({"locks": [0.6, None], "client": [0.02, None], "server cpu": None}), "Time")
    drawn = bars(picture)
    assert {name: own for name, (_, own) in drawn.items()} == {
        "client": [(0, 0.02), (0, 0)],
        "locks": [(0.02, 0.6), (0, 0)],
        "not accounted for": [(0.62, 0.38), (0, 1)],
    }
    assert [text.get_text() for text in picture.figure.axes[0].texts if text.get_text()] == ["60%", "38%", "100%"]
    overlapping = charts.shares(pd.DataFrame({"round trips": [0.7], "locks": [0.6]}), "Time")
    assert bars(overlapping)["locks"] == (drawn["locks"][0], [(0.7, 0.6)]) and len(bars(overlapping)) == 2
    assert overlapping.figure.axes[0].get_xlim() == pytest.approx((0, 1.3))


def test_what_the_font_lacks_is_keyed_to_a_legend_in_the_page():
    points = pd.DataFrame({"行数": [1, 2] * 2, "y": [1, 2, 3, 4], "name": ["主<b>键 a"] * 2 + ["größe\tб"] * 2})
    picture = chart(points, "行数", "y", "name", title="🚀 speed")
    page = picture._repr_mimebundle_()[0]["text/html"]
    assert set(picture.key) == {"行数", "主<b>键", "🚀"} and f"{picture.key['主<b>键']} 主&lt;b&gt;键" in page
    assert [text.get_text() for text in picture.figure.legends[0].texts] == [f"{picture.key['主<b>键']} a", "größe б"]
    assert picture._repr_mimebundle_()[0]["text/html"] == page


def test_a_case_named_in_chinese_is_legible_in_its_chart_and_on_the_index(tmp_path):
    folder = released_copy(tmp_path / "run")
    for path in [*folder.glob("*.json"), *folder.glob("*.csv")]:
        path.write_text(path.read_text().replace("a range, with an index", "范围查询"))
    picture = charts.dots(open_run(folder).results["12_your_own_sql"][1][0])
    assert "[1] 范围查询" in picture._repr_mimebundle_()[0]["text/html"]
    assert picture.figure.axes[0].get_yticklabels()[0].get_text() == "[1]"
    assert command("report", folder).returncode == 0 and "[1] 范围查询" in (folder / "index.html").read_text()
