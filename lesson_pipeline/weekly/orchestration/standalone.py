"""Our definitions as a whole code location, for `ui` and a checkout's `workspace.yaml`.

Runs launched from the asset graph take the location's executor, which definitions meant for merging must not set.
"""

import dagster as dg

from lesson_pipeline import definitions

defs = dg.Definitions.merge(definitions.defs, dg.Definitions(executor=dg.in_process_executor))
