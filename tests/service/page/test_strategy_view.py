import re
import signal
from pathlib import Path

from playwright.sync_api import expect

from tests import warm_start
from tests.service.api import examples
from tests.service.api.served import CHEAP, serving
from tests.service.page.account import FLAT
from tests.service.page.tab import chart, forgive, leave
from tests.virtual_time import wait_for


def test_a_buy_and_a_sell_appear_in_the_demo(page, port):
    command = ["demo", "--coins", "2", "--speed", "600"]
    command += [f"--set={key}={value}" for key, value in (CHEAP | {"server.port": port}).items()]
    command += [f"--set=strategies.{name}.enabled=false" for name in ("trend", "dip")]
    log = Path("demo.log")
    with log.open("w") as output:
        demo = warm_start.command(command, output)
        try:
            url = wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()))[0]
            page.goto(f"{url}/#strategy/threshold")
            expect(page.locator("#market")).to_have_text("Simulated")
            expect(page.locator("#events")).to_contain_text("Buy")
            expect(page.locator("#events")).to_contain_text("Sell")
            expect(page.locator("#recent")).to_contain_text("Signal")
            expect(page.locator("#candles .boxlayer path").first).to_be_attached()
            leave(page)
        finally:
            demo.send_signal(signal.SIGTERM)
            demo.wait()


def test_the_view_follows_a_position_from_real_to_paper_to_flat(page, served, account):
    page.goto(f"{served.server.url}/#strategy/threshold")
    expect(page.locator("#action")).to_have_text("Buy")
    expect(page.locator(".check").last).to_have_text("✓Forecast rise1.14%above 1.00%")
    expect(page.locator("#position-foot")).to_contain_text("SIM.A 60%, SIM.B 40%")
    expect(page.locator("#position-foot")).to_contain_text("Sells at +1.99%")
    assert page.locator("#position .badge").count() == 0
    expect(page.locator("#checks")).to_contain_text("Checks at the buy of 2025-05-20 14:31")
    spot = served.publisher.state["market"]
    served.publisher.state["market"] = "live_perpetual"
    expect(page.locator("#checks")).to_contain_text("Checks at the entry of 2025-05-20 14:31")
    served.publisher.state["market"] = spot

    page.locator("#coins").get_by_role("button", name="SIM.B").click()
    expect(page.locator("#charted")).to_have_text("SIM.B")

    moved = examples.SIGNALS["position"] | {"gross_return": -0.003, "path": [[0, 0], [9, -0.003]]}
    bare = examples.SIGNALS["bare"] | {"position": moved}
    served.publisher.state |= FLAT | {"bare": bare, "warnings": ["<b>a bad edit</b>"]}
    expect(page.locator("#action")).to_have_text("Wait")
    expect(page.locator("#position-head")).to_contain_text("PaperNot a signal")
    expect(page.locator("#position .figure")).to_have_text("−0.30%")
    expect(page.locator("#notices")).to_contain_text("<b>a bad edit</b>")
    dot = chart(page, "triangle").evaluate("chart => chart.data.at(-1)")
    assert (dot["x"], dot["y"]) == ([9], [-0.003])

    waiting = {"status": "warming_up", "model": None, "forecasts": {}, "reasons": []}
    served.publisher.state |= waiting | {"bare": FLAT}
    expect(page.locator("#status")).to_have_text("Warming up")
    expect(page.locator("#position .badge")).to_have_text("None")
    expect(page.locator("#vitals")).to_contain_text("Not fitted yet")
    page.set_viewport_size({"width": 360, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def test_a_strategy_gives_its_risks_ahead_of_its_record_and_brake(page, served, account):
    trend = account.strategies["trend"]
    trend["brake"] = {"max_drawdown": 0.35, "drawdown": 0.372, "engaged": True}
    trend["backtest"] |= {"same_settings": False}
    page.goto(f"{served.server.url}/#strategy")
    expect(page.locator("#standing > *")).to_contain_text(
        [
            "trend can lose <b>half</b>.",
            "opens nothing: it is 37.2% below its peak, and the brake’s limit is 35%",
            re.compile(r"2018 to 2023.*\+188%.*other settings.*\+3\.12%.*BrakeEngaged"),
        ]
    )

    account.strategies["dip"] |= {"needs": "It needs 12 more days of history.", "live": None}
    page.locator("#strategies").get_by_text("Dip").click()
    expect(page.locator("#standing")).to_contain_text("It needs 12 more days of history.")
    expect(page.locator("#own-bids")).to_contain_text("Cancel at 2025-05-20 15:00")
    expect(page.locator("#position-foot")).to_contain_text("Nothing is held")
    expect(page.locator("#triangle")).to_be_hidden()


def test_each_of_several_positions_is_drawn_with_only_the_lines_it_has(page, served, account):
    def drawn():
        return chart(page, "triangle").evaluate("chart => [chart.data, chart.layout.annotations]")

    stop = {"loss_line": -0.05, "loss_line_start": -0.08}
    account.signals["trend"]["positions"][1] |= stop
    page.goto(f"{served.server.url}/#strategy/trend")
    expect(page.locator("#position-foot")).to_have_text("SIM.A 12%Sells when its rule says so")
    expect(page.locator(".check").last).to_have_text("✓Best trend score50.00%above 20.00%")
    traces, labels = drawn()
    assert (traces[-2]["x"], traces[-2]["y"]) == ([0, 1, 6], [0, -0.01, 0.052])
    assert not labels

    page.locator("#positions").get_by_text("SIM.B").click()
    expect(page.locator("#position-foot")).to_have_text("SIM.B 4.5%Sells at −5.00%")
    assert [label["text"] for label in drawn()[1]] == ["Stop-loss from −8.00%"]


def test_a_lost_connection_is_shown_until_it_is_back(page, served, complaints):
    page.goto(served.server.url)
    expect(page.locator("#plan")).to_contain_text("Stay in cash")
    page.context.set_offline(True)
    expect(page.locator("#notices")).to_contain_text("from 2025-05-20 14:31; do not act on it")
    expect(page).to_have_title("Not connected · Pennant")
    page.context.set_offline(False)
    expect(page.locator("#notices")).not_to_contain_text("Connection lost")
    forgive(complaints, "ERR_INTERNET_DISCONNECTED")


def test_the_page_asks_for_the_token_and_then_works(
    page, serve, store_root, monkeypatch, complaints
):
    monkeypatch.setenv("PENNANT_TOKEN", "right")
    with serve(store_root) as served:
        page.goto(served.server.url)
        page.get_by_label("Token").fill("wrong")
        page.get_by_role("button", name="Unlock").click()
        expect(page.get_by_text("That token was refused")).to_be_visible()
        page.get_by_label("Token").fill("right")
        page.get_by_role("button", name="Unlock").click()
        expect(page.locator("#bids")).to_contain_text("SIM.A")
    forgive(complaints, "status of 401")


def test_a_service_that_hangs_is_shown_as_lost_within_five_seconds(page, served):
    page.clock.install()
    page.goto(served.server.url)
    expect(page.locator("#plan")).to_contain_text("Stay in cash")
    unanswered = []
    page.route("**/portfolio", lambda route: unanswered.append(route))
    wait_for(lambda: page.title() and unanswered)
    page.clock.run_for(4400)
    assert page.title() == "Not connected · Pennant"
    unanswered[0].continue_()
    page.close()


def test_the_openapi_page_draws_itself_with_no_outside_request(page, served):
    page.goto(f"{served.server.url}/docs")
    page.locator("[data-path='/portfolio']").click()
    expect(page.get_by_text("Stay in cash, and rest 1 bid.")).to_be_visible()


def test_an_image_on_another_origin_cannot_start_a_backtest(page, served, store_root, complaints):
    target = f"{served.server.url}/backtest?start=2025-05-03&end=2025-05-05&wait=false"
    served.client.get("/health")  # Two apps that are built at once upset the filters of warnings.
    with serving(store_root) as other:
        page.goto(f"{other.server.url}/health")  # The main page's policy would forbid the image.
        statuses = []
        session = page.context.new_cdp_session(page)
        session.on("Network.responseReceivedExtraInfo", lambda e: statuses.append(e["statusCode"]))
        page.wait_for_load_state("networkidle")
        session.send("Network.enable")
        script = "src => { Object.assign(new Image(), {referrerPolicy: 'no-referrer', src}); }"
        page.evaluate(script, target)
        wait_for(lambda: page.evaluate("true") and statuses)
        page.close()
    assert statuses == [403]
    complaints.clear()
