# What a user of this release typed, in order, in a copy of inputs/. `Step` in outputs.rs has the keys.

# Files that use every key.
- {run: check every-key.lanes.yml --json}
- {run: check every-key.yml --lanes every-key.lanes.yml --json}
- name: run every-key.yml
  run: run every-key.yml --lanes every-key.lanes.yml --workers 2 --token unused --json --junit passed.xml --report passed.json
  keep: {PASSED: /id}
- {read: passed.xml, format: xml}
- {read: passed.json}
- {run: logs $PASSED --json}
- {run: fetch $PASSED fetched --task staged --json}
- {read: fetched/perf.json}
- {read: fetched/report.json}
- {read: fetched/task.json}

# Failures.
- name: run failing.yml
  run: run failing.yml --lanes served.lanes.yml --json --junit failed.xml
  exit: 1
  keep: {FAILED: /id}
- {read: failed.xml, format: xml}
- {run: check missing.yml, exit: 2, format: text}

# One task by hand.
- {run: dsi bootstrap --list --json}
- {run: dsi all -D task --skip system_setup --json}
- {run: dsi get -D task test_control.run.0.id --source}
- {read: task/perf.json}
- {read: task/report.json}
- {read: task/infrastructure_provisioning.out.yml, format: yaml}
- {read: task/mongodb_setup.out.yml, format: yaml}
- {read: task/test_control.out.yml, format: yaml}

# Commands that need no state.
- {run: changes values.csv --column ops --json}
- {run: changes values.jsonl --json}
- {run: simulate scenario.yml --json}
- {run: example quickstart, format: text}
- {run: example mongodb-replica, format: text}
- {run: example lanes, format: text}

# Durations and trends.
- {name: history import, run: history import data/junit.xml --project bench --task unit --json}
- {name: history export, run: history export --project bench --task unit}
- name: trends import
  run: >-
    trends import --project bench --branch main --task insert --test insert --order 1 --json
    perf/r1.json perf/r2.json perf/r3.json perf/r4.json perf/r5.json perf/r6.json
    perf/r7.json perf/r8.json perf/r9.json perf/r10.json perf/r11.json perf/r12.json
- {run: trends --json}
- {run: trends --project bench --json, keep: {CHANGE: /changes/0/id}}
- {run: trends --project bench --csv, format: csv}
- {name: trends link, run: trends link $CHANGE --ticket https://issues.example.com/PERF-7 --json}
- {run: trends acknowledge $CHANGE --json}
- {run: trends dismiss $CHANGE --json}
- {run: trends reopen $CHANGE --json}

# The store.
- {run: doctor --json}
- {run: backup saved.jsonl --json}
- {run: restore saved.jsonl --state restored --json}

# Through a dispatcher.
- {serve: "dispatcher --listen 127.0.0.1:0 --lanes served.lanes.yml --workers 1"}
- {run: lanes apply served.lanes.yml --json}
- {run: lanes show --json}
- name: submit --wait
  run: submit bench.yml --kind patch --revision r12 --wait --json
  keep: {PATCH: /id}
- {run: compare $PATCH --all --json}
- {run: status $PATCH --json}
- {run: retry $FAILED --failed --wait --json, exit: 1}
- {run: submit bench.yml --lane held --json, keep: {HELD: /id}}
- run: status --all --json
  until: [/builds/0/waiting, /lanes/0/idle_s, /lanes/0/wait_median_s, /lanes/1/oldest_wait_s]
- {run: cancel $HELD, format: text}
- {run: status $HELD --wait --json, exit: 3}
# Until the build has ended, its place in the queue may or may not be printed.
- {run: cancel $HELD --json}
- {run: scenario --json}
- {run: deliveries --json}

# Routes that the OpenAPI document leaves out.
- {get: /metrics, format: prometheus}
- {get: /openapi.json, format: text}
- {get: /, format: text}
- {get: /builds, format: text}
- {get: /builds/$PATCH, format: text}
- {get: /trends, format: text}
- {get: /trends/any, format: text}

# A tokens file that uses every key.
- {serve: "dispatcher --listen 127.0.0.1:0 --tokens tokens.yml --state guarded"}
- {run: status --state guarded --token example-admin-token, format: text}
- {run: status --state guarded --token example-submit-token, format: text}
