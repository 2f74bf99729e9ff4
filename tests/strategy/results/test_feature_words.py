import pytest

from pennant.strategy.results.model_tally import feature_words


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("range_1", "high-low range over 1 bar"),
        ("market_return_4h", "the market's return over 4 hours"),
        ("close_return_lag2", "close return, 2 bars back"),
        ("side_funding_rate", "the external data funding_rate"),
        ("volume_surge", "volume surge"),
    ],
)
def test_a_feature_is_named_in_words(key, words):
    assert feature_words(key) == words
