//! A fleet whose servers demand TLS and passwords.

use std::process::Command;

use super::ONE_LANE;
use crate::rig::Rig;
use crate::servers::{Server, lasting_port};
use crate::support::{assert_has, expect, installed};

const PASSWORD: &str = "p@ss/w:rd";
const IN_URL: &str = "p%40ss%2Fw%3Ard";

const CERTIFY: &str = "
new='openssl req -x509 -newkey rsa:2048 -nodes -days 2'
for ca in ca other; do $new -subj /CN=$ca -keyout $ca.key -out $ca.pem; done
$new -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";

#[test]
fn a_build_runs_over_tls_and_a_wrong_password_or_certificate_is_refused() {
    let (Some(_), rig) = (installed("openssl"), Rig::new()) else {
        return;
    };
    let certify = Command::new("sh")
        .args(["-ec", CERTIFY])
        .current_dir(rig.path(""))
        .output();
    expect(0, &certify.unwrap());
    let [ca, other, certificate, key] = ["ca.pem", "other.pem", "server.pem", "server.key"]
        .map(|name| rig.path(name).display().to_string());
    let [redis_port, amqp_port] = [(); 2].map(|()| lasting_port().to_string());
    let redis = Server::redis(&[
        "--tls-port",
        &redis_port,
        "--tls-auth-clients",
        "no",
        "--requirepass",
        PASSWORD,
        "--tls-cert-file",
        &certificate,
        "--tls-key-file",
        &key,
    ]);
    let rabbitmq = Server::rabbitmq(&[
        &format!("listeners.ssl.1 = 127.0.0.1:{amqp_port}"),
        &format!("ssl_options.certfile = {certificate}"),
        &format!("ssl_options.keyfile = {key}"),
        "ssl_options.verify = verify_none",
        "default_user = fleet",
        &format!("default_pass = {PASSWORD}"),
    ]);
    let Some(_servers) = redis.zip(rabbitmq) else {
        return;
    };
    let amqp = format!("amqps://fleet:{IN_URL}@127.0.0.1:{amqp_port}/%2f");
    let redis = format!("rediss://:{IN_URL}@127.0.0.1:{redis_port}");
    let rig = rig
        .using(&amqp, &redis)
        .with("SSL_CERT_FILE", &ca)
        .with("SSL_CERT_DIR", "");

    let dispatcher = rig.dispatcher(ONE_LANE, &[]);
    let worker = rig.worker(&[]);
    rig.open("a");
    let mut printed = rig.expect(0, &["submit", &rig.gated_build("t", &["a"]), "--wait"]);
    printed += &rig.expect(0, &["doctor"]);

    for (flag, url, server) in [
        ("--amqp-url", &amqp, "RabbitMQ"),
        ("--redis-url", &redis, "Redis"),
    ] {
        let refused = rig.expect(3, &["worker", flag, &url.replace(IN_URL, "hunter2")]);
        assert_has(&refused, &format!("cannot use {server}"));
        printed += &refused;
    }
    let distrusted = rig
        .command(&["doctor"])
        .env("SSL_CERT_FILE", other)
        .output();
    let distrusted = expect(3, &distrusted.unwrap());
    assert_eq!(
        distrusted.matches("invalid peer certificate").count(),
        2,
        "{distrusted}"
    );
    printed = [printed, distrusted, dispatcher.log(), worker.log()].concat();
    for secret in [PASSWORD, IN_URL, "hunter2"] {
        assert!(!printed.contains(secret), "{printed}");
    }
}
