"""Serves a sentence-transformers model at /v1/embeddings on loopback, until stdin closes. Prints its port."""

import functools
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import torch
from transformers import AutoModel, AutoTokenizer

MAX_TOKENS = 256  # as sentence-transformers has it for all-MiniLM-L6-v2


def main(name: str) -> None:
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModel.from_pretrained(name)

    @functools.cache
    def embed(text: str) -> str:
        """Returns the mean of the tokens' vectors, as JSON."""
        tokens = tokenizer(text, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        with torch.inference_mode():
            return json.dumps(model(**tokens).last_hidden_state[0].mean(dim=0).tolist())

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            items = (f'{{"index":{i},"embedding":{embed(text)}}}' for i, text in enumerate(request["input"]))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(f'{{"data":[{",".join(items)}]}}'.encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    embed("The first call is slow.")
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(sys.argv[1])
