"""A price service on loopback, with the faults of a real one. Its prices are made up.

ACME     refuses every other request, as over a rate limit
GLOBEX   calls its closing price `closing_price`, where the others say `close_price`
NEWCO    is listed, but has no prices yet
"""

import json
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle

CLOSES = {
    "ACME": [101.5, 103.0, None, 102.25, 106.0, 107.75],
    "GLOBEX": [48.0, 47.5, 46.25, None, 47.0, 45.5],
    "NEWCO": [],
}
IS_OVER_THE_LIMIT = cycle([True, False])


class Prices(BaseHTTPRequestHandler):
    def do_GET(self):
        symbol = self.path.removeprefix("/prices/")
        if symbol not in CLOSES:
            self.send_error(404)
            return
        is_refused = symbol == "ACME" and next(IS_OVER_THE_LIMIT)
        self.send_response(429 if is_refused else 200)
        self.send_header("Retry-After", "1")
        self.end_headers()
        if not is_refused:
            column = "closing_price" if symbol == "GLOBEX" else "close_price"
            days = [{"date": f"2026-06-{day:02}", column: close} for day, close in enumerate(CLOSES[symbol], 1)]
            self.wfile.write(json.dumps({"symbol": symbol, "days": days}).encode())

    def log_message(self, *_):
        pass


@cache
def url():
    """Start the server, once, and say where it is."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Prices)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
