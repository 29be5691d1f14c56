project: bench
branch: main
tasks:
  - {name: insert, cmd: 'echo ">>> ops_per_sec : 800 8"'}
