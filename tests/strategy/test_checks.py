import math

import pytest
from pydantic import TypeAdapter

from pennant.strategy.plugins.checks import Check, check, yes_no


@pytest.mark.parametrize(
    ("value", "needs", "limit", "unit", "said"),
    [
        (0.00547, "above", 0.01, "fraction", ", 0.55%, is under the 1% needed"),
        (0.0099999, "above", 0.01, "fraction", ", 0.99999%, is under the 1% needed"),
        (0.01, "above", 0.01, "fraction", ", 1%, must be above 1%"),
        (-0.0000312, "above", 0, "fraction", ", -0.0031%, must be above zero"),
        (1200, "at least", 100, "MB", ", 1,200 MB, meets the 100 MB needed"),
        (3, "below", 3, "", ", 3, has reached the limit of 3"),
        (0, "below", 3, "", ", 0, is under the limit of 3"),
        (12.5, "at most", 1, "seconds", ", 12.5 seconds, is over the 1 second allowed"),
        (0.05, "at most", 0.1, "fraction", ", 5%, is within the 10% allowed"),
        (math.inf, "at most", 2, "", ", inf, is over the 2 allowed"),
        (math.nan, "above", 2, "", " is not known yet"),
    ],
)
def test_a_check_is_said_with_its_label_and_unit(value, needs, limit, unit, said):
    assert check("key", value, needs, limit, "", "gauge", unit).sentence == f"The gauge{said}"


def test_a_check_with_no_label_is_said_by_its_detail():
    said = check("rsi", 45.678, "below", 30, "The RSI must be low.").sentence
    assert said == "The RSI must be low: 45.68 is over the limit of 30"


def test_a_check_with_no_figure_shows_none():
    assert yes_no("solver", False, "No weights", "weights").sentence == "No weights"


def test_the_sentence_is_sent_with_the_check_and_read_back():
    adapter, one = TypeAdapter(Check), check("up", 0.02, "above", 0.01, "", "rise", "fraction")
    assert adapter.dump_python(one)["sentence"] == "The rise, 2%, meets the 1% needed"
    assert adapter.validate_json(adapter.dump_json(one)) == one
