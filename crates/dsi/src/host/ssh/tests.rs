//! What only a host over SSH must do. The rest is in the contract of all hosts.

#[path = "../../../../../tests/e2e/sshd.rs"]
mod sshd;

use std::fs;

use nix::sys::signal::Signal;
use russh::keys::PublicKey;

pub(in crate::host) use self::sshd::Sshd;
use self::sshd::generate_key;
use super::*;
use crate::base::error::Blame;
use crate::host::contract::{daemon, is_alive, run, until};

pub(in crate::host) fn login(sshd: &Sshd) -> Login {
    Login {
        address: sshd.addresses[0].clone(),
        port: sshd.port,
        user: sshd.user.clone(),
        key_files: vec![sshd.file("key")],
        agent: None,
        forward_agent: false,
        trust: known_hosts(sshd.file("known_hosts"), false),
        time_limit: Duration::from_secs(60),
    }
}

pub(in crate::host) async fn connect(login: Login) -> Result<SshHost> {
    SshHost::connect("server.0", login, FamilyId::random(), false).await
}

fn known_hosts(file: PathBuf, accept_new: bool) -> Trust {
    Trust::KnownHosts { file, accept_new }
}

async fn refusal(login: Login) -> String {
    let error = connect(login).await.unwrap_err();
    assert_eq!(error.blame(), Blame::Infrastructure);
    error.to_string()
}

#[tokio::test]
async fn commands_and_files_share_one_connection() {
    let Some(sshd) = Sshd::start(2) else { return };
    let address = sshd.addresses[1].clone();
    let host = connect(Login {
        address,
        ..login(&sshd)
    })
    .await
    .unwrap();
    assert_eq!(Path::new(host.home()), sshd.home(1));
    for _ in 0..25 {
        host.write("file", b"text", 0o644).await.unwrap();
        assert_eq!(
            run(&host, Command::new("cat file; sleep 600 &")).await.1,
            "text"
        );
    }
    assert_eq!(sshd.log().matches("Accepted publickey").count(), 1);
}

#[tokio::test]
async fn only_a_known_host_key_is_accepted_and_a_new_one_only_when_asked() {
    let Some(sshd) = Sshd::start(1) else { return };
    let file = sshd.file("new/known_hosts");
    let trusting = |trust| Login {
        trust,
        ..login(&sshd)
    };
    let line = fs::read_to_string(sshd.file("known_hosts")).unwrap();

    let unknown = refusal(trusting(known_hosts(file.clone(), false))).await;
    assert!(
        unknown.contains("is not known") && unknown.ends_with(line.trim()),
        "{unknown}"
    );
    connect(trusting(known_hosts(file.clone(), true)))
        .await
        .unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), line);

    let name = line.split(' ').next().unwrap();
    let public = |name| {
        fs::read_to_string(sshd.file(name))
            .unwrap()
            .trim()
            .to_owned()
    };
    fs::write(
        &file,
        format!("# ours\r\n{name} {}\r\n", public("host_key_ecdsa.pub")),
    )
    .unwrap();
    connect(trusting(known_hosts(file.clone(), false)))
        .await
        .unwrap();
    fs::write(&file, format!("{name} {}\n", public("key.pub"))).unwrap();
    assert!(
        refusal(trusting(known_hosts(file.clone(), true)))
            .await
            .contains("has changed")
    );
    fs::write(
        &file,
        format!("{line}@revoked * {}\n", public("host_key.pub")),
    )
    .unwrap();
    assert!(
        refusal(trusting(known_hosts(file, true)))
            .await
            .contains("is revoked")
    );

    let given = |name| trusting(Trust::Key(PublicKey::from_openssh(&public(name)).unwrap()));
    connect(given("host_key.pub")).await.unwrap();
    assert!(
        refusal(given("key.pub"))
            .await
            .contains("is not its host_key")
    );
}

#[tokio::test]
async fn a_refused_login_lists_the_keys_tried_and_ec2s_kind_of_key_works() {
    let Some(sshd) = Sshd::start(1) else { return };
    let rsa = generate_key(&sshd.file("rsa"), &["-t", "rsa", "-b", "2048", "-m", "PEM"]);
    generate_key(&sshd.file("locked"), &["-t", "ed25519", "-N", "passphrase"]);
    let key_files = ["absent", "locked", "rsa"]
        .map(|name| sshd.file(name))
        .to_vec();
    let with_these = Login {
        key_files,
        ..login(&sshd)
    };
    let message = refusal(with_these.clone()).await;
    for part in [
        "absent: No such file",
        "locked: it has a passphrase",
        "rsa: refused",
        "no ssh-agent",
    ] {
        assert!(message.contains(part), "{message}");
    }
    fs::write(sshd.file("authorized_keys"), rsa).unwrap();
    connect(with_these).await.unwrap();
}

#[tokio::test]
async fn an_agent_logs_in_and_is_forwarded_only_when_asked() {
    let Some(sshd) = Sshd::start(1) else { return };
    let socket = sshd.file("agent");
    let mut agent = tokio::process::Command::new("ssh-agent");
    agent
        .args(["-D", "-a"])
        .arg(&socket)
        .stdout(std::process::Stdio::null());
    let _agent = agent.kill_on_drop(true).spawn().unwrap();
    until(|| std::os::unix::net::UnixStream::connect(&socket).is_ok()).await;
    let mut add = std::process::Command::new("ssh-add");
    add.arg("-q")
        .arg(sshd.file("key"))
        .env("SSH_AUTH_SOCK", &socket);
    assert!(add.status().unwrap().success());

    for forward_agent in [false, true] {
        let (key_files, agent) = (Vec::new(), Some(socket.clone()));
        let host = connect(Login {
            key_files,
            agent,
            forward_agent,
            ..login(&sshd)
        })
        .await
        .unwrap();
        let (_, listed) = run(&host, Command::new("ssh-add -L")).await;
        assert_eq!(listed.contains("ssh-ed25519 "), forward_agent, "{listed}");
    }
}

#[tokio::test]
async fn a_dropped_connection_fails_the_command_which_is_then_ended_over_a_new_one() {
    let Some(sshd) = Sshd::start(1) else { return };
    let host = connect(login(&sshd)).await.unwrap();
    let (command, cancel) = (
        Command::new(daemon("id") + "sleep 600"),
        CancellationToken::new(),
    );
    let mut output = Vec::new();
    let (ending, ()) = tokio::join!(host.run(&command, &mut output, &cancel), async {
        until(|| is_alive(&host, "id")).await;
        sshd.signal_connections(Signal::SIGKILL);
    });
    let error = ending.unwrap_err();
    assert_eq!(error.blame(), Blame::Infrastructure);
    assert!(
        error
            .to_string()
            .starts_with("lost the connection to server.0"),
        "{error}"
    );
    until(|| !is_alive(&host, "id")).await;
}

#[tokio::test]
async fn a_frozen_server_fails_commands_transfers_and_logins() {
    let Some(sshd) = Sshd::start(1) else { return };
    let time_limit = Duration::from_secs(8);
    let host = connect(Login {
        time_limit,
        ..login(&sshd)
    })
    .await
    .unwrap();
    let (command, cancel) = (
        Command::new(daemon("id") + "sleep 600"),
        CancellationToken::new(),
    );
    let mut output = Vec::new();
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, port) = ("127.0.0.1".to_owned(), mute.local_addr().unwrap().port());
    let (ran, sent, message, ()) = tokio::join!(
        host.run(&command, &mut output, &cancel),
        host.upload(Path::new("/dev/zero"), "endless"),
        refusal(Login {
            address,
            port,
            time_limit,
            ..login(&sshd)
        }),
        async {
            until(|| is_alive(&host, "id") && sshd.home(0).join("endless").exists()).await;
            sshd.signal_connections(Signal::SIGSTOP);
        }
    );
    for message in [
        ran.unwrap_err().to_string(),
        sent.unwrap_err().to_string(),
        message,
    ] {
        assert!(message.ends_with("no answer in 8.0s"), "{message}");
    }
}

#[tokio::test]
async fn a_machine_passes_to_the_next_cluster_only_when_free_and_without_the_old_processes() {
    let Some(sshd) = Sshd::start(1) else { return };
    let bystander = connect(login(&sshd)).await.unwrap();
    let mut first = connect(login(&sshd)).await.unwrap();
    let mut second = connect(login(&sshd)).await.unwrap();
    first.lock().await.unwrap().unwrap();
    run(&bystander, Command::new(daemon("unrelated"))).await;
    run(&first, Command::new(daemon("id"))).await;

    let owner = second.lock().await.unwrap().unwrap_err();
    assert!(
        owner.starts_with(&format!("process {} on ", std::process::id())),
        "{owner}"
    );
    assert!(first.link_for_changes().is_ok() && is_alive(&first, "id"));

    sshd.signal_connections(Signal::SIGKILL);
    until(|| first.link_for_changes().is_err()).await;
    while !matches!(second.lock().await, Ok(Ok(_))) {}
    assert!(!is_alive(&first, "id") && is_alive(&first, "unrelated"));
}
