# Measures what a pull request's edit of the agent's rules costs, comments with the report, and fails on harm.
# Copy it to .github/workflows/, fill in PACKAGE, and add the secret ANTHROPIC_API_KEY.
name: Lesson trial

# Never pull_request_target: the trial runs the pull request's code, which would then get your key, even from a fork.
on: pull_request

permissions: {}

concurrency:
  group: lesson-trial-${{ github.event.pull_request.number }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  PACKAGE: git+https://github.com/<owner>/lesson-pipeline@<commit>
  RUNS: 200
  BUDGET_USD: 50

jobs:
  trial:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      has_report: ${{ steps.summary.outputs.has_report }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0  # A shallow clone lacks the base, and the commits from which tasks start.
          persist-credentials: false

      - name: Install the sandbox, and allow its user namespaces
        run: |
          sudo apt-get update
          sudo apt-get install --yes bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Install lesson-pipeline and the agent  # Add the tools that your tasks need.
        run: |
          pipx install "$PACKAGE"
          npm install --global @anthropic-ai/claude-code@2.1.358

      # The checkout is the pull request merged into its base, so its first parent differs by just this pull request.
      # If no lesson differs, the trial runs nothing, writes no report and passes.
      - name: Compare the rules with the base's
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          base=$(git rev-parse --short=12 HEAD^1)
          lesson-pipeline trial . --against "$base" --runs "$RUNS" --budget "$BUDGET_USD" --jobs 4 \
            --fail-on harm --out "$RUNNER_TEMP/trial"

      - name: Show the report on this run's page
        id: summary
        if: ${{ !cancelled() }}
        run: |
          if [ -f "$RUNNER_TEMP/trial/report.md" ]; then
            cat "$RUNNER_TEMP/trial/report.md" >> "$GITHUB_STEP_SUMMARY"
            echo has_report=true >> "$GITHUB_OUTPUT"
          fi

      # Not the transcripts: an agent can print its key, and GitHub does not mask secrets in files.
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.summary.outputs.has_report }}
        with:
          name: lesson-trial
          path: |
            ${{ runner.temp }}/trial/report.md
            ${{ runner.temp }}/trial/report.html
          overwrite: true

  # A job of its own, so that a token which can write is never on the machine that runs the agent.
  # A fork's token cannot write at all.
  comment:
    needs: trial
    if: >-
      ${{ !cancelled() && needs.trial.outputs.has_report
      && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-24.04
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: lesson-trial

      - name: Post the report
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          printf '\nMeasured at %s.\n' "$COMMIT" >> report.md
          gh pr comment "$NUMBER" --body-file report.md
