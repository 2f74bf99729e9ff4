"""A webhook's far end, on loopback."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "a-secret-for-this-test"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        rejected = int(self.headers["Pennant-Event-Id"]) in self.server.rejects
        taken = not rejected and len(self.server.taken) < self.server.room
        if taken:
            self.server.taken.append((self.headers, body))
        self.send_response(204 if taken else 400 if rejected else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    """It takes `room` events into `taken`, and answers 503 to any more, or 400 if it `rejects`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.taken, server.room, server.rejects = [], 2, ()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()
