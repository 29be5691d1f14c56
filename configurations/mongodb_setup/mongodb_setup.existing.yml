# A database that is running already, at `runtime.mongodb_url`. It is never stopped or wiped.
topology: []
authentication:
  enabled: false
meta:
  mongodb_setup: existing
  mongodb_url: ${runtime.mongodb_url}
  mongodb_shell_url: ${runtime.mongodb_url}
