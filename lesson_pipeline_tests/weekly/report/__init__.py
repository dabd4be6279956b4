import pytest

pytest.register_assert_rewrite("lesson_pipeline_tests.weekly.report.decisions")
