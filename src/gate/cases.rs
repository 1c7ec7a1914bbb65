//! Finding the scenarios and models to check.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use toml::de::DeValue;

use crate::error::{Error, Result, ensure};
use crate::files::{has_extension, identity};
use crate::tiles::Target;
use crate::toml_file::{self, Item, TomlTable};

/// Other tools' files, which are passed over even when they are broken.
const FOREIGN_FILES: [&str; 3] = ["Cargo.toml", "pyproject.toml", "rustfmt.toml"];
/// The tables and lists that mark a file as a scenario.
const SECTIONS: [&str; 7] = ["inputs", "ops", "dims", "layouts", "algorithms", "budget", "grad"];

pub(super) struct Found {
    pub(super) cases: Vec<PathBuf>,
    /// These files have no baseline, and a case names each as its `model`.
    pub(super) only_included: Vec<PathBuf>,
    /// These baselines are in the folders, and belong to no case.
    pub(super) orphans: Vec<PathBuf>,
}

pub(super) fn baseline_of(case: &Path) -> PathBuf {
    case.with_extension("baseline.json")
}

/// Finds the cases in the order of `paths`, and by name within a folder. No two cases share a baseline.
pub(super) fn find(paths: &[PathBuf]) -> Result<Found> {
    let mut files = Vec::new();
    let mut named = HashSet::new();
    let mut baselines = Vec::new();
    for path in paths {
        if path.metadata().map_err(|source| Error::io(path, source))?.is_dir() {
            let before = files.len() + baselines.len();
            search(path, &mut HashSet::new(), &mut files, &mut baselines)?;
            let folder = path.display();
            let has_any = files.len() + baselines.len() > before;
            ensure!(has_any, "{folder}: there is no scenario or model to check");
        } else {
            let case = standing_for(path);
            named.insert(identity(&case));
            files.push(case);
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(identity(&baseline_of(file))));
    let orphans = baselines.into_iter().filter(|file| seen.insert(identity(file))).collect();
    let included = included_by_cases(&files);
    let (cases, only_included) = files.into_iter().partition(|file| {
        let id = identity(file);
        !included.contains(&id) || named.contains(&id) || baseline_of(file).exists()
    });
    Ok(Found { cases, only_included, orphans })
}

fn search(
    folder: &Path,
    visited: &mut HashSet<PathBuf>,
    files: &mut Vec<PathBuf>,
    baselines: &mut Vec<PathBuf>,
) -> Result<()> {
    let failed = |source| Error::io(folder, source);
    // Links may lead in a circle.
    if !visited.insert(folder.canonicalize().map_err(failed)?) {
        return Ok(());
    }
    let entries = folder.read_dir().map_err(failed)?.map(|entry| Ok(entry?.file_name()));
    let mut names = entries.collect::<std::io::Result<Vec<_>>>().map_err(failed)?;
    names.sort();
    for name in names.iter().filter(|name| !name.as_encoded_bytes().starts_with(b".")) {
        let path = folder.join(name);
        if path.is_dir() {
            if name != "target" {
                search(&path, visited, files, baselines)?;
            }
        } else if has_extension(&path, "onnx") {
            files.push(standing_for(&path));
        } else if has_extension(&path, "toml") && is_scenario(&path) {
            files.push(path);
        } else if name.as_encoded_bytes().ends_with(crate::files::BASELINE_SUFFIX.as_bytes()) {
            baselines.push(path);
        }
    }
    Ok(())
}

/// `net.toml` stands for `net.onnx`, since they would share a baseline.
fn standing_for(file: &Path) -> PathBuf {
    let scenario = file.with_extension("toml");
    let stands_in = has_extension(file, "onnx") && scenario.is_file() && is_scenario(&scenario);
    if stands_in { scenario } else { file.to_owned() }
}

/// A file in doubt is a scenario, so that a mistake in it is reported and not passed over.
fn is_scenario(path: &Path) -> bool {
    if FOREIGN_FILES.iter().any(|name| path.ends_with(name)) {
        return false;
    }
    let has_own_baseline = baseline_of(path).exists() && !path.with_extension("onnx").exists();
    let is_marked = |root: TomlTable| Ok(root.entries.into_iter().any(marks_scenario));
    has_own_baseline || toml_file::read(path, is_marked).unwrap_or(true)
}

/// Allows for one slip in the key's spelling.
fn marks_scenario(Item { key, value, .. }: Item) -> bool {
    let is_like = |known: &str| strsim::osa_distance(&key.to_ascii_lowercase(), known) <= 1;
    match value {
        _ if key == "model" || SECTIONS.contains(&key) => true,
        _ if Target::is_own_key(key) => false,
        DeValue::Table(_) | DeValue::Array(_) => SECTIONS.into_iter().any(is_like),
        DeValue::String(text) if key == "target" => {
            Target::named(text).is_ok() || has_extension(Path::new(&**text), "toml")
        }
        DeValue::String(text) => {
            has_extension(Path::new(&**text), "onnx")
                || (is_like("model") && has_extension(Path::new(&**text), "toml"))
        }
        _ => false,
    }
}

/// Chains are followed only from files that nothing includes, so that a circle stays to be reported.
fn included_by_cases(files: &[PathBuf]) -> HashSet<PathBuf> {
    let models: HashMap<PathBuf, PathBuf> =
        files.iter().filter_map(|file| Some((identity(file), model_of(file)?))).collect();
    let named_as_model: HashSet<&PathBuf> = models.values().collect();
    let mut included = HashSet::new();
    for mut file in models.keys().filter(|file| !named_as_model.contains(file)) {
        while let Some(model) = models.get(file) {
            if !included.insert(model.clone()) {
                break;
            }
            file = model;
        }
    }
    included
}

fn model_of(file: &Path) -> Option<PathBuf> {
    if !has_extension(file, "toml") {
        return None;
    }
    let model = toml_file::read(file, |root| root.require("model")?.path()).ok()?;
    Some(identity(&model))
}
