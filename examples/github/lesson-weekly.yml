# Makes the weekly report from the logs on the branch lesson-logs, and keeps the store from one week to the next.
# Copy it to .github/workflows/ of a private repository, fill in PACKAGE, and start the first run by hand.
name: Weekly lesson report

on:
  schedule:
    - cron: 17 6 * * 1  # Weeks end at midnight UTC between Sunday and Monday.
  workflow_dispatch:
    inputs:
      is_first_run:
        description: Start a new store if there is none
        type: boolean

permissions:
  contents: read
  actions: read

concurrency: lesson-weekly

defaults:
  run:
    shell: bash

env:
  PACKAGE: git+https://github.com/<owner>/lesson-pipeline@<commit>

jobs:
  report:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          path: project
          fetch-depth: 0  # The history says which text a lesson had in each session.
          persist-credentials: false

      # If your logs are kept elsewhere, replace these two steps by one that puts them in project/state.
      - uses: actions/checkout@v6
        with:
          ref: lesson-logs
          path: logs
          persist-credentials: false

      - name: Put the logs beside the lessons
        run: cp -R logs/state project/

      - name: Install lesson-pipeline
        run: pipx install "$PACKAGE"

      # The store is an artifact, since GitHub drops a cache that has gone unused for seven days.
      # Any pull request can upload an artifact of the same name, so only those of this very branch count.
      - name: Restore the latest store
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          IS_FIRST_RUN: ${{ inputs.is_first_run }}
        run: |
          latest=$(gh api "repos/$GH_REPO/actions/artifacts?name=lesson-output&per_page=100" | jq '
            .artifacts
            | map(select(.workflow_run | .head_repository_id == .repository_id and .head_branch == env.GITHUB_REF_NAME))
            | max_by(.created_at) | select(.expired == false) | .workflow_run.id')
          if [ -n "$latest" ]; then
            gh run download "$latest" --name lesson-output --dir lesson-output
          elif [ "$IS_FIRST_RUN" != true ]; then
            echo "::error::No stored history was found. To start a new one, run this workflow by hand and tick its box."
            exit 1
          fi

      - name: Make the report
        run: |
          lesson-pipeline run project --out lesson-output
          cat lesson-output/report.md >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v7
        with:
          name: lesson-output
          path: |
            lesson-output
            !lesson-output/internal/dagster
          retention-days: 90
          overwrite: true

      # Last, so that the store is kept either way.
      - name: Fail if the experiment is unhealthy
        run: jq --exit-status .is_healthy lesson-output/results.json
