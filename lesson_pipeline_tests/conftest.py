import gc
import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("POLARS_MAX_THREADS", "1")  # On a few rows, threads only wait for each other.
os.environ["POLARS_WARN_UNSTABLE"] = "1"  # pyproject.toml turns these warnings into errors.

import pytest
from hypothesis import settings

from lesson_pipeline.weekly.ingest import changed_files
from lesson_pipeline_tests.agent import Agent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(200_000, 20, 20)  # Imports leave many objects that are not worth searching often.


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path)


@pytest.fixture(autouse=True)
def _files_are_at_rest(monkeypatch):
    """Tests write a file and read it at once, which would otherwise wait for its writer to finish."""
    monkeypatch.setattr(changed_files, "_SETTLE_SECONDS", 0)
