"""Internal. Assets, checks, the job and the schedule: the only package that imports Dagster."""

import warnings

# A user can do nothing about this notice, and a range in one run needs the policy on every asset.
warnings.filterwarnings("ignore", message=".*`backfill_policy`.* is currently in beta")
