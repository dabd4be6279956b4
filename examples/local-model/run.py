"""Slim the rules, and check the result directly: `python run.py LESSON_PIPELINE FOLDER`, as `make example` does."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from direct import ask_everything, beside_the_truth
from model import Model, server_for

WORKSPACE = Path(__file__).with_name("workspace")
RUNS = 800


def main(program: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model, out = Model(folder / "answers.jsonl"), folder / "slim"
    print("Asking the model every task under every set of rules.", flush=True)
    passes = ask_everything(model, WORKSPACE)
    with server_for(model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # One job, since the choice of later runs depends on which ones have finished.
        trial = [program, "trial", WORKSPACE, "--slim", "--runs", str(RUNS), "--seed", "1", "--out", out]
        subprocess.run(trial, env=os.environ | {"MODEL_PORT": str(server.server_port)}, check=True)
        server.shutdown()
    print("\nThe direct comparison\n")
    print(*beside_the_truth(passes, json.loads((out / "results.json").read_text())), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
