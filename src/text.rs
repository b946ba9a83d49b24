//! Wording helpers, and the one place that makes users' text safe to show.

use std::fmt::Display;

/// Whether a terminal or log viewer would act on `c` instead of showing it.
pub fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with everything that could be acted on spelled out.
pub fn plain(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    // CI runners obey `##[command]` anywhere in a line.
    out.replace("##[", "##\\[")
}

/// `text` as one word of a POSIX shell's command.
pub fn shell_word(text: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_./=:".contains(c);
    if !text.is_empty() && text.chars().all(is_safe) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A `listing` in parentheses, to follow a sentence. Empty if there are no items.
pub fn aside(items: impl IntoIterator<Item = impl Display>) -> String {
    match listing(items) {
        none if none.is_empty() => none,
        names => format!(" ({names})"),
    }
}

/// An error and its causes on one line. Libraries often quote a cause and also hand it on.
pub fn with_causes(error: &anyhow::Error) -> String {
    let causes = error.chain().skip(1).map(ToString::to_string);
    let join =
        |line: String, cause| if line.contains(&cause) { line } else { format!("{line}: {cause}") };
    causes.fold(error.to_string(), join)
}

/// At most `limit` characters of `text`, with dots where it was cut.
pub fn clip(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(3)).chain("...".chars()).collect()
}

/// "1 pod", "2 pods".
pub fn count<N: Display + PartialEq + From<u8>>(n: N, noun: &str) -> String {
    let ending = if n == N::from(1) { "" } else { "s" };
    format!("{n} {noun}{ending}")
}

/// "a", "a and b", "a, b, c and 4 more".
pub fn listing<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    listing_of(items, 0)
}

/// The same, where there are `unnamed` further items.
pub fn listing_of<T: Display>(items: impl IntoIterator<Item = T>, unnamed: usize) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(3).map(|item| item.to_string()).collect();
    match items.count() + unnamed {
        0 => {}
        more => shown.push(format!("{more} more")),
    }
    match shown.pop() {
        Some(last) if !shown.is_empty() => format!("{} and {last}", shown.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// "a, b, c and 4 more", with up to `most` items named.
pub fn abridged<T: Display>(items: &[T], most: usize) -> String {
    let named = Vec::from_iter(items.iter().take(most).map(T::to_string)).join(", ");
    match items.len().saturating_sub(most) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// "4m 10s". From an hour up, it is rounded to two units.
pub fn spoken(seconds: u64) -> String {
    let unit = match seconds {
        ..3600 => 1,
        3600..86_400 => 60,
        _ => 3600,
    };
    let rounded = seconds.saturating_add(unit / 2) / unit * unit;
    humantime::format_duration(std::time::Duration::from_secs(rounded)).to_string()
}

/// Sorts names as people expect: node-2 before node-10.
pub fn natural_key(name: &str) -> Vec<(usize, &[u8])> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run)).collect()
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = clip(word, 100).to_lowercase();
    candidates.into_iter().min_by_key(|name| {
        let name = name.to_lowercase();
        (!name.contains(&word), strsim::damerau_levenshtein(&word, &name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_cannot_act() {
        for (given, shown) in [
            ("café", "café"),
            ("a\n::error::b", "a\\n::error::b"),
            ("\u{1b}[2J\u{9b}", "\\u{1b}[2J\\u{9b}"),
            ("\u{202e}", "\\u{202e}"),
            ("##[error]", "##\\[error]"),
        ] {
            assert_eq!(plain(given), shown);
        }
    }

    #[test]
    fn listings_stay_short() {
        assert_eq!(listing(1..=1), "1");
        assert_eq!(listing(1..=3), "1, 2 and 3");
        assert_eq!(listing(1..=9), "1, 2, 3 and 6 more");
        assert_eq!(clip("ééééé", 4), "é...");
    }
}
