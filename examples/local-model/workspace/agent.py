"""The agent: it asks the local model one question, with AGENTS.md as the system prompt."""

import json
import os
import sys
from http.client import HTTPConnection
from pathlib import Path

connection = HTTPConnection("127.0.0.1", int(os.environ["MODEL_PORT"]))
connection.request("POST", "/", json.dumps({"rules": Path("AGENTS.md").read_text(), "question": sys.stdin.read()}))
print(json.load(connection.getresponse()))
