"""Internal. Lesson files, their ids and the policy manifest.

The pipeline and the hook must agree on these, so both read them here. Imports: the standard library and PyYAML.
"""
