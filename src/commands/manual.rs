//! `perflane example`, `completions` and `man`: what a new installation starts from.

use std::io;
use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::console::{note, print};
use crate::failure::{Exit, Failure, Outcome};
use crate::settings::BUILT_IN_LANES;

#[derive(clap::Args)]
pub(crate) struct ExampleArgs {
    /// A build of the library, such as mongodb-replica; `lanes` for a lanes file; or `tutorial` for
    /// a shell script that makes the tutorial's repository
    #[arg(default_value = "quickstart")]
    name: String,
    /// Your library of configurations, layered over the built-in one
    #[arg(long, env = "PERFLANE_CONFIGURATIONS", value_name = "DIR")]
    configurations: Option<std::ffi::OsString>,
}

#[derive(clap::Args)]
pub(crate) struct CompletionsArgs {
    shell: Shell,
}

#[derive(clap::Args)]
pub(crate) struct ManArgs {
    /// Write a page for every command into this directory, rather than print the main one
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
}

pub(crate) fn example(args: &ExampleArgs) -> Outcome {
    let text = match args.name.as_str() {
        "lanes" => BUILT_IN_LANES.to_owned(),
        name => {
            let library = crate::library::load(args.configurations.as_ref().map(AsRef::as_ref))?;
            // A build of that name in the user's library comes first.
            if name == "tutorial" && !library.builds().iter().any(|build| build == name) {
                include_str!("tutorial.sh").to_owned()
            } else {
                library.build(name)?.text()?
            }
        }
    };
    print(text.trim_end());
    Ok(Exit::Passed)
}

pub(crate) fn completions(args: &CompletionsArgs) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "perflane", &mut script);
    print(String::from_utf8_lossy(&script).trim_end());
    Ok(Exit::Passed)
}

pub(crate) fn man(args: &ManArgs) -> Outcome {
    let Some(dir) = &args.into else {
        let mut page = Vec::new();
        let rendered = clap_mangen::Man::new(Cli::command()).render(&mut page);
        rendered.map_err(Failure::infrastructure)?;
        print(String::from_utf8_lossy(&page).trim_end());
        return Ok(Exit::Passed);
    };
    let write = || -> io::Result<()> {
        std::fs::create_dir_all(dir)?;
        clap_mangen::generate_to(Cli::command(), dir)
    };
    write().map_err(|cause| Failure::file(dir, cause))?;
    note(format!("wrote the pages to {}", dir.display()));
    Ok(Exit::Passed)
}
