"""A small web server on loopback."""

import contextlib
import http.server
import threading


@contextlib.contextmanager
def serve(answer):
    """`answer` turns a GET or HEAD request into status, headers and body. Yields host:port."""

    class Handler(http.server.BaseHTTPRequestHandler):
        timeout = 0.2  # a client that tries TLS first would otherwise wait for ever

        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
