import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mysqllab import say, table
from mysqllab.views import numbers


@pytest.mark.parametrize(
    ("show", "value", "expected"),
    [
        (numbers.number, 1507.3, "1,510"),
        (numbers.number, 0.012345, "0.0123"),
        (numbers.number, 999.9, "1,000"),
        (numbers.compact, 200_000, "200k"),
        (numbers.compact, 999_900, "1M"),
        (numbers.duration, 0.0018, "1.8 ms"),
        (numbers.duration, 7200, "2 h"),
        (numbers.byte_size, 2**27, "128 MB"),
        (numbers.times, 1.997, "2.0×"),
        (numbers.change, 94.2, "94× faster"),
        (numbers.change, 0.92, "8% slower"),
        (numbers.change, 0.25, "4.0× slower"),
    ],
)
def test_numbers(show, value, expected):
    assert show(value) == expected


@given(st.floats(1e-9, 1e12))
def test_rounding_keeps_three_digits(value):
    assert float(numbers.number(value).replace(",", "")) == pytest.approx(value, rel=0.0051)


@given(st.text(st.sampled_from("<>&\"'*`{}$ ab"), min_size=1))
def test_a_value_shows_as_typed(text):
    sentence = say("**{text}**", text=text)
    assert repr(sentence) == text
    assert "<" not in sentence.html.removeprefix("<b>").removesuffix("</b>")


def test_a_line_with_a_missing_value_is_left_out():
    assert repr(say("a is {a:time}\nb is {b}", a=0.5, b=float("nan"))) == "a is 500 ms"


def test_tables_are_rounded_escaped_and_free_of_nan():
    shown = table(pd.DataFrame({"<i>": ["<script>", "x"], "share:%": [0.256, None]}))._repr_html_()
    assert "&lt;script&gt;" in shown and "26%" in shown
    assert not any(text in shown for text in ("<script>", "<i>", "nan", "NaN", ">0<"))


@pytest.mark.parametrize(
    ("interval", "expected"),
    [((0.69, 0.54, 0.88), "12–46%"), ((1.4, 1.1, 1.8), "10–80%"), ((0.25, 0.2, 0.8), "1.25–5.0×")],
)
def test_an_interval_is_worded_like_its_centre(interval, expected):
    assert numbers.change_range(*interval) == expected
