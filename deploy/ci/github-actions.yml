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

      - name: Run the suite
        env:
          ZOOPARITY_SERVER: ${{ vars.ZOOPARITY_SERVER }}
          ZOOPARITY_TOKEN: ${{ secrets.ZOOPARITY_TOKEN }}
        run: |
          mkdir -p parity
          if [ "$GITHUB_EVENT_NAME" = pull_request ]; then set -- --fail-on new; fi
          zooparity suite suite.yaml --server "$ZOOPARITY_SERVER" --tls --wait 600 \
            --baseline-branch main "$@" \
            --json parity/report.json --junit parity/junit.xml --markdown parity/summary.md \
            --reports parity/runs --no-reproducers

      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('parity/report.json') != '' }}
        run: cat parity/summary.md >>"$GITHUB_STEP_SUMMARY"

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
