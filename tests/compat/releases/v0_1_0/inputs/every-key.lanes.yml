lanes:
  - {name: main, weight: 2, admission: overlap, max_job: 30m, timeout: 6h, paused: false}
  - {name: personal, admission: serial, max_workers: 10, supersede: true}
routes:
  - project: "widget*"
    kind: patch
    branch: "feature/*"
    job: nightly
    task: compile
    parameters: {SUITE: "perf*"}
    lane: personal
    build: quickstart
    notify: {kind: jenkins-description}
  - {kind: mainline, lane: main, notify: ["http://127.0.0.1/route"]}
workers: {lock_ttl: 30s, idle_timeout: 5m, attempts: 3, reuse_hosts: true}
retention: {builds: forever, artifacts: 30d}
notify:
  hosts: [127.0.0.1, "127.0.0.2:8080"]
  credentials: credentials.yml
  dispatcher_url: http://127.0.0.1:7340
  regressions: http://127.0.0.1/regressions
scaling:
  provider: process
  group: workers
  min_workers: 0
  max_workers: 2
  drain_within: 45m
  boot_time: 90s
  max_hosts: 8
