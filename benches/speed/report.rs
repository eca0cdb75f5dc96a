//! Samples, and the Markdown tables that they end up in.

use std::{fs, thread, time::Duration};

use crate::Options;

pub const MIB: f64 = (1 << 20) as f64;

#[derive(Clone, Default)]
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn push(&mut self, sample: Duration) {
        self.0.insert(self.0.partition_point(|earlier| *earlier < sample), sample);
    }

    /// By nearest rank, so the figure is always one that was measured.
    pub fn percentile(&self, percent: usize) -> Duration {
        self.0.get((self.0.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or_default()
    }

    pub fn median(&self) -> Duration {
        self.percentile(50)
    }

    /// The median, then the fastest and the slowest.
    pub fn spread(&self) -> String {
        format!("{} ({} to {})", time(self.median()), time(self.percentile(0)), time(self.percentile(100)))
    }
}

pub fn time(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds @ 0.1.. => format!("{:.0} ms", seconds * 1e3),
        seconds => format!("{:.1} ms", seconds * 1e3),
    }
}

pub fn size(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / MIB)
}

pub fn verdict(met: bool) -> &'static str {
    if met { "yes" } else { "**no**" }
}

pub fn describe_machine(options: &Options) {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    println!(
        "{cores} cores ({}), shared by etcd, the API server and the tool that is measured. No controllers run.",
        model.map_or(std::env::consts::ARCH, |(_, name)| name)
    );
    if options.scale != 1.0 {
        println!("\nSizes are scaled by {}, so the targets do not apply.", options.scale);
    }
}

/// Prints a heading and the top of a table. Rows follow as they are measured.
pub fn table(title: &str, columns: &[&str]) {
    println!("\n### {title}\n");
    row(columns);
    row(&vec!["---"; columns.len()]);
}

pub fn row(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}

/// A table of kubeplan beside kubectl.
pub struct Race;

impl Race {
    pub fn new(title: &str) -> Self {
        table(title, &["Work", "kubeplan", "kubectl command", "kubectl", "Times faster", "Target", "Met"]);
        Self
    }

    pub fn row(&self, work: &str, ours: &Samples, command: &str, theirs: &Samples, target: f64) {
        let ratio = theirs.median().div_duration_f64(ours.median());
        let (shown, wanted) = (format!("{ratio:.1}"), target.to_string());
        row(&[work, &ours.spread(), command, &theirs.spread(), &shown, &wanted, verdict(ratio >= target)]);
    }
}

/// A table of figures that each have a ceiling.
pub struct Figures;

impl Figures {
    pub fn new(title: &str) -> Self {
        table(title, &["Figure", "Measured", "Target", "Met"]);
        Self
    }

    pub fn time(&self, figure: &str, measured: Duration, limit: Duration) {
        row(&[figure, &time(measured), &format!("under {limit:?}"), verdict(measured < limit)]);
    }

    pub fn size(&self, figure: &str, bytes: u64, limit_mib: u64) {
        row(&[figure, &size(bytes), &format!("under {limit_mib} MiB"), verdict(bytes < limit_mib << 20)]);
    }

    pub fn none(&self, figure: &str, count: usize) {
        row(&[figure, &count.to_string(), "0", verdict(count == 0)]);
    }

    pub fn without_target(&self, figure: &str, measured: &str) {
        row(&[figure, measured, "", ""]);
    }
}
