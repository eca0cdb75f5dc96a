//! The command line.

mod operate;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Operate(operate::Command),
}

pub async fn run() -> ExitCode {
    crate::crypto::install_provider();
    let outcome = match Cli::parse().command {
        Command::Operate(command) => command.run().await.map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("kubeplan: {error:#}");
        ExitCode::FAILURE
    })
}
