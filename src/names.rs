//! Matching the names that users type, and suggesting the one that they meant.

/// This begins the name of each gradient, and of each input that the backward pass starts from.
pub(crate) const GRADIENT_PREFIX: &str = "grad:";

/// These begin the names of an output's labels and of its loss, and that of state after a training step.
pub(crate) const LABEL_PREFIX: &str = "label:";
pub(crate) const LOSS_PREFIX: &str = "loss:";
pub(crate) const NEW_PREFIX: &str = "new:";

/// Quotes a word for a POSIX shell. `batch=8` stays bare, as people type it.
pub(crate) fn for_a_shell(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+.,/:@=".contains(c);
    if !word.is_empty() && !word.starts_with('=') && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Gives the spelling in which keywords are compared: case and spaces do not matter, and `_` is `-`.
pub(crate) fn keyword(typed: &str) -> String {
    let letters = typed.chars().filter(|c| !c.is_whitespace());
    letters.map(|c| if c == '_' { '-' } else { c.to_ascii_lowercase() }).collect()
}

/// Does what [`keyword`] does for op types, in which `top_k` is `TopK`.
pub(crate) fn op_keyword(typed: &str) -> String {
    keyword(typed).replace('-', "")
}

/// Names the layer that ops or tensors of these names are in: their scope up to its first number, with
/// `*` for a number in which they differ.
pub(crate) fn layer_of(names: &[&str]) -> String {
    let is_digit = |c: char| c.is_ascii_digit();
    let layer = |name: &str| {
        let (scope, _) = name.rsplit_once('/').unwrap_or_default();
        let scope: Vec<_> = scope.split('/').collect();
        let first = usize::from(name.starts_with('/'));
        let last = scope.iter().position(|part| part.contains(is_digit)).unwrap_or(first);
        scope[..scope.len().min(last + 1)].join("/")
    };
    let layers: Vec<_> = names.iter().map(|name| layer(name)).collect();
    let stem = |layer: &String| layer.trim_end_matches(is_digit).to_owned();
    match layers.last() {
        Some(last) if layers.iter().all(|layer| layer == last) => last.clone(),
        Some(last) if layers.iter().all(|layer| stem(layer) == stem(last)) => stem(last) + "*",
        _ => String::new(),
    }
}

/// Ends a message about an unknown name: the nearest known one, or else a list.
pub(crate) fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 12;
    const LONGEST_COMPARED: usize = 200;
    let known: Vec<&str> = known.into_iter().collect();
    let typed = keyword(typed);
    let nearest = known
        .iter()
        .filter(|name| name.len().max(typed.len()) <= LONGEST_COMPARED)
        .map(|name| (strsim::osa_distance(&typed, &keyword(name)), name))
        .min_by_key(|&(distance, _)| distance);
    match nearest {
        None if known.is_empty() => "there are none".into(),
        Some((distance, name)) if distance <= typed.len() / 3 => format!("did you mean `{name}`?"),
        _ => {
            let listed: Vec<String> =
                known.iter().take(LISTED).map(|name| format!("`{name}`")).collect();
            let more = if known.len() > LISTED { ", ..." } else { "" };
            format!("choose from {}{more}", listed.join(", "))
        }
    }
}

/// What the one `*` of a pattern stands for in a name, if the name matches. With no `*`, only the name
/// itself does.
pub(crate) fn matched_by_star<'a>(pattern: &str, name: &'a str) -> Option<&'a str> {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start)?.strip_suffix(end),
        None => (pattern == name).then_some(""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_gets_one_name_and_a_far_one_gets_the_list() {
        assert_eq!(suggest("axsi", ["axis", "stable"]), "did you mean `axis`?");
        assert_eq!(suggest("quick", ["merge", "bitonic"]), "choose from `merge`, `bitonic`");
        assert_eq!(keyword(" Axis_Last: 0"), "axis-last:0");
    }

    #[test]
    fn only_layers_that_differ_in_their_number_share_a_name() {
        assert_eq!(layer_of(&["/layer.0/a/Add", "/layer.11/b/Add"]), "/layer.*");
        assert_eq!(layer_of(&["/head/Add", "/layer.1/Add"]), "");
    }
}
