"""Our definitions as a whole code location, for `ui` and a checkout's `workspace.yaml`.

Runs launched from the asset graph take the location's executor, which definitions meant for merging must not set.
"""

import dagster as dg

from lesson_pipeline.weekly.orchestration.job import definitions_for, project_from_environment
from lesson_pipeline.weekly.orchestration.names import Names

defs = dg.Definitions.merge(
    definitions_for(project_from_environment(), Names()), dg.Definitions(executor=dg.in_process_executor)
)
