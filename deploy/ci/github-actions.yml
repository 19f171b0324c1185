# Copy to .github/workflows/parity.yml, and set the variable ZOOPARITY_SERVER (HOST:PORT) and the
# secret ZOOPARITY_TOKEN. A pull request fails only on findings that main does not have.
name: parity

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  parity:
    # It has the zooparity package, and reaches the server. It needs no GPU.
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4

      - name: Fetch main's report
        if: github.event_name == 'pull_request'
        uses: actions/cache/restore@v4
        with:
          path: baseline.json
          key: parity-${{ github.event.pull_request.base.sha }}
          restore-keys: parity-

      - name: Run the suite
        env:
          ZOOPARITY_SERVER: ${{ vars.ZOOPARITY_SERVER }}
          ZOOPARITY_TOKEN: ${{ secrets.ZOOPARITY_TOKEN }}
        run: |
          mkdir -p parity
          if [ -f baseline.json ]; then set -- --baseline baseline.json --fail-on new; fi
          zooparity suite suite.yaml --server "$ZOOPARITY_SERVER" --tls --wait 600 "$@" \
            --json parity/report.json --junit parity/junit.xml --markdown parity/summary.md \
            --reports parity/runs --no-reproducers

      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('parity/report.json') != '' }}
        run: |
          cat parity/summary.md >>"$GITHUB_STEP_SUMMARY"
          cp parity/report.json baseline.json

      # After a failure too, since that is when pull requests need it.
      - name: Keep main's report
        if: ${{ !cancelled() && github.event_name == 'push' && hashFiles('baseline.json') != '' }}
        uses: actions/cache/save@v4
        with:
          path: baseline.json
          key: parity-${{ github.sha }}-${{ github.run_attempt }}

      # Not the runs' JSON, which has each sample's class, nor reproducers, which hold weights and
      # images. The server keeps both: `zooparity runs show ID --json FILE --reproducers DIR`.
      - name: Keep the reports
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: parity
          path: |
            parity/report.json
            parity/junit.xml
            parity/summary.md
            parity/runs/*.html
