telemetry:
  enabled: false

# The steps print nothing, and capturing their output would cost two processes a run.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
