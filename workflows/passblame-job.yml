# The passblame bot starts this once for each job. Keep it on the default branch.
# It runs a pull request's code: give it no secrets, no cache and no more permissions.
name: passblame job
# The bot finds its run by this title.
run-name: passblame job ${{ inputs.job }}

on:
  workflow_dispatch:
    inputs:
      job:
        description: The job's id
        required: true
      repository:
        description: The tested repository, as owner/name
        required: true
      commits:
        description: The commits to fetch
        required: true
      labels:
        description: The runner's labels, as a JSON list
        required: true
      minutes:
        description: The time limit
        required: true
      spec:
        description: The job's spec, gzipped and in base64
        required: true

permissions:
  contents: read
  actions: read # for what base's job has shown

env:
  # Which passblame to install. Keep it at the bot's own commit.
  PASSBLAME_GIT_URL: ""
  PASSBLAME_COMMIT: ""
  # Python 3.11 or newer. Tests see its packages, unless the config names another `python`.
  PASSBLAME_PYTHON: python3

defaults:
  run:
    shell: bash

jobs:
  job:
    name: job
    runs-on: ${{ fromJSON(inputs.labels) }}
    timeout-minutes: ${{ fromJSON(inputs.minutes) }}
    steps:
      - name: Install passblame
        run: |
          source="git+${PASSBLAME_GIT_URL:?run passblame init}@${PASSBLAME_COMMIT:?run passblame init}"
          "$PASSBLAME_PYTHON" -m venv --system-site-packages "$RUNNER_TEMP/passblame"
          "$RUNNER_TEMP/passblame/bin/python" -m pip install --quiet --no-cache-dir "passblame @ $source"

      # Only this step is given the token, and it keeps none.
      - name: Fetch the commits
        env:
          REPOSITORY: ${{ inputs.repository }}
          COMMITS: ${{ inputs.commits }}
          SPEC: ${{ inputs.spec }}
          TOKEN: ${{ github.token }}
        run: |
          export GIT_DIR="$RUNNER_TEMP/source.git" GIT_TERMINAL_PROMPT=0
          git init --quiet --bare
          git config remote.origin.url "$GITHUB_SERVER_URL/$REPOSITORY.git"
          basic="$(printf 'x-access-token:%s' "$TOKEN" | base64 | tr -d '\n')"
          export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="http.$GITHUB_SERVER_URL/.extraheader"
          export GIT_CONFIG_VALUE_0="Authorization: Basic $basic"
          for commit in $COMMITS; do
            git fetch --quiet --no-tags --depth=1 -- origin "$commit:refs/heads/side-$commit"
          done
          # Without it, the job checks everything itself.
          printf '%s' "$SPEC" | base64 --decode | gunzip | "$RUNNER_TEMP/passblame/bin/python" -P \
            -m passblame.engines.actions_evidence "$RUNNER_TEMP/evidence" || true

      - name: Run the job
        env:
          SPEC: ${{ inputs.spec }}
          # The runner empties its temporary folder, so no job leaves a cache for the next.
          PASSBLAME_CACHE_DIR: ${{ runner.temp }}/cache/passblame
          UV_CACHE_DIR: ${{ runner.temp }}/cache/uv
        run: |
          cd "$RUNNER_TEMP"
          printf '%s' "$SPEC" | base64 --decode | gunzip > spec.json
          passblame/bin/passblame job spec.json --source source.git --out out --work work --evidence evidence

      - name: Upload the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: passblame-${{ inputs.job }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/out
          if-no-files-found: error
          retention-days: 7
