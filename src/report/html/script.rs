//! The page's script. It is written as modules, and a page that loads nothing needs it as one.

/// Each comes after those that it imports. They end in one scope, so no two may declare one name.
const MODULES: [&str; 12] = [
    include_str!("script/dom.js"),
    include_str!("script/format.js"),
    include_str!("script/data.js"),
    include_str!("script/pen.js"),
    include_str!("script/charts.js"),
    include_str!("script/cursor.js"),
    include_str!("script/timeline.js"),
    include_str!("script/tiles.js"),
    include_str!("script/inputs.js"),
    include_str!("script/memory.js"),
    include_str!("script/tables.js"),
    include_str!("script/main.js"),
];

pub(super) fn joined() -> String {
    let mut is_import = false;
    let kept = MODULES.iter().flat_map(|module| module.split_inclusive('\n')).filter(|line| {
        let is_dropped = is_import || line.starts_with("import ");
        is_import = is_dropped && !line.contains(';');
        !is_dropped && !line.starts_with("/** @import ")
    });
    kept.map(|line| line.strip_prefix("export ").unwrap_or(line)).collect()
}
