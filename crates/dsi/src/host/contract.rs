//! What every [`Host`] must do, tested on a local directory and over a real sshd.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use super::ssh::tests::{Sshd, connect, login};
use super::{Command, Ending, Host, LocalHost};
use crate::base::error::Blame;
use crate::host::process::{Family, FamilyId};

macro_rules! contract {
    ($($rule:ident),* $(,)?) => {$(
        mod $rule {
            use super::*;

            #[tokio::test]
            async fn local() {
                let home = tempfile::tempdir().unwrap();
                let family = Arc::new(Family::unguarded(FamilyId::random()));
                let path = format!("{}/bin:{}", home.path().display(), std::env::var("PATH").unwrap());
                let env = vec![("HOME".into(), home.path().display().to_string()), ("PATH".into(), path)];
                let host = LocalHost::new("server.0", home.path(), env, family);
                super::$rule(&host).await;
                host.end_processes().await.unwrap();
            }

            #[tokio::test]
            async fn ssh() {
                let Some(sshd) = Sshd::start(1) else { return };
                super::$rule(&connect(login(&sshd)).await.unwrap()).await;
            }
        }
    )*};
}

contract!(
    a_command_gives_its_status_and_both_streams_in_order,
    scripts_and_variables_arrive_exactly_as_written,
    what_a_command_leaves_in_the_background_lives_until_the_host_is_cleared,
    a_limit_or_a_cancel_ends_the_whole_tree_of_that_command_only,
    a_dropped_command_does_not_run_on,
    many_commands_run_at_once,
    trees_travel_both_ways_with_modes_and_links,
    tunnels_carry_connections_both_ways,
);

pub(super) async fn run(host: &dyn Host, command: Command) -> (Ending, String) {
    let mut output = Vec::new();
    let ending = host
        .run(&command, &mut output, &CancellationToken::new())
        .await;
    (ending.unwrap(), String::from_utf8(output).unwrap())
}

pub(super) async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait)
        .await
        .unwrap();
}

/// A script that starts a daemon which ignores SIGTERM and writes its process id to `file`.
pub(super) fn daemon(file: &str) -> String {
    format!(
        "(setsid env -i /bin/sh -c 'trap \"\" TERM; echo $$ >{file}; exec /bin/sleep 600' &)\n\
         until [ -s {file} ]; do sleep 0.01; done\n"
    )
}

pub(super) fn is_alive(host: &dyn Host, file: &str) -> bool {
    let id = fs::read_to_string(Path::new(host.home()).join(file)).unwrap_or_default();
    let stat = fs::read_to_string(format!("/proc/{}/status", id.trim()));
    stat.is_ok_and(|stat| !stat.contains("zombie"))
}

async fn a_command_gives_its_status_and_both_streams_in_order(host: &dyn Host) {
    let ran = run(
        host,
        Command::new("echo out; echo err >&2; cat; printf %s $PWD; exit 7"),
    )
    .await;
    assert_eq!(
        ran,
        (Ending::Exited(7), format!("out\nerr\n{}", host.home()))
    );
    assert_eq!(
        run(host, Command::new("kill -9 $$")).await,
        (Ending::Exited(137), String::new())
    );
    assert_eq!(
        run(host, Command::new("kill 0")).await.0,
        Ending::Exited(143)
    );
    let (_, much) = run(host, Command::new("seq 500000")).await;
    assert_eq!(much.lines().count(), 500_000);

    let mut on_terminal = Command::new("[ -t 1 ] && echo terminal >&2");
    on_terminal.pty = true;
    assert_eq!(
        run(host, on_terminal).await,
        (Ending::Exited(0), "terminal\r\n".into())
    );
}

async fn scripts_and_variables_arrive_exactly_as_written(host: &dyn Host) {
    let value = "it's \"$(id)\" `x` \\ é\r\n\x01\x03\x04\x13\x7f ".repeat(300);
    for pty in [false, true] {
        let mut command = Command::new("printf %s \"$TEXT\" >seen # it's\n").env("TEXT", &value);
        command.pty = pty;
        assert_eq!(run(host, command).await, (Ending::Exited(0), String::new()));
        assert_eq!(
            fs::read_to_string(Path::new(host.home()).join("seen")).unwrap(),
            value
        );
    }
    let refused = host
        .run(
            &Command::new("\0"),
            &mut Vec::new(),
            &CancellationToken::new(),
        )
        .await;
    assert_eq!(refused.unwrap_err().blame(), Blame::Input);
}

async fn what_a_command_leaves_in_the_background_lives_until_the_host_is_cleared(host: &dyn Host) {
    let chatter = "(until [ -e go ]; do sleep 0.01; done; for n in {1..20}; do echo $n; sleep 0.01; done; touch done) &";
    let (ending, _) = run(host, Command::new(daemon("id") + chatter)).await;
    assert!(ending.succeeded());
    host.write("go", b"", 0o644).await.unwrap();
    until(|| Path::new(host.home()).join("done").exists()).await;
    assert!(is_alive(host, "id"));
    host.end_processes().await.unwrap();
    assert!(!is_alive(host, "id"));
}

async fn a_limit_or_a_cancel_ends_the_whole_tree_of_that_command_only(host: &dyn Host) {
    run(host, Command::new(daemon("other"))).await;
    let limit = Duration::from_millis(200);
    let endless = Command::new("yes").timeout(limit);
    assert_eq!(run(host, endless).await.0, Ending::TimedOut(limit));
    let mut silent = Command::new("sleep 600");
    (silent.silence, silent.pty) = (Some(limit), true);
    assert_eq!(run(host, silent).await.0, Ending::Silent(limit));

    let (cancel, mut output) = (CancellationToken::new(), Vec::new());
    let command = Command::new(format!("echo begun\n{}sleep 600", daemon("id")));
    let (ending, ()) = tokio::join!(host.run(&command, &mut output, &cancel), async {
        until(|| is_alive(host, "id")).await;
        cancel.cancel();
    });
    assert_eq!(ending.unwrap(), Ending::Cancelled);
    assert!(output.starts_with(b"begun\n"));
    assert!(!is_alive(host, "id") && is_alive(host, "other"));
}

async fn a_dropped_command_does_not_run_on(host: &dyn Host) {
    tokio::select! {
        ended = run(host, Command::new(daemon("id") + "sleep 600")) => panic!("{ended:?}"),
        () = until(|| is_alive(host, "id")) => {}
    }
    until(|| !is_alive(host, "id")).await;
}

async fn many_commands_run_at_once(host: &dyn Host) {
    let meet =
        |n| format!("touch at{n}; until set -- at*; [ $# = 14 ]; do sleep 0.1; done; echo {n}");
    let all = futures::future::join_all((0..14).map(|n| run(host, Command::new(meet(n))))).await;
    for (n, ran) in all.into_iter().enumerate() {
        assert_eq!(ran, (Ending::Exited(0), format!("{n}\n")));
    }
}

async fn trees_travel_both_ways_with_modes_and_links(host: &dyn Host) {
    let here = tempfile::tempdir().unwrap();
    let (source, back) = (here.path().join("source"), here.path().join("back"));
    let large: Vec<u8> = (0..3_000_001_u32).map(|n| (n % 251) as u8).collect();
    fs::create_dir_all(source.join("a b/empty")).unwrap();
    fs::write(source.join("a b/large"), &large).unwrap();
    fs::write(source.join("tool"), "echo ran").unwrap();
    fs::set_permissions(source.join("tool"), fs::Permissions::from_mode(0o555)).unwrap();
    symlink("tool", source.join("alias")).unwrap();
    symlink("nowhere", source.join("broken")).unwrap();

    host.upload(&source, "~/bin").await.unwrap();
    host.upload(&source, "bin/").await.unwrap();
    host.upload(&source.join("tool"), "bin/a b").await.unwrap();
    host.write("new/deep/key", b"secret", 0o600).await.unwrap();
    let look =
        "'bin/a b/tool'; tool; readlink bin/alias; stat -c %a new/deep/key; ls 'bin/a b/empty'";
    let seen = run(host, Command::new(look)).await;
    assert_eq!(seen, (Ending::Exited(0), "ran\nran\ntool\n600\n".into()));

    assert!(host.download("bin/", &back).await.unwrap());
    assert!(fs::read(back.join("a b/large")).unwrap() == large);
    assert_eq!(fs::read_to_string(back.join("alias")).unwrap(), "echo ran");
    assert!(!back.join("a b/empty").exists());
    assert!(host.download("new/deep/key", &back).await.unwrap() && back.join("key").is_file());
    assert!(!host.download("missing", &back).await.unwrap());
    let error = host.write("bin/tool/below", b"", 0o644).await.unwrap_err();
    assert!(error.to_string().contains("bin/tool/below"), "{error}");
}

async fn tunnels_carry_connections_both_ways(host: &dyn Host) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let service = listener.local_addr().unwrap();
    let free = std::net::TcpListener::bind("127.0.0.79:0")
        .unwrap()
        .local_addr()
        .unwrap();
    // The second round needs the port that the first has only just let go.
    for _ in 0..2 {
        let inward = host
            .reverse("127.0.0.79", free.port(), service)
            .await
            .unwrap();
        let outward = host.forward(&inward.address, inward.port).await.unwrap();
        let mut client = TcpStream::connect((outward.address.as_str(), outward.port))
            .await
            .unwrap();
        client.write_all(b"ping").await.unwrap();
        let (mut server, _) = listener.accept().await.unwrap();
        let mut heard = [0; 4];
        server.read_exact(&mut heard).await.unwrap();
        server.write_all(&heard).await.unwrap();
        drop(server);
        let mut reply = String::new();
        client.read_to_string(&mut reply).await.unwrap();
        assert_eq!(reply, "ping");
    }
}
