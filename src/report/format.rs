//! Numbers, names, paragraphs and long lists as text.

use std::cmp::Reverse;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::tensor::{Array, DType};

/// Text reports fit in this many columns.
pub(crate) const WIDTH: usize = 100;

/// Writes a count with commas between its thousands.
pub(crate) fn count(number: impl TryInto<u64>) -> String {
    let digits = number.try_into().unwrap_or(u64::MAX).to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Writes a count and its noun, which takes an `s` unless the count is 1.
pub(crate) fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    let number = count(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub(crate) fn bytes(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(4) {
        0 => format!("{bytes} B"),
        power => format!(
            "{:.1} {}iB",
            bytes as f64 / (1u64 << (10 * power)) as f64,
            ["K", "M", "G", "T"][power as usize - 1]
        ),
    }
}

/// Writes a large count to three or four digits.
pub(crate) fn magnitude(number: u64) -> String {
    match (number.max(1).ilog10() / 3).min(5) {
        0 | 1 => count(number),
        power => format!(
            "{:.1} {}",
            number as f64 / 1e3f64.powi(power as i32),
            ["M", "G", "T", "P"][power as usize - 2]
        ),
    }
}

pub(crate) fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Says how many times `base` a figure is.
pub(crate) fn ratio(figure: u64, base: u64) -> String {
    match figure as f64 / base as f64 {
        _ if figure == base => "1.00x".to_owned(),
        _ if base == 0 => "-".to_owned(),
        ratio if ratio >= 100.0 => format!("{}x", count(ratio.round() as u64)),
        ratio if ratio < 0.01 && figure > 0 => format!("1/{}", count(base / figure)),
        ratio => format!("{ratio:.2}x"),
    }
}

pub(crate) fn duration(cycles: u64, clock_hz: u64) -> String {
    match cycles as f64 * 1e6 / clock_hz as f64 {
        micros if micros < 1e3 => format!("{micros:.1} µs"),
        micros if micros < 1e6 => format!("{:.2} ms", micros / 1e3),
        micros => format!("{:.2} s", micros / 1e6),
    }
}

/// Escapes whatever a terminal would act on, in a name from a user's file.
pub(crate) fn printable(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .flat_map(|c| if is_unsafe(c) { c.escape_default().collect() } else { vec![c] })
        .collect()
}

/// Cuts the middle out of text that is too wide, since long names differ at both ends.
pub(crate) fn shortened(text: &str, width: usize) -> String {
    shortened_after(text, width, width / 3)
}

/// Keeps at most `head` columns before the cut. A number goes whole, since a part would read as another.
pub(super) fn shortened_after(text: &str, width: usize, head: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let take = |letters: &mut dyn Iterator<Item = char>, mut room: usize| -> Vec<char> {
        let mut letters = letters.peekable();
        let mut taken = Vec::new();
        while let Some(letter) = letters.next_if(|c| c.width().unwrap_or(0) <= room) {
            room -= letter.width().unwrap_or(0);
            taken.push(letter);
        }
        let cuts_before_digit = letters.peek().is_some_and(char::is_ascii_digit);
        if cuts_before_digit && let Some(last) = taken.iter().rposition(|c| !c.is_ascii_digit()) {
            taken.truncate(last + 1);
        }
        taken
    };
    let tail = take(&mut text.chars().rev(), width.saturating_sub(head + 1));
    take(&mut text.chars(), head).into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// Makes a paragraph that ends in a line break, with `indent` before each line but the first.
pub(crate) fn wrapped(text: &str, indent: &str) -> String {
    let mut lines = String::new();
    let mut column = 0;
    for (index, word) in printable(text).split(' ').enumerate() {
        if index > 0 && column + 1 + word.width() > WIDTH {
            lines += "\n";
            lines += indent;
            column = indent.len();
        } else if index > 0 {
            lines += " ";
            column += 1;
        }
        lines += word;
        column += word.width();
    }
    lines + "\n"
}

/// Writes one element to about four significant digits.
pub(crate) fn element(value: f64, dtype: DType) -> String {
    match dtype {
        DType::Bool => (value != 0.0).to_string(),
        _ if !dtype.has_fractions()
            || !value.is_finite()
            || (value.fract() == 0.0 && value.abs() < 1e6) =>
        {
            value.to_string()
        }
        _ if (1e-3..1e6).contains(&value.abs()) => {
            let decimals = (3 - value.abs().log10().floor() as i32).max(0) as usize;
            let text = format!("{value:.decimals$}");
            if decimals > 0 {
                text.trim_end_matches('0').trim_end_matches('.').to_owned()
            } else {
                text
            }
        }
        _ => format!("{value:.3e}"),
    }
}

/// Writes each element of an array. Integers are exact, where an f64 would round them.
pub(crate) fn elements(array: &Array) -> Vec<String> {
    if array.dtype().is_integer() {
        return array.integers().iter().map(i128::to_string).collect();
    }
    array.numbers().into_iter().map(|value| element(value, array.dtype())).collect()
}

/// Writes the first `most` elements of an array.
pub(crate) fn first_elements(array: &Array, most: usize) -> String {
    let dtype = array.dtype();
    let shown = array.kind().len().min(most);
    let head =
        Array::from_bytes(dtype, &[shown], array.bytes().slice(..shown * dtype.host_bytes()));
    let mut parts: Vec<String> = head.iter().flat_map(elements).collect();
    if shown < array.kind().len() {
        parts.push("…".to_owned());
    }
    parts.join(" ")
}

/// Picks the `most` heaviest of the indices below `len`, and gives them in ascending order.
pub(crate) fn largest<W: Ord>(len: usize, most: usize, weight: impl Fn(usize) -> W) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..len).collect();
    indices.sort_by_key(|&index| Reverse(weight(index)));
    indices.truncate(most);
    indices.sort_unstable();
    indices
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_well() {
        assert_eq!(
            [count(999), count(1_234_567), bytes(638_976)],
            ["999", "1,234,567", "624.0 KiB"]
        );
        let shown = [0.123456, -2.5, 1e-7, 3.0].map(|value| element(value, DType::F32));
        assert_eq!(shown, ["0.1235", "-2.5", "1.000e-7", "3"]);
    }

    #[test]
    fn names_cannot_drive_a_terminal_or_overrun_a_column() {
        assert_eq!(printable("a\u{1b}[2J\n"), "a\\u{1b}[2J\\n");
        assert_eq!(shortened("/encoder/layer.0/MatMul", 12), "/enc…/MatMul");
        assert_eq!(shortened("n{93,103,113,123,133}", 9), "n{…,133}");
    }
}
