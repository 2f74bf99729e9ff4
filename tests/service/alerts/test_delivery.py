"""From the service to the chat services' stand-ins."""

import asyncio
import io
import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pennant.service.alerts import messages, outbox
from pennant.service.alerts.outbox import Outbox
from pennant.service.alerts.targets import target, targets
from pennant.service.checkup.alerts import try_alerts
from pennant.service.config.loading import ConfigSource
from pennant.service.config.secrets import environment_without_secrets, secrets_withheld
from pennant.service.store import SIMULATED, Store
from pennant.strategy.data.simulation import simulate
from pennant.strategy.errors import PennantError
from pennant.strategy.times import HOUR, parse_time
from tests.service.alerts.chat import KEY
from tests.service.live.harness import EAGER, Running, wait_for

START = parse_time("2025-03-03T06:00")


def settings(*assignments):
    return ConfigSource(assignments=assignments).load().alerts


def deliver(chat, name, alerts, done):
    """Gives the warnings as they stand once `done`."""

    async def run():
        box = Outbox(target(1, chat.urls[name]), "Title", warnings := {})
        for alert in alerts:
            box.add(alert)
        work = asyncio.create_task(box.run())
        await asyncio.to_thread(wait_for, lambda: done(box, warnings))
        seen = list(warnings.values())
        work.cancel()
        return seen

    return asyncio.run(run())


def test_every_service_gets_each_trade_once_while_another_hangs(chat, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    # pytest's own handler also hears the loggers that never reach the service's.
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log := io.StringIO())])
    store = Store(Path("data"))
    store.add_ticks(simulate(START - 3 * HOUR, START + 2 * HOUR, coins=1), SIMULATED)
    chat.hung.add("slack")
    chat.faults["discord"] = [503]
    chat.urls["slack"] += "?rto=600"
    assignments = (*EAGER, chat.setting(), "alerts.markets=simulated")
    with Running(store, assignments, (START, START + 2 * HOUR, None)) as service:
        trades = [event.action.title() for event in service.finish()]
        assert "Sell" in trades
        for name in chat.urls.keys() - chat.hung:
            wait_for(lambda n=name: re.findall("^(Buy|Sell) ", chat.text(n), re.M) == trades)
            assert all(one.startswith("Pennant, simulated market.") for one in chat.shown[name])
    assert chat.tries["slack"] == 1
    assert "alert 2 (Discord) was not sent: HTTP 503" in log.getvalue()
    assert KEY not in log.getvalue()


@pytest.mark.parametrize("name", ["telegram", "discord", "slack", "ntfy", "mail"])
def test_a_name_cannot_mention_link_or_format(chat, name):
    text = "@everyone <!here> <b>a</b> **b** __c__ `d` [e](http://127.0.0.1) ~~f~~ ||g||"
    text += "\n# h & my_rule"
    deliver(chat, name, [messages.alert([text])], lambda *_: chat.shown[name])
    (shown,) = chat.shown[name]
    assert not re.search(r"[@<>*`\[~|#]|__|://", shown)
    assert "everyone" in shown and "my_rule" in shown


@pytest.mark.parametrize(
    "name", ["telegram", "discord", "slack", "ntfy", "mail", "pushover", "sms"]
)
def test_a_long_alert_comes_whole_and_once_even_if_a_part_fails(chat, name):
    lines = [f"Bid filled: now 5% COIN{n}USDT at 1,950.2, stop-loss 1,800.5" for n in range(90)]
    lines = lines[: 8 if name == "sms" else None]
    chat.faults[name] = [None, 503]
    deliver(chat, name, [messages.alert(lines), "End"], lambda *_: "End" in chat.text(name))
    assert all(one.startswith("Title") for one in chat.shown[name])
    assert re.findall("^Bid.*", chat.text(name), re.M) == lines


def test_one_long_line_and_an_apology_are_cut_between_words(chat):
    words, chat.faults["sms"] = [f"word{n}" for n in range(80)], [400]
    alerts = ["a" * 150, messages.alert([" ".join(words)])]
    deliver(chat, "sms", alerts, lambda *_: words[-1] in chat.text("sms"))
    assert "1 earlier alert could not be sent" in chat.shown["sms"][0]
    assert re.findall(r"word\d+", chat.text("sms")) == words


@pytest.mark.parametrize(("option", "count"), [("", 2), ("?overflow=truncate", 1)])
def test_a_message_sent_directly_is_split_unless_the_url_says_otherwise(chat, option, count):
    one = target(1, chat.urls["pushover"] + option)
    assert asyncio.run(one.send("Title", "word " * 300, 30)) is None
    assert len(chat.shown["pushover"]) == count


def test_a_refused_message_blocks_no_later_one_and_is_owned_up_to(chat):
    chat.faults["slack"] = [400]
    deliver(chat, "slack", ["a" * 1000, "b" * 1000], lambda *_: chat.shown["slack"])
    assert chat.shown["slack"] == [f"Title\n(1 earlier alert could not be sent.)\n\n{'b' * 1000}"]


def test_a_backlog_comes_as_one_message_of_the_newest_alerts(chat):
    chat.faults["telegram"] = [429]
    deliver(chat, "telegram", map(str, range(100)), lambda *_: chat.shown["telegram"])
    (shown,) = chat.shown["telegram"]
    heading = ["Title", "(70 earlier alerts could not be sent.)"]
    assert re.split("\n+", shown) == [*heading, *map(str, range(70, 100))]


def test_an_alert_that_has_waited_too_long_is_not_sent(chat, monkeypatch):
    def once_it_has_failed(box, warnings):
        if warnings and not aged:
            aged.append(True)
            box._waiting[0] = (box._waiting[0][0] - outbox.KEEP_SECONDS, "old")
        return chat.shown["ntfy"]

    aged, chat.faults["ntfy"] = [], [502]
    monkeypatch.setattr(outbox, "GAP_SECONDS", 0.3)
    deliver(chat, "ntfy", ["old", "new"], once_it_has_failed)
    assert chat.shown["ntfy"] == ["Title\n(1 earlier alert could not be sent.)\n\nnew"]


def test_a_send_that_hangs_does_not_keep_the_process_alive(chat):
    chat.hung.add("ntfy")
    script = (
        "import asyncio, sys; from pennant.service.alerts.targets import target\n"
        "assert 'apprise' not in sys.modules\n"
        "print(asyncio.run(target(1, sys.argv[1]).send('Title', 'Text', 0.5)).cause)"
    )
    command = [sys.executable, "-c", script, chat.urls["ntfy"] + "&rto=600"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (done.stdout, done.stderr) == ("it did not answer in time\n", "")


def test_the_check_tries_each_target_and_quotes_no_url(chat, monkeypatch):
    monkeypatch.setenv("PENNANT_ALERT_WRONG", KEY[::-1])
    chat.urls["discord"] = "discord://123456/$PENNANT_ALERT_WRONG"
    chat.urls["slack"] = "$PENNANT_ALERT_KEY"
    chat.urls["ntfy"] = chat.urls["ntfy"].replace("_KEY", "_UNSET")
    found = []
    asyncio.run(try_alerts(settings(chat.setting()), found.append))
    said = {one.text.split()[1]: f"{one.level}: {one.text}" for one in found}
    assert said["1"].startswith("ok: alert 1 (Telegram) took a test message")
    assert said["2"].startswith("fault: alert 2 (Discord)") and "HTTP 401" in said["2"]
    assert "not a URL that Apprise can use" in said["3"]
    assert "needs the variable PENNANT_ALERT_UNSET" in said["4"]
    assert "test" in chat.text("mail") and KEY not in str(found) and KEY[::-1] not in str(found)


def test_only_the_live_market_alerts_by_default(chat):
    chosen = settings(chat.setting("ntfy"))
    assert targets(chosen, "replay") == targets(chosen, "simulated") == ()
    assert KEY not in repr(targets(chosen, "live")) != "()"


@pytest.mark.parametrize("url", ["ntfy://127.0.0.1/$HOME", "ntfy://127.0.0.1/pa$$word$"])
def test_a_url_can_name_only_variables_that_are_kept_from_child_processes(url):
    with pytest.raises(PennantError, match="PENNANT_ALERT_") as error:
        settings(f"alerts.urls={url}")
    assert "127" not in str(error.value)


def test_no_child_process_inherits_an_alerts_variable(chat):
    assert KEY not in environment_without_secrets().values()
    with secrets_withheld():
        assert KEY not in os.environ.values()
        assert KEY in target(1, chat.urls["ntfy"]).url
