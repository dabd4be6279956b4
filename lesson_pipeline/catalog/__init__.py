"""Internal. What a workspace's lessons are: their files, ids, versions and policy.

The pipeline and the hook must agree on these, so both read them here. Imports: the standard library and PyYAML.
"""
