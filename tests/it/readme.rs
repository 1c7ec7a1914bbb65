//! Keeps the links and the output shown in README.md and under docs/ true. `UPDATE_DOCS=1` rewrites
//! the output.
//!
//! Two forms are checked: a `console` block of `$ ipusim ...` lines, each followed by its output,
//! and an `sh` block of one such command whose output is the `text` block right after it.
//! Arguments are split at spaces, with no quoting, and `\` continues a line. A command may end in
//! `| head -N` or `| tail -N`.

use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const FENCE: &str = "```";

/// What a command line prints, after any `head` or `tail`.
fn output_of(line: &str) -> String {
    let Some((command, filter)) = line.split_once('|') else { return whole_output_of(line) };
    let output = whole_output_of(command);
    let lines: Vec<_> = output.split_inclusive('\n').collect();
    let (program, count) = filter.trim().split_once(" -").expect("a filter has a count");
    let count = lines.len().min(count.parse().unwrap());
    match program {
        "head" => lines[..count].concat(),
        "tail" => lines[lines.len() - count..].concat(),
        _ => panic!("`{line}` ends in neither head nor tail"),
    }
}

/// What the command prints: standard output, then standard error.
fn whole_output_of(command: &str) -> String {
    let arguments = ["ipusim ", "cargo run --release -- "]
        .iter()
        .find_map(|program| command.strip_prefix(program))
        .unwrap_or_else(|| panic!("output is shown for `{command}`, which is not ipusim"));
    let output = Command::new(env!("CARGO_BIN_EXE_ipusim"))
        .current_dir(ROOT)
        .args(arguments.split_whitespace().filter(|word| *word != "\\"))
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    // On a busy machine, a run may last long enough to log its progress.
    let lasting = said.split_inclusive('\n').filter(|line| !line.starts_with('['));
    String::from_utf8(output.stdout).unwrap() + &lasting.collect::<String>()
}

/// A `console` block's commands, each with its present output.
fn replay(block: &str) -> String {
    let mut lines = block.split_inclusive('\n');
    let mut replayed = String::new();
    while let Some(first) = lines.find_map(|line| line.strip_prefix("$ ")) {
        let mut command = first.to_owned();
        while command.ends_with("\\\n") {
            command += lines.next().expect("a command ends in a backslash");
        }
        replayed += &format!("$ {command}{}", output_of(&command));
    }
    replayed
}

/// The page with every checked block brought up to date.
fn refreshed(page: &str) -> String {
    // Prose and blocks alternate, and a block starts with its language.
    let mut parts: Vec<String> = page.split(FENCE).map(str::to_owned).collect();
    for at in (1..parts.len()).step_by(2) {
        if let Some(block) = parts[at].strip_prefix("console\n") {
            parts[at] = format!("console\n{}", replay(block));
        } else if parts[at].starts_with("text\n")
            && at > 2
            && parts[at - 1].trim().is_empty()
            && let Some(command) = parts[at - 2].strip_prefix("sh\n")
        {
            parts[at] = format!("text\n{}", output_of(command));
        }
    }
    parts.join(FENCE)
}

fn check(path: &Path) {
    let page = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let fresh = refreshed(&page);
    if std::env::var_os("UPDATE_DOCS").is_some_and(|value| value == "1") {
        return std::fs::write(path, fresh).unwrap();
    }
    let advice = "`UPDATE_DOCS=1 cargo test --test it readme` rewrites it; then reread the prose";
    for (line, (shown, printed)) in (1..).zip(page.lines().zip(fresh.lines())) {
        assert_eq!(shown, printed, "{}:{line} is stale. {advice}", path.display());
    }
}

fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { pages_under(&path) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .collect()
}

#[test]
fn the_readme_shows_what_its_commands_print() {
    check(&Path::new(ROOT).join("README.md"));
}

#[test]
fn the_docs_show_what_their_commands_print() {
    for page in pages_under(&Path::new(ROOT).join("docs")) {
        check(&page);
    }
}

/// The lines of a page that lie outside its blocks of code.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split(FENCE).step_by(2).flat_map(str::lines)
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
}

/// Whether a link on the page at `path` leads to a file, and to a heading there if it names one.
fn resolves(path: &Path, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { path.to_owned() } else { path.with_file_name(file) };
    if wanted.is_empty() {
        return target.exists();
    }
    let page = std::fs::read_to_string(target).unwrap_or_default();
    prose(&page).any(|line| line.starts_with('#') && anchor(line) == wanted)
}

/// The targets of a page's links and pictures, less those on the web.
fn relative_links(page: &str) -> Vec<&str> {
    prose(page)
        .flat_map(|line| line.split("](").skip(1))
        .filter_map(|rest| rest.split(')').next())
        .filter(|link| !link.contains("://"))
        .collect()
}

#[test]
fn every_link_in_the_docs_resolves() {
    let root = Path::new(ROOT);
    let mut paths = pages_under(&root.join("docs"));
    paths.extend([root.join("README.md"), root.join("CHANGELOG.md")]);
    let mut broken = Vec::new();
    for path in paths {
        let page = std::fs::read_to_string(&path).unwrap();
        for link in relative_links(&page) {
            if !resolves(&path, link) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn a_link_to_a_missing_page_or_heading_is_caught() {
    let page = "[a](README.md#ipusim) [b](gone.md) [c](README.md#gone) [d](https://example.com)";
    let path = Path::new(ROOT).join("CHANGELOG.md");
    let links = relative_links(page);
    let found: Vec<_> = links.iter().map(|link| resolves(&path, link)).collect();
    assert_eq!(found, [true, false, false]);
}

#[test]
fn stale_output_is_replaced_in_both_forms() {
    let page = |output: &str| {
        format!(
            "```sh\nipusim --version\n```\n\n```text\n{output}```\n\nProse.\n\n```text\nkept\n```\n\
             ```console\n$ ipusim \\\n  --version\n{output}$ ipusim -V\n{output}```\n"
        )
    };
    let version = format!("ipusim {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(refreshed(&page("stale\n")), page(&version));
}
