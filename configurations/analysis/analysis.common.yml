# Every check that suits any task. The rules behind them are in defaults.yml.
checks: [exit, core, log, ftdc, db_correctness]

rules:
  # Resource limits are advice: a test may well mean to push past them.
  quarantined_rules: [resource_sanity_checks, ycsb-throughput-analysis]
