"""A mock HTTP agent that records its requests."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

_SHUTDOWN_POLL_INTERVAL_S = 0.01


class ResponseHandler(BaseHTTPRequestHandler):
    """A base class for the request handlers of mock servers."""

    def send_reply(self, status, body, headers=()):
        """Sends a complete response. A `body` that is not bytes is encoded as JSON."""
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **dict(headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        """Disables the access log."""


class _AgentHandler(ResponseHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        agent = self.server
        self.body = self._read_body()
        with agent.lock:
            agent.requests.append({"path": self.path, "headers": self.headers, "body": self.body})
            agent.in_flight += 1
            agent.max_in_flight = max(agent.max_in_flight, agent.in_flight)
        try:
            response = agent.respond(self)
        finally:
            with agent.lock:
                agent.in_flight -= 1
        if isinstance(response, tuple):
            self.send_reply(*response)
        elif response is not None:
            self.send_reply(200, response)

    def _read_body(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        match self.headers["Content-Type"]:
            case "application/json":
                return json.loads(content)
            case "application/x-www-form-urlencoded":
                return dict(parse_qsl(content.decode()))
        return content


class HttpAgent(ThreadingHTTPServer):
    """Serves POST requests at `url` while its block runs.

    `respond` receives the request handler, whose `body` is the decoded request. It returns a response body,
    a tuple of the arguments of `send_reply`, or None to send no response.
    """

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _AgentHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/test-turn"
        self.respond = lambda request: {"spoken": request.body["customerText"]}
        self.requests = []
        self.lock = threading.Lock()
        #: The number of requests that are inside `respond`, and the peak of that number.
        self.in_flight = 0
        self.max_in_flight = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(_SHUTDOWN_POLL_INTERVAL_S,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Prints nothing, since the client disconnects on purpose in several tests."""
