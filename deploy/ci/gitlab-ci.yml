# Include this in .gitlab-ci.yml, and set the variables ZOOPARITY_SERVER (HOST:PORT) and, masked,
# ZOOPARITY_TOKEN. A merge request fails only on findings that the default branch does not have.
parity:
  # Your own build of deploy/docker/Dockerfile. The runner needs no GPU.
  image:
    name: registry.example.com/zooparity
    entrypoint: [""]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - |
      mkdir -p parity
      if [ -n "$CI_MERGE_REQUEST_IID" ]; then set -- --fail-on new; fi
      zooparity suite suite.yaml --server "$ZOOPARITY_SERVER" --tls --wait 600 \
        --baseline-branch "$CI_DEFAULT_BRANCH" "$@" \
        --json parity/report.json --junit parity/junit.xml --markdown parity/summary.md \
        --reports parity/runs --no-reproducers
  artifacts:
    when: always
    # Not the runs' JSON, which has each sample's class, nor reproducers, which hold weights and
    # images. The server keeps both: `zooparity runs show ID --json FILE --reproducers DIR`.
    paths: [parity/report.json, parity/junit.xml, parity/summary.md, parity/runs/*.html]
    reports:
      junit: parity/junit.xml
