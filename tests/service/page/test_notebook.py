import pennant
from tests.doors.market import QUICK, SPAN, candles, saved


def test_a_run_draws_itself_with_no_network(page):
    run = pennant.backtest(candles(), *SPAN, config=saved(QUICK | {"model.recipe": "volatility"}))
    page.context.set_offline(True)
    page.set_content(run._repr_html_())
    assert run.verdict in page.inner_text("body")
    page.frame_locator("iframe").locator(".js-plotly-plot").first.wait_for()
