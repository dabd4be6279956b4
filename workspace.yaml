load_from:
  - python_module: lesson_pipeline.orchestration.standalone
