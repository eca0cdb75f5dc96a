//! Checks a Kustomization before kustomize sees it. The program has no switch that keeps it from
//! fetching a URL or from using a base anywhere on the disk, so every path is checked here.
//!
//! Each file that is checked is written back as the JSON that was read from it. kustomize then
//! cannot find in it, by reading YAML differently, anything that was not checked.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{checkout::Checkout, disk, invalid};
use crate::{
    manifest,
    model::{Error, Result},
};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// The configurations under `generators`, `transformers` and `validators` that are part of kustomize
/// and start no program.
const BUILT_IN: [&str; 15] = [
    "AnnotationsTransformer",
    "ConfigMapGenerator",
    "HashTransformer",
    "ImageTagTransformer",
    "LabelTransformer",
    "NamespaceTransformer",
    "PatchJson6902Transformer",
    "PatchStrategicMergeTransformer",
    "PatchTransformer",
    "PrefixSuffixTransformer",
    "PrefixTransformer",
    "ReplacementTransformer",
    "ReplicaCountTransformer",
    "SecretGenerator",
    "SuffixTransformer",
];

/// The files that make `folder` a Kustomization.
pub fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    manifest::KUSTOMIZATION_FILES.iter().map(move |name| folder.join(name)).filter(|file| file.is_file())
}

/// Checks the Kustomization in `folder`, and all that it builds on. It blocks.
pub fn check(checkout: &Checkout, folder: &Path) -> Result<()> {
    let (mut seen, mut waiting) = (HashSet::new(), vec![folder.to_owned()]);
    while let Some(folder) = waiting.pop() {
        if seen.insert(folder.clone()) {
            for file in files_in(&folder) {
                waiting.extend(Review { checkout, folder: &folder, file: &file }.kustomization()?);
            }
        }
    }
    Ok(())
}

/// The values of the members called `name`, which Go finds whatever their case.
fn members<'v>(object: &'v Value, name: &str) -> impl Iterator<Item = &'v Value> + use<'v> {
    let fold = |key: &str| key.to_lowercase().to_uppercase();
    let name = fold(name);
    object.as_object().into_iter().flatten().filter(move |(key, _)| fold(key) == name).map(|(_, value)| value)
}

/// The same, with each list taken apart, and without what is empty.
fn items<'v>(object: &'v Value, names: &[&str]) -> Vec<&'v Value> {
    let values = names.iter().flat_map(|name| members(object, name));
    let items = values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    items.filter(|item| !item.is_null() && item.as_str() != Some("")).collect()
}

/// Some lists take YAML in place of a path. What kustomize fails to parse, it tries as a path or URL.
fn is_inline(text: &str) -> bool {
    (text.contains('\n') || text.starts_with('{')) && !text.get(..4).is_some_and(|it| it.eq_ignore_ascii_case("http"))
}

/// Whether kustomize could take it for a URL or a git address, even if a file has that name.
fn looks_remote(path: &str) -> bool {
    let first = path.split('/').next().unwrap_or_default().to_lowercase();
    first.contains([':', '@']) || first.starts_with("github.com")
}

fn parse(text: &str) -> Result<Vec<Value>, String> {
    let documents = manifest::plain_values(text)?;
    // Merges have been made. A quoted `<<` is left, and could become one when kustomize writes it out again.
    match as_json(&documents).contains("\"<<\":") {
        true => Err("a key is the text `<<`. Take its quotes off, or remove it.".to_owned()),
        false => Ok(documents),
    }
}

fn as_json(documents: &[Value]) -> String {
    documents.iter().map(|document| format!("{document}\n")).collect::<Vec<_>>().join("---\n")
}

/// One kustomization file. Its paths, and those in its plugins' configurations, start from `folder`.
struct Review<'r> {
    checkout: &'r Checkout,
    folder: &'r Path,
    file: &'r Path,
}

impl Review<'_> {
    fn refuse(&self, fault: impl std::fmt::Display) -> Error {
        invalid(format!("{}: {fault}", self.checkout.relative(self.file).display()))
    }

    /// Returns the folders that it builds on.
    fn kustomization(&self) -> Result<Vec<PathBuf>> {
        let Ok([mut fields]) = <[Value; 1]>::try_from(self.read(self.file)?) else {
            return Err(self.refuse("a kustomization file holds exactly one YAML document."));
        };
        if !items(&fields, &["helmCharts", "helmChartInflationGenerator"]).is_empty() {
            return Err(
                self.refuse("charts are not inflated. Commit the rendered chart, or give it a hook of its own.")
            );
        }
        let bases = items(&fields, &["resources", "bases", "components"]).into_iter().map(|path| self.local(path));
        let bases = bases.collect::<Result<Vec<_>>>()?;
        self.paths(&fields)?;
        let nested = ["openapi", "patches", "patchesJson6902", "configMapGenerator", "secretGenerator"];
        items(&fields, &nested).into_iter().try_for_each(|part| self.paths(part))?;
        for (name, plugins) in fields.as_object_mut().into_iter().flatten() {
            let name = name.to_lowercase().to_uppercase();
            if matches!(name.as_str(), "GENERATORS" | "TRANSFORMERS" | "VALIDATORS") {
                plugins.as_array_mut().into_iter().flatten().try_for_each(|plugin| self.plugin(plugin))?;
            }
        }
        write(self.file, &[fields])?;
        Ok(bases.into_iter().filter(|base| base.is_dir()).collect())
    }

    /// Checks the members that name files: of a kustomization, a part of one, or a plugin's configuration.
    fn paths(&self, object: &Value) -> Result<()> {
        let replacements = items(object, &["replacements"]).into_iter().flat_map(|item| items(item, &["path"]));
        let patches = items(object, &["patchesStrategicMerge", "paths"]);
        let patches = patches.into_iter().filter(|patch| !patch.as_str().is_some_and(is_inline));
        let plain = items(object, &["path", "crds", "configurations", "env", "envs"]);
        for path in plain.into_iter().chain(replacements).chain(patches) {
            self.local(path)?;
        }
        for source in items(object, &["files"]) {
            let keyed = source.as_str().and_then(|source| source.split_once('=')).map(|(_, path)| Value::from(path));
            self.local(keyed.as_ref().unwrap_or(source))?;
        }
        Ok(())
    }

    fn plugin(&self, entry: &mut Value) -> Result<()> {
        if let Some(text) = entry.as_str().filter(|text| is_inline(text)) {
            let configurations = parse(text).map_err(|fault| self.refuse(format!("in a plugin, {fault}")))?;
            configurations.iter().try_for_each(|configuration| self.built_in(configuration))?;
            // kustomize tries it as a path if it is no object, so it must not be able to name a folder.
            let json = as_json(&configurations).replace('/', "\\u002f");
            if self.folder.join(&json).exists() {
                return Err(self.refuse("a plugin's configuration is also the name of a file."));
            }
            *entry = json.into();
            return Ok(());
        }
        let file = self.local(entry)?;
        if file.is_dir() {
            // It would be built first, and what comes of that cannot be checked.
            return Err(self.refuse("a generator, transformer or validator is a folder. List its files."));
        }
        let configurations = self.read(&file)?;
        configurations.iter().try_for_each(|configuration| self.built_in(configuration))?;
        write(&file, &configurations)
    }

    fn built_in(&self, configuration: &Value) -> Result<()> {
        let is_known = configuration["kind"].as_str().is_some_and(|kind| BUILT_IN.contains(&kind));
        match is_known && configuration["apiVersion"] == "builtin" {
            true => self.paths(configuration),
            false => Err(self.refuse("plugins are not run. Use kustomize's built-in generators and transformers.")),
        }
    }

    fn local(&self, path: &Value) -> Result<PathBuf> {
        let is_odd = |c: char| c.is_control() || c.is_whitespace() && c != ' ';
        let Some(path) = path.as_str().filter(|path| !path.contains(is_odd)) else {
            return Err(self.refuse("where a path belongs, there is something else."));
        };
        if looks_remote(path) {
            // It is not quoted, since an address may hold credentials.
            return Err(self.refuse("it names a remote address, and none is fetched. Commit those files."));
        }
        let found = self.checkout.resolve(self.folder, path);
        found.ok_or_else(|| self.refuse(format!("`{path:.200}` is not in the repository.")))
    }

    fn read(&self, file: &Path) -> Result<Vec<Value>> {
        let refuse = |fault: String| invalid(format!("{}: {fault}", self.checkout.relative(file).display()));
        if file.metadata().map_err(disk)?.len() > MAX_FILE_BYTES {
            return Err(refuse(format!("it is over the limit of {MAX_FILE_BYTES} bytes.")));
        }
        parse(&encoding_rs::UTF_8.decode(&fs::read(file).map_err(disk)?).0).map_err(refuse)
    }
}

fn write(file: &Path, documents: &[Value]) -> Result<()> {
    fs::write(file, as_json(documents)).map_err(disk)
}
