"""A small vision-language model on the CPU, behind the part of OpenAI's protocol that we use.

    pip install torch "transformers==4.57.*" pillow num2words
    python benchmarks/evaluation/local_model_server.py [--port 8000]

It needs no qubitune. Like the usual servers it keeps to the request's JSON schema, by choosing
only among the tokens that fit.
"""

import argparse
import base64
import io
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
MOST_TOKENS = 24


class Writer:
    """Greedy decoding, into which fixed text can be put."""

    def __init__(self, model: Any, processor: Any, image: Image.Image, prompt: str) -> None:
        self._model, self._tokenizer = model, processor.tokenizer
        content = [{"type": "image"}, {"type": "text", "text": prompt}]
        chat = [{"role": "user", "content": content}]
        text = processor.apply_chat_template(chat, add_generation_prompt=True)
        inputs = processor(text=text, images=[image], return_tensors="pt")
        self._last = model(**inputs, use_cache=True, logits_to_keep=1)

    def put(self, text: str) -> None:
        self._feed(self._tokens(text))

    def choose(self, options: list[str]) -> str:
        left = {option: self._tokens(option + '"') for option in options}
        while len(left) > 1:
            token = max({tokens[0] for tokens in left.values()}, key=self._score)
            left = {option: tokens[1:] for option, tokens in left.items() if tokens[0] == token}
            self._feed([token])
        ((option, rest),) = left.items()
        self._feed(rest)
        return option

    def write(self, until: str) -> str:
        text = ""
        for _ in range(MOST_TOKENS):
            token = int(self._last.logits[0, -1].argmax())
            piece = self._tokenizer.decode([token])
            if token in self._tokenizer.all_special_ids or until in piece:
                break
            text += piece
            self._feed([token])
        return text

    def fill(self, properties: dict[str, Any]) -> str:
        """Whatever may be null is left null."""
        answer: dict[str, str | None] = {}
        for name, kind in properties.items():
            opening = f'{"," if answer else " {"} "{name}": '
            if "null" in kind["type"]:
                self.put(opening + "null")
                answer[name] = None
            else:
                self.put(opening + '"')
                answer[name] = self.choose(kind["enum"]) if "enum" in kind else self.write('"')
        return json.dumps(answer)

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False)

    def _score(self, token: int) -> float:
        return float(self._last.logits[0, -1, token])

    def _feed(self, tokens: list[int]) -> None:
        if tokens:
            cache = self._last.past_key_values
            self._last = self._model(torch.tensor([tokens]), past_key_values=cache, use_cache=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    processor = AutoProcessor.from_pretrained(MODEL, size={"longest_edge": 512})
    model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            parts = {each["type"]: each[each["type"]] for each in request["messages"][0]["content"]}
            png = base64.b64decode(parts["image_url"]["url"].partition(",")[2])
            image = Image.open(io.BytesIO(png)).convert("RGB")
            writer = Writer(model, processor, image, parts["text"])
            schema = request["response_format"]["json_schema"]["schema"]
            text = writer.fill(schema["properties"])
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            choice = {"message": {"role": "assistant", "content": text}}
            self.wfile.write(json.dumps({"model": MODEL, "choices": [choice]}).encode())

    with HTTPServer(("127.0.0.1", options.port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
