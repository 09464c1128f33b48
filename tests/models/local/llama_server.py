"""A mock of llama-server, whose build takes longer than all the tests. The model's file holds its reply."""

import json
import os
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path

options = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=False))
magic, _, reply = Path(options["--model"]).read_text().partition(" ")
if magic != "GGUF":
    sys.exit("loading the model\nerror loading model: invalid magic characters\nexiting")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.start("application/json")
        self.wfile.write(b'{"data": []}')

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.headers["authorization"] != f"Bearer {os.environ['LLAMA_API_KEY']}":
            return self.send_error(401)
        with Path("llama.jsonl").open("a") as log:
            print(json.dumps({"pid": os.getpid(), "context": os.environ["LLAMA_ARG_CTX_SIZE"], **body}), file=log)
        self.start("text/event-stream")
        if len(str(body["messages"])) > 4 * int(os.environ["LLAMA_ARG_CTX_SIZE"]):
            return self.send({"error": {"code": 400, "message": "request exceeds the available context size"}})
        with suppress(ConnectionError):
            for count, token in enumerate(cycle(reply) if reply.endswith("...") else reply, 1):
                timings = {"cache_n": 3, "prompt_n": 7, "predicted_n": count}
                self.send({"choices": [{"delta": {"content": token}}], "timings": timings})
            usage = {"prompt_tokens": 10, "completion_tokens": len(reply)}
            self.send({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})
        return None

    def start(self, content_type):
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.end_headers()

    def send(self, chunk):
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())


ThreadingHTTPServer((options["--host"], int(options["--port"])), Handler).serve_forever()
