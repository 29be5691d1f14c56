workers: 2
setup_s: 10
seed: 1
lock_ttl_s: 30
idle_timeout_s: 300
price_per_hour: 0.5
lanes: [{name: a, weight: 1}]
history: {login: 11}
only: {w1: [a]}
faults: [{at_s: 15, worker: w1, kind: die}, {at_s: 20, worker: w2, kind: drain}]
scaling: {min_workers: 0, max_workers: 4, drain_within: 10m, boot_time: 30s, max_hosts: 4}
builds:
  - {id: b1, lane: a, at_s: 0, setup_s: 5, branch: main, tests: {login: 12.5, checkout: 40}}
