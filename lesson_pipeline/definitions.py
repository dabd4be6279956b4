"""Dagster definitions for the source that the environment names. For any other, see `api.build_definitions`.

LESSON_PIPELINE_SOURCE, LESSON_PIPELINE_OUT and LESSON_PIPELINE_CONFIG name the source, the output folder and the
settings file. They default to the sample in `data/`.
"""

from lesson_pipeline.weekly.orchestration.job import definitions_for, project_from_environment
from lesson_pipeline.weekly.orchestration.names import Names

__all__ = ["defs"]

defs = definitions_for(project_from_environment(), Names())
