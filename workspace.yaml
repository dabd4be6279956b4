load_from:
  - python_module: lesson_pipeline.weekly.orchestration.standalone
