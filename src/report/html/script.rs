//! The page's script. It is written as modules, and a page that loads nothing needs it as one.

/// Each comes after those that it imports. They end in one scope, so no two may declare one name.
const MODULES: [&str; 13] = [
    include_str!("script/dom.js"),
    include_str!("script/format.js"),
    include_str!("script/data.js"),
    include_str!("script/pen.js"),
    include_str!("script/charts.js"),
    include_str!("script/cursor.js"),
    include_str!("script/timeline.js"),
    include_str!("script/tiles.js"),
    include_str!("script/owners.js"),
    include_str!("script/inputs.js"),
    include_str!("script/memory.js"),
    include_str!("script/tables.js"),
    include_str!("script/main.js"),
];

pub(super) fn joined() -> String {
    let mut script = String::new();
    let mut is_in_import = false;
    for line in MODULES.iter().flat_map(|module| module.split_inclusive('\n')) {
        if is_in_import || line.starts_with("import ") {
            // An import may go on over several lines, and ends at its semicolon.
            is_in_import = !line.contains(';');
        } else if !line.starts_with("/** @import ") {
            script += line.strip_prefix("export ").unwrap_or(line);
        }
    }
    script
}
