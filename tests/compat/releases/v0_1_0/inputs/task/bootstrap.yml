infrastructure_provisioning: local
mongodb_setup: null
test_control:
  run:
    - {id: rate, type: shell, cmd: 'echo ">>> ops : 100 4"'}
