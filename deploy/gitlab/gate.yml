# For .gitlab-ci.yml: fails a merge request that makes the benchmarks slower.
# It needs perflane on the runner's PATH and a submit token in the masked variable PERFLANE_TOKEN.
performance:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
    PERFLANE_URL: https://perflane.example.com
  script:
    - |
      # Only a merged results pipeline has the first of these, and it tests a merge with that commit.
      base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
      rm -rf base && mkdir base && git archive "$base" | tar -x -C base
      make dist/widgetdb.tgz
      make -C base dist/widgetdb.tgz
      perflane submit perf/build.yml --branch="$CI_MERGE_REQUEST_SOURCE_BRANCH_NAME" \
        --author="$GITLAB_USER_LOGIN" --revision="$CI_COMMIT_SHA" --binary=dist/widgetdb.tgz \
        --against="$base" --against-binary=base/dist/widgetdb.tgz \
        --gate --markdown=perflane.md --junit=perflane.xml
  artifacts:
    when: always
    expose_as: Performance
    paths: [perflane.md]
    reports:
      junit: perflane.xml
