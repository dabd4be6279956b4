load_from:
  - python_module:
      module_name: lesson_pipeline.weekly.orchestration.standalone
      # Dagster keeps the schedule's on or off state under this name.
      location_name: lesson_pipeline.definitions
