//! The commands that a hook can run on a host.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use perflane_formats::did_you_mean;
use perflane_formats::yaml::Node;
use regex::Regex;
use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::config::bootstrap;
use crate::host::{Command, Ending, Host, Tail, quote};
use crate::runtime::service::HookExtensions;
use crate::runtime::task_run::TaskRun;

const NAMES: [&str; 6] = [
    "exec",
    "upload_files",
    "upload_repo_files",
    "retrieve_files",
    "download_files",
    "checkout_repos",
];

/// `sudo` where a command may begin, on a line that is no comment.
static SUDO: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^(?:\s*|\s*[^#\s].*(?:[;&|(`{]|\b(?:then|do|else|time|exec|xargs|nohup))\s*|\s*(?:if|then|do|else|time|exec|nohup|!)\s+|\s*[({]\s*)(?:/usr/bin/)?sudo\s")
        .expect("the pattern is fixed")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Transfer {
    source: String,
    target: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Checkout {
    source: String,
    target: String,
    branch: Option<String>,
    #[serde(default)]
    verbose: bool,
}

pub(super) enum Step<'a> {
    Exec(String),
    /// One that a service adds.
    Extension(&'a dyn HookExtensions),
    Upload(Transfer),
    UploadFromLibrary(Transfer),
    Retrieve(Transfer),
    Download(Transfer),
    Checkout(Checkout),
}

pub(super) fn check_name(run: &TaskRun, name: &str) -> Result<(), String> {
    let extensions = run.services.hook_extensions();
    let added = extensions.flat_map(|extension| extension.commands().iter().copied());
    let names: Vec<_> = added.chain(NAMES).collect();
    if names.contains(&name) {
        return Ok(());
    }
    Err(format!(
        "`{name}` is not a command{}",
        did_you_mean(name, names)
    ))
}

/// The steps of a target's map, in file order, each with the node that asked for it.
pub(super) fn parse<'a>(run: &'a TaskRun, request: &'a Node) -> Result<Vec<(Step<'a>, &'a Node)>> {
    if request.as_map().is_none() {
        let found = request.describe();
        return Err(request
            .error(format!("expected commands such as `exec`, found {found}"))
            .into());
    }
    let mut steps = Vec::new();
    for (name, node) in request.entries() {
        check_name(run, name).map_err(|cause| node.error(cause))?;
        let transfers = |step: fn(Transfer) -> Step<'a>| -> Result<Vec<Step<'a>>> {
            Ok(node.to::<Vec<Transfer>>()?.into_iter().map(step).collect())
        };
        let parsed = match name {
            "exec" => vec![Step::Exec(node.to()?)],
            "upload_files" => transfers(Step::Upload)?,
            "upload_repo_files" => transfers(Step::UploadFromLibrary)?,
            "retrieve_files" => transfers(Step::Retrieve)?,
            "download_files" => transfers(Step::Download)?,
            "checkout_repos" => node
                .to::<Vec<Checkout>>()?
                .into_iter()
                .map(Step::Checkout)
                .collect(),
            _ => {
                let extensions = run.services.hook_extensions();
                let own = extensions.filter(|extension| extension.commands().contains(&name));
                own.map(Step::Extension).collect()
            }
        };
        steps.extend(parsed.into_iter().map(|step| (step, node)));
    }
    Ok(steps)
}

pub(super) async fn run_all(
    run: &TaskRun,
    host: &dyn Host,
    steps: &[(Step<'_>, &Node)],
    prefix: &str,
) -> Result<()> {
    for (step, node) in steps {
        let shell = |script: String| exec(run, host, run.command_on(host, script), prefix);
        match step {
            Step::Exec(script) => {
                if host.is_local()
                    && SUDO.is_match(script)
                    && !run
                        .config
                        .flag("infrastructure_provisioning.local.allow_sudo")?
                {
                    let cause = "this hook uses sudo, and its host is this machine. To let it, set \
                                 infrastructure_provisioning.local.allow_sudo to true";
                    return Err(node.error(cause).into());
                }
                shell(script.clone()).await?;
            }
            Step::Extension(extension) => {
                let command = extension.command(run, host, node).await?;
                exec(run, host, command, prefix).await?;
            }
            Step::Upload(Transfer { source, target }) => {
                let path = run.local_path(source);
                if !path.exists() {
                    return Err(node
                        .error(format!(
                            "cannot upload {}: there is no such file",
                            path.display()
                        ))
                        .into());
                }
                run.cancellable(host.upload(&path, target)).await?;
            }
            Step::UploadFromLibrary(Transfer { source, target }) => {
                match bootstrap::repo_file(run.dir(), &run.context.library, source) {
                    Err(_) if run.services.hook_extensions().any(|e| e.supplies(source)) => {}
                    Err(error) => return Err(node.error(error).into()),
                    Ok(path) => run.cancellable(host.upload(&path, target)).await?,
                }
            }
            Step::Retrieve(Transfer { source, target }) => {
                let place = report_path(run, &Path::new(prefix).join(host.name()).join(target));
                let place = place.ok_or_else(|| {
                    node.error(format!("the target `{target}` lies outside the reports"))
                })?;
                if target.ends_with('/') && !source.ends_with('/') {
                    // So that a single file lands in the directory and does not take its name.
                    let _ = std::fs::create_dir_all(&place);
                }
                run.cancellable(host.download(source, &place)).await?;
            }
            Step::Download(Transfer { source, target }) => {
                let (source, target) = (quote(source), quote_path(target));
                shell(format!(
                    "curl -fsSL --retry 5 --create-dirs -o {target} --url {source}"
                ))
                .await?;
            }
            Step::Checkout(checkout) => shell(checkout.script()).await?,
        }
    }
    Ok(())
}

async fn exec(run: &TaskRun, host: &dyn Host, command: Command, prefix: &str) -> Result<()> {
    let timeout = command.timeout.or(run.hook_timeout);
    let (command, mut output) = (Command { timeout, ..command }, Tail::new(1 << 20));
    let ending = host.run(&command, &mut output, run.cancel()).await?;
    super::log(run, prefix, host.name(), &output.text())?;
    match ending {
        Ending::Exited(0) => Ok(()),
        Ending::Cancelled => Err(Error::cancelled()),
        ending => {
            let message = format!(
                "the hook on {} {ending}\n{}",
                host.name(),
                output.last_lines(10)
            );
            Err(Error::test(message.trim_end()))
        }
    }
}

/// `relative` within the reports directory, unless it leads out of it.
fn report_path(run: &TaskRun, relative: &Path) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    for part in relative.components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    Some(run.reports().join(path))
}

fn quote_path(path: &str) -> String {
    match path.strip_prefix("~/") {
        Some(rest) => format!("~/{}", quote(rest)),
        None => quote(path),
    }
}

impl Checkout {
    fn script(&self) -> String {
        let (source, target) = (quote_path(&self.source), quote_path(&self.target));
        let quiet = if self.verbose { "" } else { "--quiet" };
        let checkout = self.branch.as_deref().map_or_else(
            || "true".to_owned(),
            |branch| format!("git -C {target} checkout {quiet} {}", quote(branch)),
        );
        // A clone on the wrong branch is removed, or the next run would treat it as complete.
        format!(
            r#"[ ! -e {target}/.git ] || exit 0
[ ! -e {target} ] || {{ echo {target} 'exists, and is not a git repository'; exit 1; }}
GIT_TERMINAL_PROMPT=0 git clone {quiet} -- {source} {target} || exit
{checkout} || {{ rm -rf {target}; exit 1; }}"#
        )
    }
}

#[cfg(test)]
mod tests {
    use super::SUDO;

    #[test]
    fn sudo_is_seen_where_a_command_begins_and_nowhere_else() {
        for script in [
            "sudo ls",
            "a\n  sudo ls",
            "echo 1 |sudo tee x",
            "if x; then sudo ls; fi",
            "if sudo ls",
            "a=$(sudo ls)",
            "(sudo ls)",
        ] {
            assert!(SUDO.is_match(script), "{script}");
        }
        for script in [
            "# sudo ls",
            "  # a; sudo ls",
            "echo needs no sudo here",
            "visudo -c",
            "pseudo x",
        ] {
            assert!(!SUDO.is_match(script), "{script}");
        }
    }
}
