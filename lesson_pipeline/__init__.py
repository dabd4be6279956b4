"""Weekly causal estimates of which lessons help an AI agent.

The public Python API is `lesson_pipeline.api`, `lesson_pipeline.harness` and `lesson_pipeline.definitions.defs`.
Every other module is internal and may change in any release.
"""

__version__ = "0.4.0"
