//! Guesses what a mistyped name was meant to be.

/// The candidate that is within a typo of `typed`, or else the only one that starts with it.
fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| name.to_lowercase().replace('-', "_");
    let typed = plain(typed);
    let most_edits = (typed.chars().count() / 3).clamp(1, 3);
    let mut best = None;
    let mut completions = Vec::new();
    for candidate in candidates {
        let known = plain(candidate);
        if typed.len() > 2 && known.starts_with(&typed) {
            completions.push(candidate);
        }
        if known.len().abs_diff(typed.len()) <= most_edits {
            let edits = strsim::osa_distance(&typed, &known);
            if edits <= most_edits && best.is_none_or(|(fewest, _)| edits < fewest) {
                best = Some((edits, candidate));
            }
        }
    }
    match (best, &completions[..]) {
        (Some((_, name)), _) | (None, &[name]) => Some(name),
        _ => None,
    }
}

/// `; did you mean PREFIXname?`, or `otherwise` if no candidate is close.
pub fn suggestion<'a>(
    typed: &str,
    prefix: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    otherwise: &str,
) -> String {
    closest(typed, candidates).map_or_else(|| otherwise.to_owned(), |name| format!("; did you mean {prefix}{name}?"))
}
