//! A real sshd that serves several hosts, each with a 127.x address and a home directory of its
//! own.

#![allow(
    dead_code,
    reason = "the tests of perflane-dsi use other parts of this file"
)]

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};
use tempfile::TempDir;

use crate::skip::{installed, skip_even_in_ci};

/// As root, sshd insists on a user `sshd` and on /var/empty. It gets them in a mount namespace of
/// its own, so this machine stays as it is.
const AS_ROOT: &str = r#"
mount --bind "$1/passwd" /etc/passwd || exit
[ -d /var/empty ] || { mount -t tmpfs -o mode=755 none /var && mkdir /var/empty; } || exit
exec "$2" -D -e -f "$1/sshd_config"
"#;

pub(crate) struct Sshd {
    /// One for each host. No other test uses them, so any port is free on them.
    pub(crate) addresses: Vec<String>,
    pub(crate) port: u16,
    pub(crate) user: String,
    server: Child,
    dir: TempDir,
}

impl Sshd {
    /// Serves up to 16 hosts. Says that the test is skipped if sshd cannot run here.
    pub(crate) fn start(hosts: usize) -> Option<Self> {
        Self::start_at(200..200 + hosts)
    }

    /// The same for hosts whose addresses end in the given numbers.
    pub(crate) fn start_at(hosts: impl Iterator<Item = usize>) -> Option<Self> {
        let program = installed("sshd")?;
        let root = Uid::effective().is_root();
        if root
            && !Command::new("unshare")
                .args(["-m", "true"])
                .status()
                .is_ok_and(|s| s.success())
        {
            skip_even_in_ci("as root, sshd needs a mount namespace, which is not allowed here");
            return None;
        }

        if !root && !may_own_terminals() {
            skip_even_in_ci("sshd cannot give this user a terminal, as /dev/pts has no gid=");
            return None;
        }

        let dir = tempfile::Builder::new()
            .prefix("sshd")
            .tempdir_in("/tmp")
            .unwrap();
        // A port that the kernel picks on one address is unique, and so is a network named after
        // it.
        let claim = TcpListener::bind("127.0.0.78:0").unwrap();
        let port = claim.local_addr().unwrap().port();
        let [high, low] = port.to_be_bytes();
        let addresses: Vec<_> = hosts.map(|n| format!("127.{high}.{low}.{n}")).collect();
        configure(dir.path(), &addresses, port);

        let mut command = Command::new(if root {
            "unshare".as_ref()
        } else {
            program.as_path()
        });
        if root {
            command
                .args(["-m", "sh", "-c", AS_ROOT, "sh"])
                .arg(dir.path())
                .arg(&program);
        } else {
            command
                .args(["-D", "-e", "-f"])
                .arg(dir.path().join("sshd_config"));
        }
        let log = fs::File::create(dir.path().join("log")).unwrap();
        let mut sshd = Self {
            addresses,
            port,
            user: User::from_uid(Uid::effective()).unwrap().unwrap().name,
            server: command
                .stdin(Stdio::null())
                .stderr(log)
                .process_group(0)
                .spawn()
                .unwrap(),
            dir,
        };
        sshd.await_listening();
        Some(sshd)
    }

    fn await_listening(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(120);
        let listening =
            |address: &String| TcpStream::connect((address.as_str(), self.port)).is_ok();
        while !self.addresses.iter().all(listening) {
            let alive = self.server.try_wait().unwrap().is_none();
            assert!(alive && Instant::now() < deadline, "{}", self.log());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub(crate) fn home(&self, host: usize) -> PathBuf {
        self.file(&format!("home{host}"))
    }

    /// `key` is the client's, `host_key` the server's, and `known_hosts` lists every host.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.file("log")).unwrap()
    }

    /// A hosts file that gives each group its number of hosts, in order. With `provider: static`
    /// added, it is an `infrastructure_provisioning.yml`.
    pub(crate) fn hosts_file(&self, groups: &[(&str, usize)]) -> String {
        let mut text = format!(
            "ssh:\n  user: {}\n  port: {}\n  key_file: {}\n  known_hosts: {}\n  forward_agent: false\nhosts:\n",
            self.user,
            self.port,
            self.file("key").display(),
            self.file("known_hosts").display()
        );
        let mut addresses = self.addresses.iter().map(String::as_str);
        for (group, count) in groups {
            let members: Vec<_> = addresses.by_ref().take(*count).collect();
            assert_eq!(members.len(), *count, "too few hosts for {group}");
            text += &format!("  {group}: [{}]\n", members.join(", "));
        }
        text
    }

    /// Signals the processes that serve connections: SIGKILL drops them and SIGSTOP freezes them.
    pub(crate) fn signal_connections(&self, signal: Signal) {
        for process in self.descendants() {
            let name = fs::read_to_string(format!("/proc/{process}/comm")).unwrap_or_default();
            if name.starts_with("sshd") {
                let _ = kill(process, signal);
            }
        }
    }

    fn descendants(&self) -> Vec<Pid> {
        let parents: Vec<(i32, i32)> = processes()
            .filter_map(|id| {
                let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
                Some((
                    id,
                    stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?,
                ))
            })
            .collect();
        let mut found = vec![self.server.id().cast_signed()];
        let mut next = 0;
        while let Some(&of) = found.get(next) {
            found.extend(
                parents
                    .iter()
                    .filter(|(_, parent)| *parent == of)
                    .map(|(id, _)| id),
            );
            next += 1;
        }
        found[1..].iter().map(|id| Pid::from_raw(*id)).collect()
    }

    /// The live processes that work in a host's home directory, daemons included.
    pub(crate) fn processes_at_home(&self) -> Vec<Pid> {
        let homes: Vec<_> = (0..self.addresses.len())
            .map(|host| self.home(host))
            .collect();
        let at_home = |id: &i32| {
            let directory = fs::read_link(format!("/proc/{id}/cwd")).unwrap_or_default();
            // A server that forks moves to /, but its arguments still name its files.
            let arguments = fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default();
            homes.iter().any(|home| {
                directory.starts_with(home) || arguments.contains(home.to_str().unwrap())
            })
        };
        processes().filter(at_home).map(Pid::from_raw).collect()
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        for process in [self.descendants(), self.processes_at_home()].concat() {
            let _ = kill(process, Signal::SIGKILL);
        }
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// sshd hands each terminal to the group `tty`, unless it is that group's already.
fn may_own_terminals() -> bool {
    let mounts = fs::read_to_string("/proc/mounts").unwrap();
    let tty = nix::unistd::Group::from_name("tty").unwrap();
    mounts
        .lines()
        .any(|mount| mount.contains(" /dev/pts ") && mount.contains("gid="))
        || tty.is_none_or(|tty| nix::unistd::getgroups().unwrap().contains(&tty.gid))
}

fn processes() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").unwrap();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// Writes `path` and `path.pub`, and returns the public key.
pub(crate) fn generate_key(path: &Path, options: &[&str]) -> String {
    let mut keygen = Command::new("ssh-keygen");
    keygen
        .args(["-q", "-C", "", "-N", ""])
        .args(options)
        .arg("-f")
        .arg(path);
    assert!(keygen.status().unwrap().success());
    fs::read_to_string(path.with_extension("pub"))
        .unwrap()
        .trim()
        .to_owned()
}

fn configure(dir: &Path, addresses: &[String], port: u16) {
    let write = |name: &str, text: String| fs::write(dir.join(name), text).unwrap();
    let host_key = generate_key(&dir.join("host_key"), &["-t", "ed25519"]);
    generate_key(&dir.join("host_key_ecdsa"), &["-t", "ecdsa"]);
    write(
        "authorized_keys",
        generate_key(&dir.join("key"), &["-t", "ed25519"]) + "\n",
    );
    let shown = dir.display();
    write(
        "passwd",
        format!(
            "root:*:0:0::{shown}:/bin/bash\nsshd:*:74:74::/var/empty:/bin/false\n\
                 nobody:*:65534:65534::/:/bin/false\n"
        ),
    );

    let mut config = format!(
        "HostKey {shown}/host_key\nHostKey {shown}/host_key_ecdsa\n\
         AuthorizedKeysFile {shown}/authorized_keys\nPidFile none\nStrictModes no\n\
         PasswordAuthentication no\nKbdInteractiveAuthentication no\nPerSourcePenalties no\n\
         MaxStartups 100\nGatewayPorts clientspecified\nSubsystem sftp internal-sftp\n"
    );
    let (mut matches, mut known_hosts) = (String::new(), String::new());
    let path = std::env::var("PATH").unwrap();
    for (index, address) in addresses.iter().enumerate() {
        fs::create_dir(dir.join(format!("home{index}"))).unwrap();
        config += &format!("ListenAddress {address}:{port}\n");
        matches += &format!(
            "Match LocalAddress {address}\nSetEnv HOME={shown}/home{index} \"PATH={path}\"\n"
        );
        known_hosts += &format!("[{address}]:{port} {host_key}\n");
    }
    write("sshd_config", config + &matches);
    write("known_hosts", known_hosts);
}
