# passblame with no server: the report goes to the run's summary, and new findings fail the job.
name: passblame

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # `edited` tells of a new target branch
  merge_group:

permissions:
  contents: read

concurrency:
  group: passblame-${{ github.ref }}
  cancel-in-progress: true

env:
  PASSBLAME_GIT_URL: ""
  PASSBLAME_COMMIT: ""
  # Python 3.11 or newer. Tests see its packages, unless the config names another `python`.
  PASSBLAME_PYTHON: python3

defaults:
  run:
    shell: bash

jobs:
  triage:
    name: triage
    # No GPU is needed. In a public repository, a self-hosted runner here would run forks' code.
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - name: Install passblame
        run: |
          source="git+${PASSBLAME_GIT_URL:?run passblame init}@${PASSBLAME_COMMIT:?run passblame init}"
          "$PASSBLAME_PYTHON" -m venv --system-site-packages "$RUNNER_TEMP/passblame"
          "$RUNNER_TEMP/passblame/bin/python" -m pip install --quiet --no-cache-dir "passblame @ $source"

      - name: Check out the pull request or merge group
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.pull_request.head.sha || github.sha }}
          fetch-depth: 0
          persist-credentials: false

      # Not with the entry ahead in a merge queue: GitHub may merge both on this one's check.
      - name: Compare it with its merge base
        env:
          TARGET: ${{ github.base_ref || github.event.merge_group.base_ref }}
          PASSBLAME_CACHE_DIR: ${{ runner.temp }}/cache/passblame
        run: |
          base="$(git merge-base "refs/remotes/origin/${TARGET#refs/heads/}" HEAD)"
          "$RUNNER_TEMP/passblame/bin/passblame" triage --base "$base" --head HEAD \
            --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
