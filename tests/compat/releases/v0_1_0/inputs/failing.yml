project: failing
tasks:
  - {name: plain, cmd: "echo wrong && false"}
  - name: staged
    skip: [system_setup]
    infrastructure_provisioning: local
    mongodb_setup: null
    test_control:
      run:
        - {id: exits, type: shell, cmd: "false"}
