"""Serves a sentence embedding model, in the form of OpenAI's embeddings API."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

model, port = sys.argv[1], int(sys.argv[2])
session = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
tokenizer.no_padding()


def embed(text):
    ids = np.array([tokenizer.encode(text).ids])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = session.run(None, inputs)[0][0].mean(axis=0)
    return (mean / np.linalg.norm(mean)).tolist()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        data = [{"object": "embedding", "index": at, "embedding": embed(text)} for at, text in enumerate(texts)]
        body = json.dumps({"object": "list", "model": model, "data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


# Only the front, or the replica's gateway, connects to it.
ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
