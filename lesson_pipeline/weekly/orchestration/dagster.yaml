telemetry:
  enabled: false

# The steps print nothing, and capturing would redirect the output of the whole process, a notebook's too.
compute_logs:
  module: dagster.core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

nux:
  enabled: false
