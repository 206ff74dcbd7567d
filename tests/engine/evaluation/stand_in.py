"""An OpenAI-compatible endpoint on loopback that says what it is told to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answer(status, **fields):
    return json.dumps({"status": status, "fit_reliability": "reliable", "reason": "seen"} | fields)


class StandIn:
    def __init__(self):
        self.replies, self.requests = [], []
        """A reply is the model's text, or an HTTP status, headers and body. Then: SUCCESS."""
        self.asked, self.gate = threading.Event(), threading.Event()
        self.gate.set()
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                stand_in.requests.append((self.path, self.headers, body))
                stand_in.asked.set()
                stand_in.gate.wait(30)
                reply = stand_in.replies.pop(0) if stand_in.replies else answer("SUCCESS")
                if isinstance(reply, str):
                    reply = 200, {}, json.dumps({"choices": [{"message": {"content": reply}}]})
                self.send_response(reply[0])
                for name, value in reply[1].items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply[2].encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # A client that timed out has hung up.
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.005], daemon=True).start()

    def stop(self):
        self.gate.set()
        self._server.shutdown()
        self._server.server_close()
