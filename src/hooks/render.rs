//! From a checkout to a submission: the files as they are, or what kustomize or helm makes of them.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    checkout::Checkout,
    invalid, kustomize,
    program::{Bounds, Exit, Program},
};
use crate::{
    auth::Caller,
    model::{Error, Hook, Repository, Result},
    service::{ChartTarget, Service},
};

/// Phrases in the programs' complaints, and what each means.
const CAUSES: [(&str, &str); 12] = [
    ("missing in charts/", "a dependency is not in charts/, and none is downloaded"),
    ("requires kubeVersion", "the chart does not allow the cluster's version"),
    ("parse error", "a template does not parse"),
    ("execution error", "a `required` or `fail` stopped a template"),
    ("nil pointer", "a template uses a value that is not set"),
    ("yaml: ", "some YAML is malformed"),
    ("unknown field", "a field is unknown"),
    ("already registered id", "one object is there twice"),
    ("no matches for", "a patch has no target"),
    ("is not in or below", "a file is outside its Kustomization's folder"),
    ("cycle detected", "Kustomizations build on each other in a circle"),
    ("out of memory", "it ran out of memory"),
];

enum Layout {
    Plain(Vec<u8>),
    Kustomization(PathBuf),
    Chart { folder: PathBuf, values: Vec<PathBuf> },
}

pub async fn render(
    service: &Service,
    caller: &Caller,
    hook: &Hook,
    repository: &Repository,
    checkout: Checkout,
) -> Result<Vec<u8>> {
    let bounds = Bounds { time: service.config.hooks.program_timeout, output_bytes: service.config.limits.body_bytes };
    let checkout = Arc::new(checkout);
    let inspection = {
        let (checkout, repository) = (checkout.clone(), repository.clone());
        tokio::task::spawn_blocking(move || inspect(&checkout, &repository, bounds.output_bytes))
    };
    let (command, program) = match inspection.await?? {
        Layout::Plain(archive) => return Ok(archive),
        Layout::Kustomization(folder) => {
            let mut kustomize = Program::find("kustomize", &checkout.home)?;
            kustomize.command.args(["build", "--load-restrictor=LoadRestrictionsRootOnly", "."]).current_dir(folder);
            ("kustomize build", kustomize)
        }
        Layout::Chart { folder, values } => {
            let release = repository.release.as_ref().unwrap_or(&hook.stack);
            let target = service.chart_target(caller, hook).await?;
            ("helm template", helm(&checkout, release.as_str(), &folder, &values, &target)?)
        }
    };
    match program.run(bounds).await? {
        Exit::Printed(manifests) => Ok(manifests),
        Exit::Complained(complaint) => Err(explain(command, &complaint, &checkout)),
    }
}

fn inspect(checkout: &Checkout, repository: &Repository, limit: usize) -> Result<Layout> {
    let folder = checkout.confine(&repository.path)?;
    let is_for_chart = !repository.values.is_empty() || repository.release.is_some();
    if !is_for_chart && kustomize::files_in(&folder).next().is_some() {
        return kustomize::check(checkout, &folder).map(|()| Layout::Kustomization(folder));
    }
    if folder.join("Chart.yaml").is_file() {
        let find = |name: &String| {
            let file = checkout.resolve(&folder, name).filter(|file| file.is_file());
            let file = file.map(|file| Path::new(".").join(checkout.relative(&file)));
            // helm reads the flag as a list in CSV, of which a second item could be a URL.
            file.filter(|file| !file.to_string_lossy().contains([',', '"', '\n'])).ok_or_else(|| {
                invalid(format!("The values file `{name}` is not in the repository, or has `,` or `\"` in its path."))
            })
        };
        let values = repository.values.iter().map(find).collect::<Result<_>>()?;
        return Ok(Layout::Chart { folder, values });
    }
    if is_for_chart {
        return Err(invalid(format!("The hook is for a chart, and `{}` has no Chart.yaml.", repository.path)));
    }
    checkout.pack(&folder, limit).map(Layout::Plain)
}

fn helm(checkout: &Checkout, release: &str, chart: &Path, values: &[PathBuf], target: &ChartTarget) -> Result<Program> {
    let mut helm = Program::find("helm", &checkout.home)?;
    let command = helm.command.current_dir(&checkout.root).args(["template", release]).arg(chart);
    // A `$ref` in a values schema may name any URL or file, and helm would load it.
    command.args(["--include-crds", "--skip-schema-validation"]);
    command.arg(format!("--namespace={}", target.namespace)).arg(format!("--kube-version={}", target.kube_version));
    command.args(target.api_versions.iter().map(|version| format!("--api-versions={version}")));
    for file in values {
        command.arg("--values").arg(file);
    }
    Ok(helm)
}

/// Both programs quote manifests and values when they fail, so none of their words are passed on:
/// only a known cause, and the repository's files that they name.
fn explain(command: &str, complaint: &str, checkout: &Checkout) -> Error {
    let place = |word: &str| {
        let (path, rest) = word.split_once(':').unwrap_or((word, ""));
        let path = checkout.relative(Path::new(path));
        // helm puts the chart's name where its folder would be.
        let in_chart: PathBuf = path.iter().skip(1).collect();
        let named = |tail: &Path| {
            let mut found =
                checkout.entries.iter().filter(|entry| tail.extension().is_some() && entry.path.ends_with(tail));
            found.next().filter(|_| found.next().is_none()).map(|entry| entry.path.display().to_string())
        };
        let line = rest.split(':').next().and_then(|line| line.parse::<u16>().ok());
        let file = named(path).or_else(|| named(&in_chart))?;
        Some(line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
    };
    let words = complaint.split(|c: char| c.is_whitespace() || "'\"()".contains(c)).filter(|word| word.contains('.'));
    let places: Vec<_> = words.take(50).filter_map(place).collect::<BTreeSet<_>>().into_iter().take(5).collect();
    let places = if places.is_empty() { String::new() } else { format!(" at {}", places.join(", ")) };
    let cause = CAUSES.iter().find(|(phrase, _)| complaint.contains(phrase));
    let cause = cause.map(|(_, cause)| format!(": {cause}")).unwrap_or_default();
    invalid(format!(
        "`{command}` failed{places}{cause}. Its own message may quote secrets; run it on commit {} to see that.",
        checkout.commit
    ))
}
