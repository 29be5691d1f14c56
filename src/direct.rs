//! The settings of a command that opens the store itself, and cannot go through a dispatcher.

use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};

use crate::failure::Failure;
use crate::settings::Settings;

pub(crate) struct Direct {
    settings: Settings,
    /// `PERFLANE_STATE` does not count: a worker's or a client's machine sets it for its caches.
    has_state_flag: bool,
}

/// Whether `PERFLANE_URL` names a dispatcher.
pub(crate) fn names_dispatcher() -> bool {
    std::env::var_os("PERFLANE_URL").is_some_and(|url| !url.is_empty())
}

impl Direct {
    /// Why the embedded state is probably not the store that the user means.
    pub(crate) fn doubt(&self) -> Result<Option<String>, Failure> {
        let is_chosen = self.has_state_flag || self.settings.servers()?.is_some();
        Ok((names_dispatcher() && !is_chosen).then(|| {
            format!(
                "PERFLANE_URL names a dispatcher, but this command opens a store itself, and that \
                 would be {}. Set the fleet's PERFLANE_REDIS_URL and PERFLANE_AMQP_URL, or name \
                 an embedded state with --state",
                self.settings.describe_store()
            )
        }))
    }

    /// Refuses to take the local state for a dispatcher's.
    pub(crate) fn settings(&self) -> Result<&Settings, Failure> {
        match self.doubt()? {
            Some(doubt) => Err(Failure::bad_input(doubt)),
            None => Ok(&self.settings),
        }
    }

    pub(crate) fn settings_despite_doubt(&self) -> &Settings {
        &self.settings
    }
}

// Not derived, as the derive does not tell a flag from its variable.
impl FromArgMatches for Direct {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self {
            settings: Settings::from_arg_matches(matches)?,
            has_state_flag: matches.value_source("state") == Some(ValueSource::CommandLine),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl clap::Args for Direct {
    fn augment_args(command: Command) -> Command {
        Settings::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Settings::augment_args_for_update(command)
    }
}
