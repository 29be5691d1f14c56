project: widgetdb
revision: 3f9c1a7
branch: main
order: 7
author: ci
kind: mainline
tag: v1.0
lane: main
# Only `check` and `run` read this file, and neither calls anybody back.
notify:
  - http://127.0.0.1/plain
  - {kind: json, url: "http://127.0.0.1/json"}
  - {kind: jenkins-webhook, url: "http://127.0.0.1/webhook", token: example-token}
  - {kind: jenkins-description, url: "http://127.0.0.1/job/7/"}
runtime: {level: 100}
files: [data/]
tasks:
  - name: staged
    timeout: 5m
    split: true
    skip: [system_setup]
    bootstrap: {flavour: plain}
    platform: linux
    storageEngine: wiredTiger
    production: false
    infrastructure_provisioning: local
    system_setup: null
    workload_setup: null
    mongodb_setup: null
    analysis: common
    overrides: {test_control: {threads: 4}}
    test_control:
      threads: 1
      run:
        - id: rate
          type: shell
          cmd: 'echo ">>> ops_${bootstrap.flavour} : ${runtime.level} ${test_control.threads}"'
  - name: listed
    env: {LEVEL: "5"}
    setup: touch ready
    cmd: |
      set -eu
      test -e ready
      : "$PERFLANE_BUILD $PERFLANE_PROJECT $PERFLANE_REVISION $PERFLANE_BRANCH $PERFLANE_TASK"
      : "$PERFLANE_VARIANT $PERFLANE_WORKER $PERFLANE_TEST $SIZE"
      echo ">>> ops : $LEVEL 1"
    tests: [one, two]
  - name: from-file
    cmd: grep -qx "$PERFLANE_TEST" data/tests.txt
    tests_from: data/tests.txt
  - name: batched
    cmd: test -s "$PERFLANE_TESTS_FILE" && cp data/junit.xml report.xml
    tests_cmd: cat data/tests.txt
    batch: 60s
    junit: report.xml
variants:
  - name: small
    tasks: ["list*"]
    env: {SIZE: small}
    bootstrap: {flavour: small}
    platform: linux
    storageEngine: wiredTiger
    production: false
    infrastructure_provisioning: local
    system_setup: null
    workload_setup: null
    mongodb_setup: null
    test_control: null
    analysis: null
    overrides: {}
