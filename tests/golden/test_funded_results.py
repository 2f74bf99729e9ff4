import json
from pathlib import Path

import pytest

from tests.golden.funded import CASES, results

EXPECTED = json.loads(Path(__file__).with_name("funded.json").read_text())


@pytest.mark.parametrize("case", CASES)
def test_trend_dip_and_the_portfolio_give_what_was_released(case):
    for name, found in results(case).items():
        expected = EXPECTED[case][name]
        assert [fill[:3] for fill in found["fills"]] == [fill[:3] for fill in expected["fills"]]
        for fill, (*_, price, units) in zip(found["fills"], expected["fills"], strict=True):
            assert fill[3:] == pytest.approx([price, units], rel=1e-5)
        assert found["reasons"] == expected["reasons"] != []
        assert found["net_return"] == pytest.approx(expected["net_return"], abs=1e-6)
