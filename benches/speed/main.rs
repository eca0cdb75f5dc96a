//! The benchmark: whole HTTP requests to the real program, beside other tools on the same control plane.
//!
//! `cargo bench` runs the first section, and `cargo bench --bench speed -- --help` lists the rest.
//! Tables go to standard output as Markdown. A wrong answer fails the run; a missed target does not.

mod bare;
mod lab;
mod proxy;
mod report;
mod sections;
mod service;
mod subject;
mod tools;
mod workload;

use std::{path::PathBuf, process::ExitCode, time::Instant};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use lab::Lab;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Section {
    /// Plan and apply beside kubectl
    Kubectl,
    /// A first plan and apply with 30 ms of round trip to the API server
    Latency,
    /// Beside Helm and Terraform, if they are on PATH
    Peers,
    /// Live drift with 10,000 tracked objects
    Drift,
    /// One stack of 10,000 objects beside one of 1,000
    Size,
    /// The database over 100 revisions
    Growth,
    /// The routes that read, and the pages, on a small and a large stack
    Routes,
    /// The other routes that write, and the commands, on the same two
    Operations,
    /// From a delivery to its apply and its notification, on the same two
    Hooks,
    /// 1,000 stacks with 50,000 objects
    Fleet,
    /// 32 clients planning and applying, beside outside edits
    Soak,
}

#[derive(Parser)]
pub struct Options {
    /// Each gets a new control plane
    #[arg(default_value = "kubectl")]
    sections: Vec<Section>,
    /// Run every section
    #[arg(long)]
    all: bool,
    /// How many runs a median is taken of; at most 3 where a run is slow
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Multiplies every size, for a quick trial. The targets are meant for 1
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// A large file of manifests, such as all of kube-prometheus
    #[arg(long, env = "KUBEPLAN_BENCH_BUNDLE")]
    bundle: Option<PathBuf>,
    /// How long the soak lasts
    #[arg(long, default_value_t = 600)]
    soak_seconds: u64,
    /// A filesystem mirror with Terraform's kubernetes provider [default: `plugins` beside terraform's `bin`]
    #[arg(long)]
    terraform_plugins: Option<PathBuf>,
    /// The program to measure
    #[arg(long, env = "KUBEPLAN_BINARY", default_value = env!("CARGO_BIN_EXE_kubeplan"))]
    binary: PathBuf,
    /// Passed by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    pub fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.scale).round() as usize).max(1)
    }

    pub fn slow_runs(&self) -> u32 {
        self.runs.min(3)
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    if !options.bench {
        return ExitCode::SUCCESS;
    }
    report::describe_machine(&options);
    let mut status = ExitCode::SUCCESS;
    for section in if options.all { Section::value_variants() } else { &options.sections } {
        let start = Instant::now();
        match run(*section, &options).await {
            Ok(()) => eprintln!("{section:?} took {} s", start.elapsed().as_secs()),
            Err(error) => {
                eprintln!("{section:?} failed: {error:#}");
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}

async fn run(section: Section, options: &Options) -> Result<()> {
    let lab = &Lab::start(options).await?;
    match section {
        Section::Kubectl => sections::kubectl::run(lab).await,
        Section::Latency => sections::latency::run(lab).await,
        Section::Peers => sections::peers::run(lab).await,
        Section::Drift => sections::drift::run(lab).await,
        Section::Size => sections::size::run(lab).await,
        Section::Growth => sections::growth::run(lab).await,
        Section::Routes => sections::routes::run(lab).await,
        Section::Operations => sections::operations::run(lab).await,
        Section::Hooks => sections::hooks::run(lab).await,
        Section::Fleet => sections::fleet::run(lab).await,
        Section::Soak => sections::soak::run(lab).await,
    }
}
