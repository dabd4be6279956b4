"""A stand-in for the Messages API on loopback. It gives the replies that it is handed, and keeps what it was shown."""

import json
import re
from collections import deque
from http.server import BaseHTTPRequestHandler, HTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 700, 30
NAME = "claude-sonnet-4-5"


def say(text):
    return {"type": "text", "text": text}


def use(tool, **arguments):
    return {"type": "tool_use", "name": tool, "input": arguments}


class ScriptedModel(HTTPServer):
    """A reply is a list of blocks. Requests on the side, such as for a title or a summary, do not use up the script."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = deque()
        self.shown = []
        """For each turn, the names of the lessons whose advice was in the request."""
        self.n_requests = 0

    def reply_to(self, request):
        self.n_requests += 1
        last_message = json.dumps(request["messages"][-1])
        if "detailed summary" in last_message:
            return [say("<summary>Some work was done.</summary>")]
        if request["model"] != NAME or len(json.dumps(request)) < 3000:
            return [say("A title")]
        self.shown.append(sorted(re.findall(r"advice about (\w+)\.", json.dumps(request))))
        return self.script.popleft() if self.script else [say("Finished.")]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] != "/v1/messages":
            return self.send_error(404)
        blocks, number = self.server.reply_to(request), self.server.n_requests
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
        is_stream = request.get("stream")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        self.wfile.write(("".join(_stream(message)) if is_stream else json.dumps(message)).encode())
        return None

    def log_message(self, *_):
        """Quiet."""


def _stream(message):
    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    yield event("message_start", message=message | {"content": [], "stop_reason": None})
    for index, block in enumerate(message["content"]):
        if "input" in block:
            opening, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        else:
            opening, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        yield event("content_block_start", index=index, content_block=block | opening)
        yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta={"stop_reason": message["stop_reason"]}, usage=message["usage"])
    yield event("message_stop")
