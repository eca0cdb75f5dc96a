//! Samples, and the Markdown tables that they end up in.

use std::{borrow::Borrow, collections::BTreeMap, fs, iter, thread, time::Duration};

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
pub fn table(title: &str, columns: &[impl Borrow<str>]) {
    println!("\n### {title}\n");
    row(columns);
    row(&vec!["---"; columns.len()]);
}

pub fn row(cells: &[impl Borrow<str>]) {
    println!("| {} |", cells.join(" | "));
}

#[derive(Clone, Copy)]
pub enum Rival {
    Kubeplan,
    Kubectl,
    /// Bare requests to the API server.
    Bare,
}

impl Rival {
    /// Each leaves the server some work, and the cluster grows, so the order changes with every run.
    pub fn in_turn(run: u32) -> [Self; 3] {
        let mut order = [Self::Kubeplan, Self::Kubectl, Self::Bare];
        order.rotate_left(run as usize % 3);
        if run % 2 == 1 {
            order.reverse();
        }
        order
    }
}

/// One job, as each rival did it.
#[derive(Default)]
pub struct Heat([Samples; 3]);

impl Heat {
    pub fn push(&mut self, rival: Rival, took: Duration) {
        self.0[rival as usize].push(took);
    }
}

/// A table of such jobs.
pub struct Race;

impl Race {
    pub fn new(title: &str) -> Self {
        let columns =
            ["Work", "kubeplan", "kubectl", "Times faster", "Target", "Met", "API server alone", "Of that speed"];
        table(title, &columns);
        Self
    }

    pub fn row(&self, work: &str, command: &str, Heat([ours, kubectl, bare]): &Heat, target: f64) {
        let times = |other: &Samples| other.median().div_duration_f64(ours.median());
        let (theirs, ratio) = (format!("{command}, {}", kubectl.spread()), format!("{:.1}", times(kubectl)));
        let (met, share) = (verdict(times(kubectl) >= target), format!("{:.0}%", 100.0 * times(bare)));
        row(&[work, &ours.spread(), &theirs, &ratio, &target.to_string(), met, &bare.spread(), &share]);
    }
}

/// Medians, with a row for each job and a column for each stack.
#[derive(Default)]
pub struct Timings {
    rows: Vec<(String, BTreeMap<usize, Samples>)>,
}

impl Timings {
    pub fn add(&mut self, job: &str, objects: usize, took: Duration) {
        if !self.rows.iter().any(|(known, _)| known == job) {
            self.rows.push((job.to_owned(), BTreeMap::new()));
        }
        for (_, by_size) in self.rows.iter_mut().filter(|(known, _)| known == job) {
            by_size.entry(objects).or_default().push(took);
        }
    }

    /// With a `limit`, a last column says whether each row stays under it.
    pub fn print(&self, title: &str, limit: Option<Duration>) {
        let sizes = self.rows.first().into_iter().flat_map(|(_, by_size)| by_size.keys());
        let columns =
            sizes.map(|objects| format!("{objects} objects")).chain(limit.map(|limit| format!("Under {limit:?}")));
        table(title, &iter::once("Work".to_owned()).chain(columns).collect::<Vec<_>>());
        for (job, by_size) in &self.rows {
            let medians = || by_size.values().map(Samples::median);
            let met = limit.map(|limit| verdict(medians().all(|median| median < limit)).to_owned());
            row(&iter::once(job.clone()).chain(medians().map(time)).chain(met).collect::<Vec<_>>());
        }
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
