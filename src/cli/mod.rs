//! The command line: commands that run the service, and commands that are clients of its API.

mod apply;
mod client;
mod inspect;
mod operate;
mod output;
mod plan;
mod prompt;
mod remote;
mod sources;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Remote(remote::Command),
    #[command(flatten)]
    Operate(operate::Command),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

pub async fn run() -> ExitCode {
    crate::crypto::install_provider();
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        // clap would exit with 2, which --detailed-exitcode keeps for changes.
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    let outcome = match command {
        Command::Remote(command) => command.run().await,
        Command::Operate(command) => command.run().await.map(|()| ExitCode::SUCCESS),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "kubeplan", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
        }
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("kubeplan: {error:#}");
        ExitCode::FAILURE
    })
}
