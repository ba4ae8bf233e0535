# A nightly campaign on a GPU runner. It fails on a new finding, and on a dtype that is no longer judged.
name: nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
    inputs:
      time:
        description: How long to run
        default: 5h

permissions:
  contents: read

concurrency: nightly

jobs:
  campaign:
    # Set this repository variable once there is a runner: a job with none waits for a day, and then fails.
    if: vars.DIFFTEST_NIGHTLY == 'true' || github.event_name == 'workflow_dispatch'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: |
          python -m venv --clear "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install .
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Fetch the last clean night's report
        uses: actions/cache/restore@v4
        with:
          path: baseline.json
          key: difftest-baseline-${{ github.run_id }}
          restore-keys: difftest-baseline-
      - name: Run the campaign
        env:
          TIME: ${{ inputs.time || '5h' }}
        run: |
          options=(--device cuda --backend compiled --backend compiled-dynamic --jobs 4 --time "$TIME")
          if [[ -f baseline.json ]]; then options+=(--baseline baseline.json); fi
          if [[ -d difftest-known ]]; then options+=(--known difftest-known); fi
          # With exec, the signal of a cancelled job reaches difftest, which then writes its reports.
          exec difftest run "${options[@]}" --out campaign
      - name: Make this report the baseline
        run: cp campaign/report.json baseline.json
      - uses: actions/cache/save@v4
        with:
          path: baseline.json
          key: difftest-baseline-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Show the summary
        if: always() && hashFiles('campaign/summary.md') != ''
        run: cat campaign/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: campaign-${{ github.run_attempt }}
          path: campaign
          retention-days: 30
