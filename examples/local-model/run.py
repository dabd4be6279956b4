"""Run the direct comparison and then the trial: `python run.py LESSON_PIPELINE FOLDER`, as `make example` does."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from direct import print_direct_comparison
from model import Model, server_for

WORKSPACE = Path(__file__).with_name("workspace")


def main(program: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model = Model(folder / "answers.jsonl")
    print_direct_comparison(model, WORKSPACE)
    with server_for(model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = os.environ | {"MODEL_PORT": str(server.server_port)}
        trial = [program, "trial", WORKSPACE, "--seed", "1", "--jobs", "2"]
        subprocess.run([*trial, "--runs", "600", "--out", folder / "screening"], env=environment, check=True)
        against = ["--against", "none", "--runs", "200", "--out", folder / "against-none"]
        subprocess.run([*trial, *against], env=environment, check=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
