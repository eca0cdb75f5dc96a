//! The commands that talk to a running service, what they share, and their exit codes.

use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::{
    apply::{Apply, Destroy, Rollback},
    client::{Client, Connection, Refusal},
    inspect::{Drift, History},
    output::Output,
    plan::Plan,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show what applying manifests would change
    Plan(Remote<Plan>),
    /// Plan manifests or take a stored plan, ask, and apply it
    Apply(Remote<Apply>),
    /// Show what has changed in the cluster since the last apply
    Drift(Remote<Drift>),
    /// Show a stack's revisions, or what one of them changed
    History(Remote<History>),
    /// Plan an earlier revision again, ask, and apply it
    Rollback(Remote<Rollback>),
    /// Plan deleting all of a stack's objects, ask, and apply it
    Destroy(Remote<Destroy>),
}

#[derive(Args)]
pub struct Remote<T: Args> {
    #[command(flatten)]
    task: T,
    #[command(flatten, next_help_heading = "Output")]
    output: Output,
    #[command(flatten, next_help_heading = "Connection")]
    connection: Connection,
}

/// How a command ended, if not with an error.
#[derive(Clone, Copy)]
pub enum Ending {
    Done,
    /// There are changes or drift, and `--detailed-exitcode` asked to be told.
    Found,
}

impl Ending {
    pub fn found_if(is_found: bool) -> Self {
        if is_found { Self::Found } else { Self::Done }
    }
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Plan(remote) => remote.run(Plan::run).await,
            Self::Apply(remote) => remote.run(Apply::run).await,
            Self::Drift(remote) => remote.run(Drift::run).await,
            Self::History(remote) => remote.run(History::run).await,
            Self::Rollback(remote) => remote.run(Rollback::run).await,
            Self::Destroy(remote) => remote.run(Destroy::run).await,
        }
    }
}

impl<T: Args> Remote<T> {
    async fn run(
        self,
        run: impl AsyncFnOnce(T, &Client, Output) -> anyhow::Result<Ending>,
    ) -> anyhow::Result<ExitCode> {
        match run(self.task, &self.connection.open()?, self.output).await {
            Ok(Ending::Done) => Ok(ExitCode::SUCCESS),
            Ok(Ending::Found) => Ok(ExitCode::from(2)),
            Err(error) => self.output.refusal(&error.downcast::<Refusal>()?.0).map(|()| ExitCode::FAILURE),
        }
    }
}
