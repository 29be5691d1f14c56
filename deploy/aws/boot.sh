#!/usr/bin/env bash
# usage: boot.sh dispatcher|worker
#
# Makes a new instance of fleet.yml part of its fleet. The instance's user data runs it as root.
set -euo pipefail
role=${1:?give dispatcher or worker}
: "${AWS_REGION:?}" "${STACK:?}" "${BUCKET:?}" "${RELEASE:?}"
etc=/etc/perflane

secret() {
    aws secretsmanager get-secret-value --secret-id "$STACK/$1" --query SecretString --output text
}

configure_worker() {
    echo "WORKER_FLAGS=--on-ec2" >>$etc/environment
}

configure_dispatcher() {
    local token
    token=$(secret token)
    echo "tokens: [{name: admin, role: admin, token: '$token'}]" >$etc/tokens.yml
    cat >>$etc/environment <<END
PERFLANE_TOKENS_FILE=$etc/tokens.yml
PERFLANE_CONFIGURATIONS=$etc/configurations
DISPATCHER_FLAGS=--listen 0.0.0.0:7340
END
    cat >$etc/lanes.yml <<END
lanes: [{name: main}]
scaling: {provider: asg, group: $STACK-workers, max_workers: ${MAX_WORKERS:?}}
END
    mkdir -p $etc/configurations
    cat >$etc/configurations/defaults.yml <<END
infrastructure_provisioning:
  tfvars: {region: $AWS_REGION}
  ec2: {subnet: ${SUBNET:?}, security_groups: [${CLUSTER_GROUP:?}], connect_to: private}
END
}

aws s3 cp --only-show-errors "$RELEASE/perflane" /usr/local/bin/perflane
aws s3 cp --only-show-errors "$RELEASE/perflane-$role.service" /etc/systemd/system/
chmod 755 /usr/local/bin/perflane
id perflane >/dev/null 2>&1 || useradd --system --home-dir /var/lib/perflane perflane

install -d -m 750 -g perflane $etc
secret servers >$etc/environment
cat >>$etc/environment <<END
AWS_REGION=$AWS_REGION
PERFLANE_NAMESPACE=$STACK
PERFLANE_ARTIFACTS=s3://$BUCKET
END
"configure_$role"

systemctl daemon-reload
systemctl enable --now --no-block "perflane-$role"
