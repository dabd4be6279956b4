"""What `dagster dev` loads.

LESSON_PIPELINE_SOURCE, LESSON_PIPELINE_OUT and LESSON_PIPELINE_CONFIG name the source, the output folder and the
settings file. They default to the sample in `data/`.
"""

from lesson_pipeline.orchestration.job import definitions_for, request_from_environment

__all__ = ["defs"]

defs = definitions_for(request_from_environment())
