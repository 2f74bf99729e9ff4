"""ccxt's sockets, made to show that they are alive, and which subscriptions they refuse.

ccxt tells a caller neither, so this is the one place that reaches into its `Client`.
"""

import asyncio
import logging
import re
import time
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

import ccxt

from pennant.service.config.feed import FeedSettings
from pennant.service.feeds.outages import Backoff, Outage
from pennant.service.feeds.through_ccxt.exchange import Exchange
from pennant.strategy.times import SECOND

log = logging.getLogger(__name__)

# Exchanges close a socket that has not pinged for twenty or thirty seconds.
_LONGEST_PING_SECONDS = 15
_STEADY_SECONDS = 5
_STEP_SECONDS = 0.02


class Listener(Protocol):
    symbol: str

    def attach(self, socket: "Socket") -> None:
        """Its subscription is about to go out on this socket, which is new to it."""

    def vouch(self, asked: int) -> None:
        """The socket has carried all that the exchange sent before this time."""

    def refuse(self, cause: str, by_name: bool) -> None:
        """The exchange sent an error, about this coin or about none that it names."""


class Socket:
    def __init__(self, client: Any, exchange: Exchange) -> None:
        self._client, self._exchange = client, exchange
        self.listeners: set[Listener] = set()
        self._subscribed: set[str] = set()
        """An error may name a coin that has since dropped out."""
        self.answered = False
        self._pong, self._unanswered = asyncio.Event(), None
        self._message: object = None
        self._read_frame, client.handle_message = client.handle_message, self._frame
        self._parse, client.on_message_callback = client.on_message_callback, self._read
        self._fail, client.reject = client.reject, self._reject

    @property
    def closed(self) -> bool:
        return self._exchange.api.clients.get(self._client.url) is not self._client

    def add(self, listener: Listener) -> None:
        self.listeners.add(listener)
        self._subscribed.add(listener.symbol)

    def hang_up(self, cause: str) -> None:
        """Every call that waits on it fails, and the next one dials again."""
        if not self.closed:
            self._client.on_error(ccxt.NetworkError(cause))

    async def keep_asking(self, settings: FeedSettings, clock: Callable[[], int]) -> None:
        """A pong queues behind every trade that was sent before its ping came."""
        client, greeting = self._client, self._exchange.venue.greeting
        silence = settings.silence / SECOND
        while not self.closed:
            asking = set(self.listeners)
            # Their subscriptions go first, and ccxt spaces those out.
            await asyncio.sleep(_STEP_SECONDS)
            if not client.isConnected or client.throttle.queue:
                continue
            asked = clock()
            # Whatever form the exchange's pong takes, ccxt notes its time here.
            self._unanswered = client.lastPong = self._exchange.api.milliseconds() - 1
            self._pong.clear()
            try:
                async with asyncio.timeout(silence):
                    if greeting and not self.answered:
                        await client.send(greeting)
                    if client.ping:
                        await client.send(client.ping(client))
                    else:
                        await client.connection.ping()
                    await self._pong.wait()
            except TimeoutError:
                return self.hang_up(f"the trade stream has been silent for {silence:g}s")
            except OSError:
                return self.hang_up("the trade stream was cut")
            self.answered = True
            # The trades that came before the pong are still on their way out of ccxt.
            await asyncio.sleep(_STEP_SECONDS)
            for listener in asking & self.listeners:
                listener.vouch(asked)
            await asyncio.sleep(min(settings.heartbeat / SECOND, _LONGEST_PING_SECONDS))

    def _frame(self, frame: object) -> None:
        if not self.closed:
            try:
                self._read_frame(frame)
            except Exception as error:  # ccxt would stop reading, and leave the socket open.
                log.debug("Skipped a message that ccxt cannot read: %r", error)
            if self._client.lastPong != self._unanswered:
                self._pong.set()

    def _read(self, client: Any, message: object) -> None:
        self._message = message
        try:
            self._parse(client, message)
        except Exception:
            if "error" not in str(message).lower():
                raise
            self._refuse(str(message))
        finally:
            self._message = None

    def _reject(self, error: Exception, name: str | None = None) -> None:
        """ccxt would fail every coin's call for one coin's error, or else nobody's."""
        if self._message is not None and not self._client.error:
            self._refuse(str(self._message))
        elif self.closed or self._client.error or name:
            self._fail(error, name)
        else:  # It has stopped reading, but would use the socket again.
            self._client.on_error(error)

    def _refuse(self, message: str) -> None:
        def named(symbol: str) -> bool:
            names = "|".join(map(re.escape, self._exchange.names(symbol)))
            return bool(re.search(rf"(?<![^\W_])({names})(?![^\W_])", message, re.IGNORECASE))

        blamed = set(filter(named, self._subscribed))
        cause = f"{self._exchange.name} refuses its stream: {message[:200]}"
        for listener in self.listeners:
            if listener.symbol in blamed or not blamed:
                listener.refuse(cause, bool(blamed))


class Sockets:
    """Those of one `follow`. ccxt decides which coins share one."""

    def __init__(
        self, exchange: Exchange, settings: FeedSettings, clock: Callable[[], int]
    ) -> None:
        self._exchange, self._settings, self._clock = exchange, settings, clock
        self._open: dict[Any, Socket] = {}
        self._callers: dict[object, Listener] = {}
        self._tasks = asyncio.TaskGroup()
        self._backoff = Backoff(settings.max_backoff)
        self._waiting: asyncio.Task[None] | None = None
        self._dialled_at = 0.0
        self._addresses: object = None

    async def run(self) -> NoReturn:
        api = self._exchange.api
        self._dial, api.client = api.client, self._client
        try:
            async with self._tasks:
                await asyncio.Future()
        finally:
            api.client = self._dial
            for socket in self._open.values():
                socket.hang_up("it is no longer needed")
        raise AssertionError

    def serve(self, listener: Listener) -> None:
        """Attach it to whichever socket the present task's calls use."""
        self._callers[asyncio.current_task()] = listener

    async def wait_to_redial(self, outage: Outage) -> None:
        """One wait for all coins, so that they come back together."""
        if not self._waiting or self._waiting.done():
            log.warning("Dialling again: %s", outage)
            broken = [self._open.pop(c) for c, socket in list(self._open.items()) if socket.closed]
            options, wait = self._exchange.api.options, outage.wait
            if not all(socket.answered for socket in broken):
                # KuCoin's address holds a token, which ccxt would use for ever.
                self._addresses = options.pop("urls", None)
            elif not broken and self._addresses:
                # REST has no new one to give, and the old one may be good after all.
                options["urls"], self._addresses, wait = self._addresses, None, 0
            elif broken and time.monotonic() - self._dialled_at > _STEADY_SECONDS:
                self._backoff.reset()
            self._waiting = self._tasks.create_task(self._backoff.wait(wait))
        await asyncio.shield(self._waiting)

    def _client(self, url: str) -> Any:
        if not url.startswith("ws"):  # ccxt also keeps its own notes in clients that never dial.
            return self._dial(url)
        # KuCoin names its stream's host in a reply.
        client = self._dial(self._exchange.rehosted(url))
        client.keepAlive = 0  # Its pongs would be taken for ours.
        if client not in self._open:
            self._open[client], self._dialled_at = Socket(client, self._exchange), time.monotonic()
            self._tasks.create_task(self._open[client].keep_asking(self._settings, self._clock))
        socket, listener = self._open[client], self._callers.get(asyncio.current_task())
        if listener and listener not in socket.listeners:
            listener.attach(socket)
        return client
