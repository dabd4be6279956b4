# For `dagster-webserver` and `dagster-daemon run` in a checkout. `lesson-pipeline ui` does not need it.
load_from:
  - python_module:
      module_name: lesson_pipeline.weekly.orchestration.standalone
      # Dagster keeps the schedule's on or off state under this name, so it must never change.
      location_name: lesson_pipeline.orchestration.standalone
