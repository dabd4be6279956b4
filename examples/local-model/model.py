"""A small open model on one processor thread, and a server for it on loopback."""

import json
from functools import cached_property
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

NAME = "HuggingFaceTB/SmolLM2-360M-Instruct"
MAX_TOKENS = 24


class Model:
    """It always takes the likeliest token, so a prompt has one answer. Answers are kept in a file and reused."""

    def __init__(self, memory: Path) -> None:
        self._memory = memory
        rows = map(json.loads, memory.read_text().splitlines()) if memory.exists() else ()
        self._answers = {(rules, question): answer for rules, question, answer in rows}

    def answers(self, rules: str, questions: list[str]) -> list[str]:
        """Many questions at once take a fraction of the time."""
        rules = rules.strip()
        if new := [question for question in questions if (rules, question) not in self._answers]:
            with self._memory.open("a") as memory:
                for question, answer in zip(new, self._generate(rules, new), strict=True):
                    self._answers[rules, question] = answer
                    print(json.dumps([rules, question, answer]), file=memory)
        return [self._answers[rules, question] for question in questions]

    @cached_property
    def _loaded(self):
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        torch.set_num_threads(1)
        # Many processors lack 16-bit arithmetic, and its rounding could make an answer depend on its batch.
        return AutoTokenizer.from_pretrained(NAME), AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)

    def _generate(self, rules: str, questions: list[str]) -> list[str]:
        """The rules are read once for all the questions, so the padding goes between them and each question."""
        import torch

        tokenizer, network = self._loaded
        system = {"role": "system", "content": rules}
        opening = tokenizer.apply_chat_template([system], tokenize=False)
        chats = [[system, {"role": "user", "content": question}] for question in questions]
        prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        shared = tokenizer(opening, return_tensors="pt")
        own = [prompt.removeprefix(opening) for prompt in prompts]
        padded = tokenizer(own, padding=True, padding_side="left", return_tensors="pt")
        given = {key: torch.hstack([shared[key].expand(len(own), -1), padded[key]]) for key in shared}
        with torch.no_grad():
            cache = network(**shared).past_key_values
        cache.batch_repeat_interleave(len(own))
        tokens = network.generate(**given, cache=cache, max_new_tokens=MAX_TOKENS, do_sample=False)
        answers = tokenizer.batch_decode(tokens[:, given["input_ids"].shape[1] :], skip_special_tokens=True)
        return [answer.strip() for answer in answers]


def server_for(model: Model) -> HTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            (answer,) = model.answers(request["rules"], [request["question"]])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_: object) -> None:
            """Quiet."""

    return HTTPServer(("127.0.0.1", 0), Handler)
