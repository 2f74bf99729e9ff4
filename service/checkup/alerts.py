"""The alert targets' settings. Nothing is sent, and no part of a URL or a secret is shown."""

import ipaddress
from collections.abc import Iterator

import httpx

from pennant.service.checkup.finding import Finding
from pennant.service.config.secrets import WEBHOOK_SECRET, read_secret
from pennant.service.config.signals import SignalSettings
from pennant.service.live.webhooks import targets
from pennant.strategy.errors import PennantError

TOPIC = "Alerts"
_SHORTEST_SECRET = 16


def check_alerts(settings: SignalSettings) -> list[Finding]:
    if not settings.webhooks:
        return [Finding("ok", TOPIC, "no webhooks are set, so clients must poll or stream")]
    well = f"{len(settings.webhooks)} in signals.webhooks, and a secret; nothing was posted"
    found = [*_markets_and_secret(settings)]
    for number, url in enumerate(settings.webhooks, 1):
        found += _address(f"webhook {number}", url)
    return found or [Finding("ok", TOPIC, well)]


def _markets_and_secret(settings: SignalSettings) -> Iterator[Finding]:
    if "live" not in settings.webhook_markets:
        text = "live signals will not be posted; add live to signals.webhook_markets"
        yield Finding("warning", TOPIC, text)
    if others := [market for market in settings.webhook_markets if market != "live"]:
        way_out = "unless you are testing a receiver, take that out of signals.webhook_markets"
        yield Finding("warning", TOPIC, f"{' and '.join(others)} signals are posted; {way_out}")
    try:
        for market in settings.webhook_markets:
            targets(settings, market)
    except PennantError as error:
        yield Finding("fault", TOPIC, str(error))
    secret = read_secret(WEBHOOK_SECRET)
    if secret != secret.strip():
        text = f"{WEBHOOK_SECRET} begins or ends with white space, which counts; remove it"
        yield Finding("warning", TOPIC, text)
    elif 0 < len(secret) < _SHORTEST_SECRET:
        text = f"{WEBHOOK_SECRET} is short enough to guess; `openssl rand -hex 32` makes one"
        yield Finding("warning", TOPIC, text)


def _address(name: str, url: str) -> Iterator[Finding]:
    try:
        address = httpx.URL(url)
        host = address.host.encode("idna").decode()
    except (httpx.InvalidURL, UnicodeError):
        yield Finding("fault", TOPIC, f"{name} is not a usable URL; correct it in signals.webhooks")
        return
    if address.scheme == "http" and not _is_nearby(host):
        text = f"{name} is plain http, so others can read its signals on the way; use https"
        yield Finding("warning", TOPIC, text)


def _is_nearby(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return "." not in host
