"""Chat, push, SMS and mail services on loopback. Each refuses what the real one does."""

import html
import json
import re
import threading
from collections import defaultdict
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qsl

from apprise import NotifyBase
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.pushover import NotifyPushover
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram
from apprise.plugins.twilio import NotifyTwilio

KEY = "hiddenKey0123456789abcdefghijklmnopq"
_TELEGRAM_MARKUP = re.compile(r"</?(b|i|u|s|code|pre)>|&(lt|gt|amp|quot|#\d+|#x[0-9a-f]+);")


def telegram(path, body):
    if path != f"/bot123456:{KEY}/sendMessage":
        return 401, {"ok": False, "error_code": 401, "description": "Unauthorized"}, None
    text = body.get("text", "")
    unknown_markup = re.search("[<>&]", _TELEGRAM_MARKUP.sub("", text))
    if not (0 < len(text) <= 4096 and body.get("chat_id")) or unknown_markup:
        return 400, {"ok": False, "error_code": 400, "description": "Bad Request"}, None
    assert body["parse_mode"] == "HTML"
    return 200, {"ok": True, "result": {}}, html.unescape(re.sub("</?b>", "", text))


def discord(path, body):
    if path != f"/api/webhooks/123456/{KEY}":
        return 401, {"code": 50027, "message": "Invalid Webhook Token"}, None
    if not (body.get("content") or body.get("embeds")):
        return 400, {"code": 50006, "message": "Cannot send an empty message"}, None
    if len(body["content"]) > 2000:
        return 400, {"code": 50035, "message": "Invalid Form Body"}, None
    return 204, "", body["content"]


def slack(path, body):
    if path != f"/services/T0001/B0001/{KEY}":
        return 404, "no_service", None
    if not (body.get("text") or body.get("attachments") or body.get("blocks")):
        return 400, "no_text", None
    return 200, "ok", "{title}\n{text}".format(**body["attachments"][0])


def ntfy(path, body):
    if path != "/" or body.get("topic") != KEY:
        return 403, {"code": 40301, "http": 403, "error": "forbidden"}, None
    if len(body["message"].encode()) > 4096:
        return 413, {"code": 41303, "http": 413, "error": "JSON body too large"}, None
    return 200, {"id": "1", "event": "message"}, "{title}\n{message}".format(**body)


def pushover(path, body):
    if len(body["message"]) > 1024:
        return 400, {"status": 0, "errors": ["message cannot be longer than 1024"]}, None
    return 200, {"status": 1}, "{title}\n{message}".format(**body)


def sms(path, body):
    """Twilio's request, to a carrier that takes one segment."""
    if len(body["Body"]) > 160:
        return 400, {"code": 21617, "message": "The message body is too long"}, None
    return 201, {"status": "queued"}, body["Body"]


_SERVICES = {"/bot": telegram, "/api": discord, "/ser": slack, "/1/m": pushover, "/sms": sms}


class Web(BaseHTTPRequestHandler):
    def do_POST(self):
        chat, path = self.server.chat, self.path
        sent = self.rfile.read(int(self.headers["Content-Length"])).decode()
        body = json.loads(sent) if sent.startswith("{") else dict(parse_qsl(sent))
        service = _SERVICES.get(path[:4], ntfy)
        chat.tries[name := service.__name__] += 1
        if name in chat.hung:
            chat.closed.wait()
            return
        if chat.faults[name] and (status := chat.faults[name].pop(0)):
            reply, shown = f"cannot serve {path}", None
        else:
            status, reply, shown = service(path, body)
        if shown:
            chat.shown[name].append(shown.replace("\r\n", "\n"))
        self.send_response(status)
        self.end_headers()
        self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

    def log_message(self, *_):
        pass


class Mail(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 loopback\r\n")
        for command in self.rfile:
            if command.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                mail = message_from_bytes(data, policy=policy.default)
                text = mail.get_body(("plain",)).get_content().replace("\r\n", "\n")
                self.server.chat.shown["mail"].append(f"{mail['Subject']}\n{text}")
            self.wfile.write(b"221 bye\r\n" if command.upper() == b"QUIT\r\n" else b"250 ok\r\n")


class Chat:
    """`shown` has what a reader would see. A service answers with its `faults` first.

    A fault of None is a request that it serves.
    """

    def __init__(self, web_port, mail_port):
        self.shown, self.faults, self.tries = defaultdict(list), defaultdict(list), defaultdict(int)
        self.hung, self.closed = set(), threading.Event()
        self.address = f"http://127.0.0.1:{web_port}"
        self.urls = {
            "telegram": "tgram://123456:$PENNANT_ALERT_KEY/42",
            "discord": "discord://123456/${PENNANT_ALERT_KEY}",
            "slack": "slack://T0001/B0001/$PENNANT_ALERT_KEY",
            "ntfy": f"ntfy://127.0.0.1:{web_port}/$PENNANT_ALERT_KEY?mode=private",
            "mail": f"mailto://127.0.0.1:{mail_port}?smtp=127.0.0.1&from=a@b.test&to=c@d.test",
            "pushover": "pover://user@$PENNANT_ALERT_KEY",
            "sms": f"twilio://AC{'0' * 32}:{'a' * 32}@15005550006/15005550009",
        }

    def setting(self, *names):
        return f"alerts.urls={json.dumps([self.urls[name] for name in names or self.urls])}"

    def text(self, name):
        return "\n".join(self.shown[name])


@contextmanager
def chat_services(monkeypatch):
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Web) as web,
        ThreadingTCPServer(("127.0.0.1", 0), Mail) as mail,
    ):
        web.chat = mail.chat = chat = Chat(web.server_port, mail.server_address[1])
        monkeypatch.setattr(NotifyTelegram, "notify_url", f"{chat.address}/bot")
        monkeypatch.setattr(NotifyDiscord, "notify_url", f"{chat.address}/api/webhooks")
        monkeypatch.setattr(NotifySlack, "webhook_url", f"{chat.address}/services")
        monkeypatch.setattr(NotifyPushover, "notify_url", f"{chat.address}/1/messages.json")
        monkeypatch.setattr(NotifyTwilio, "notify_sms_url", f"{chat.address}/sms")
        for paced in (NotifySlack, NotifyPushover, NotifyTwilio, NotifyBase):
            monkeypatch.setattr(paced, "request_rate_per_sec", 0)
        monkeypatch.setenv("PENNANT_ALERT_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for server in (web, mail):
            threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield chat
        finally:
            chat.closed.set()
            web.shutdown()
            mail.shutdown()
