//! The `system_setup` stage.

use futures::future::try_join_all;
use perflane_formats::yaml::Node;

use crate::error::{Blame, Result};
use crate::host::Command;
use crate::run::Run;

/// Records each host's kernel in `system_setup.out.yml`.
pub(crate) async fn run(run: &Run) -> Result<()> {
    let facts = run.machines.all().iter().map(|machine| async {
        let kernel = machine
            .host
            .check(
                &Command::new("uname -sr"),
                Blame::Infrastructure,
                run.cancel(),
            )
            .await?;
        Ok::<_, crate::Error>(Node::map([
            ("host", machine.host.name()),
            ("kernel", kernel.trim()),
        ]))
    });
    run.save_out(
        "system_setup",
        "hosts",
        Node::list(try_join_all(facts).await?),
    )
    .map(drop)
}
