"""Serves a folder on the loopback address, with ranges, and logs each answer. It prints its port.

Past its first 40,000 bytes, a file called ``stall-*``, ``fail-*`` or ``cut-*`` gets that treatment. One called
``mute-*`` gets no answer at all, and ``whole-*`` no ranges. It is a process, since GDAL may hold Python's lock.
"""

import json
import re
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

FOLDER = Path(sys.argv[1])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        file = FOLDER / Path(unquote(urlsplit(self.path).path)).name
        fault = file.name.partition("-")[0]
        if not file.is_file():
            return self.send_error(404)
        content = file.read_bytes()
        asked = fault != "whole" and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        start, end = (int(asked[1]), min(int(asked[2]) + 1, len(content))) if asked else (0, len(content))
        body = content[start:end] if self.command == "GET" else b""
        with (FOLDER / "log").open("a") as log:
            print(json.dumps([self.path, len(body), self.headers.get("Authorization")]), file=log)
        late = body and end > 40_000
        if fault == "mute" or (late and fault == "stall"):
            return time.sleep(60)
        if late and fault == "fail":
            return self.send_error(503)
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(end - start))
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{len(content)}")
        self.end_headers()
        return self.wfile.write(body[: len(body) // 2] if late and fault == "cut" else body)

    def do_HEAD(self):
        self.do_GET()


with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    print(server.server_port, flush=True)
    server.serve_forever()
