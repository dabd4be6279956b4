"""A stand-in on loopback for the Messages API, and for the Responses API that Codex uses.

It gives the replies that it is handed, and keeps what it was shown.
"""

import json
import re
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

INPUT_TOKENS, OUTPUT_TOKENS = 700, 30
NAME = "claude-sonnet-4-5"
SILENCE = "no answer until the test ends"
OVERFLOW = "the error for a conversation that is too long"
RENEWED = {"access_token": "renewed-access", "refresh_token": "renewed-refresh"}


def say(text):
    return {"type": "text", "text": text}


def use(tool, **arguments):
    return {"type": "tool_use", "name": tool, "input": arguments}


class ScriptedModel(ThreadingHTTPServer):
    """A reply is a list of blocks, an HTTP status, `OVERFLOW` or `SILENCE`.

    Requests on the side, such as for a title or a summary, do not use up the script.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = deque()
        self.requests = []
        """The text of each turn's request."""
        self.shown = []
        """For each turn, the names of the lessons whose advice was in the request."""
        self.keys = set()
        """The keys and tokens that came with the requests."""
        self.n_renewals = 0
        self.slow_prompt = None
        """A request whose last message has this text is answered after the others."""
        self.numbers = count(1)
        self.closed = threading.Event()

    def reply_to(self, request):
        text, last_message = json.dumps(request), json.dumps((request.get("messages") or request["input"])[-1])
        if "detailed summary" in last_message or "CONTEXT CHECKPOINT" in last_message:
            return [say("<summary>Some work was done.</summary>")]
        is_aside = ("metadata" in request and not request.get("tools")) or "format" in request.get("text", {})
        if request["model"] != NAME or len(text) < 3000 or is_aside:
            return [say("A title")]
        if self.slow_prompt and self.slow_prompt in last_message:
            self.closed.wait(5)
        reply = self.script.popleft() if self.script else [say("Finished.")]
        self.requests.append(text)
        self.shown.append(sorted(re.findall(r"advice about (\w+)\.", text)))
        return reply

    def server_close(self):
        self.closed.set()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/oauth/token":
            self.server.n_renewals += 1
            self._send(200, "application/json", json.dumps(RENEWED))
            return
        self.server.keys.add(self.headers.get("Authorization", "").removeprefix("Bearer ") or self.headers["X-Api-Key"])
        answer = {"/v1/messages": _as_message, "/v1/responses": _as_response}.get(self.path.partition("?")[0])
        reply = self.server.reply_to(request) if answer else 404
        if reply == SILENCE:
            self.server.closed.wait()
        elif reply == OVERFLOW and answer is _as_response:
            error = {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}
            self._send(200, "text/event-stream", _event("response.failed", response={"id": "resp", "error": error}))
        elif reply == OVERFLOW:
            error = {"type": "invalid_request_error", "message": "prompt is too long: 240100 tokens > 200000 maximum"}
            self._send(400, "application/json", json.dumps({"type": "error", "error": error}))
        elif isinstance(reply, int):
            error = {"type": "error", "error": {"type": "api_error", "message": "A scripted failure"}}
            self._send(reply, "application/json", json.dumps(error))
        else:
            kind = "text/event-stream" if request.get("stream") else "application/json"
            self._send(200, kind, answer(request, reply, next(self.server.numbers)))

    def _send(self, status, kind, body):
        with suppress(ConnectionError):  # A test may have ended the client.
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        """Quiet."""


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _as_response(request, blocks, number):
    events = [_event("response.created", response={"id": f"resp_{number}"})]
    for place, block in enumerate(blocks):
        if "input" in block:
            item = {
                "type": "function_call",
                "call_id": f"call_{number}_{place}",
                "arguments": json.dumps(block["input"]),
            }
            item["namespace"], _, item["name"] = block["name"].rpartition(".")
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": block["text"]}]}
        events.append(_event("response.output_item.done", item={key: value for key, value in item.items() if value}))
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": INPUT_TOKENS // 2},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": OUTPUT_TOKENS // 2},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    return "".join([*events, _event("response.completed", response={"id": f"resp_{number}", "usage": usage})])


def _as_message(request, blocks, number):
    blocks = [{**one, "id": f"toolu_{number}_{n}"} if "input" in one else one for n, one in enumerate(blocks)]
    message = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": blocks,
        "stop_reason": "tool_use" if any("input" in block for block in blocks) else "end_turn",
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }
    return "".join(_stream(message)) if request.get("stream") else json.dumps(message)


def _stream(message):
    yield _event("message_start", message=message | {"content": [], "stop_reason": None})
    for index, block in enumerate(message["content"]):
        if "input" in block:
            opening, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        else:
            opening, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        yield _event("content_block_start", index=index, content_block=block | opening)
        yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)
    yield _event("message_delta", delta={"stop_reason": message["stop_reason"]}, usage=message["usage"])
    yield _event("message_stop")
