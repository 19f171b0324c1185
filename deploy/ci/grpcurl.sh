#!/usr/bin/env bash
# A CI job for a runner that has grpcurl and jq, and no zooparity. It sends a suite with the files
# that it names, writes junit.xml and summary.md, and fails if the gate does.
#
#   export ZOOPARITY_SERVER=HOST:PORT ZOOPARITY_TOKEN=...
#   grpcurl.sh suite.yaml nets/classifier.onnx
#
# GRPCURL_FLAGS    such as `-cacert ca.crt`, or `-plaintext` for a server without TLS
# REQUEST          more fields of RunSuiteRequest, in JSON:
#                    on main:            {"labels": {"branch": "main", "commit": "5f0c1e2"}}
#                    in a pull request:  {"baseline_branch": "main", "fail_on_new": true}
set -euo pipefail
: "${1:?give the suite, and then its files}" "${ZOOPARITY_SERVER:?}" "${ZOOPARITY_TOKEN:?}"
read -ra flags <<<"${GRPCURL_FLAGS:-}"
rm -f junit.xml summary.md

request=$(
  for file in "$@"; do
    base64 -w0 -- "$file" | jq -Rs --arg path "$file" '{($path): .}' || exit
  done | jq -s --arg path "$1" --argjson more "${REQUEST:-null}" '{path: $path, files: add} + $more'
)

# grpcurl expands the token itself, which keeps it off the command line.
status=0
# shellcheck disable=SC2016
result=$(
  grpcurl "${flags[@]}" -max-msg-sz 1000000000 -d @ \
    -expand-headers -H 'authorization: Bearer ${ZOOPARITY_TOKEN}' \
    "$ZOOPARITY_SERVER" zooparity.v1.Parity/RunSuite <<<"$request" | jq '.result // empty'
) || status=$?

if [[ -n $result ]]; then
  jq -j .junit <<<"$result" >junit.xml
  jq -j .markdown <<<"$result" >summary.md
  jq -j .text <<<"$result"
fi
exit "$status"
