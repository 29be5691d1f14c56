# A replica set of three members that demands TLS and a login. The certificates are made for each run.
journal_dir: null
mongod_config_file:
  storage:
    engine: ${bootstrap.storageEngine}
  net:
    tls:
      mode: requireTLS
      certificateKeyFile: tls/member.pem
      CAFile: tls/root.crt
      allowConnectionsWithoutCertificates: true
authentication:
  enforce: true

topology:
  - id: rs0
    cluster_type: replset
    mongod:
      - public_ip: ${infrastructure_provisioning.out.mongod.0.public_ip}
        private_ip: ${infrastructure_provisioning.out.mongod.0.private_ip}
        id: first
      - public_ip: ${infrastructure_provisioning.out.mongod.1.public_ip}
        private_ip: ${infrastructure_provisioning.out.mongod.1.private_ip}
        id: second
      - public_ip: ${infrastructure_provisioning.out.mongod.2.public_ip}
        private_ip: ${infrastructure_provisioning.out.mongod.2.private_ip}
        id: third

meta:
  mongodb_setup: replica-tls
  is_replset: true
  secondaries: 2
  hostname: ${mongodb_setup.topology.0.mongod.0.private_ip}
  secondary: ${mongodb_setup.topology.0.mongod.1.private_ip}
  port: 27017
  hosts: ${mongodb_setup.meta.hostname}:27017,${mongodb_setup.meta.secondary}:27017
  mongodb_url: ${mongodb_setup.meta.mongodb_url_base}?replicaSet=rs0&tls=true&tlsCAFile=tls/root.crt

validate:
  primaries: ["${mongodb_setup.meta.hostname}:27017"]
