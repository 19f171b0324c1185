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
  variables:
    # Not an artifact: those of a branch come from its last pipeline that passed, with no findings.
    BASELINE: $CI_API_V4_URL/projects/$CI_PROJECT_ID/packages/generic/parity/1.0.0/report.json
  before_script:
    - |
      if [ -n "$CI_MERGE_REQUEST_IID" ]; then
        curl --fail --silent --show-error --location --header "JOB-TOKEN: $CI_JOB_TOKEN" \
          --output baseline.json "$BASELINE" || echo "There is no baseline, so any finding fails."
      fi
  script:
    - |
      mkdir -p parity
      if [ -f baseline.json ]; then set -- --baseline baseline.json --fail-on new; fi
      zooparity suite suite.yaml --server "$ZOOPARITY_SERVER" --tls --wait 600 "$@" \
        --json parity/report.json --junit parity/junit.xml --markdown parity/summary.md \
        --reports parity/runs --no-reproducers
  after_script:
    - |
      if [ "$CI_COMMIT_BRANCH" = "$CI_DEFAULT_BRANCH" ] && [ -f parity/report.json ]; then
        curl --fail --silent --show-error --header "JOB-TOKEN: $CI_JOB_TOKEN" \
          --upload-file parity/report.json "$BASELINE"
      fi
  artifacts:
    when: always
    # Not the runs' JSON, which has each sample's class, nor reproducers, which hold weights and
    # images. The server keeps both: `zooparity runs show ID --json FILE --reproducers DIR`.
    paths: [parity/report.json, parity/junit.xml, parity/summary.md, parity/runs/*.html]
    reports:
      junit: parity/junit.xml
