//! Guesses what a mistyped name was meant to be.

/// The candidate that is within a typing slip of `typed`, or else the only one that starts with it.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| name.to_lowercase().replace('-', "_");
    let typed = plain(typed);
    let most_slips = (typed.chars().count() / 3).clamp(1, 3);
    let mut best = None;
    let mut completions = Vec::new();
    for candidate in candidates {
        let known = plain(candidate);
        if typed.len() > 2 && known.starts_with(&typed) {
            completions.push(candidate);
        }
        if known.len().abs_diff(typed.len()) <= most_slips {
            let slips = strsim::osa_distance(&typed, &known);
            if slips <= most_slips && best.is_none_or(|(fewest, _)| slips < fewest) {
                best = Some((slips, candidate));
            }
        }
    }
    best.map(|(_, name)| name).or(completions.first().copied().filter(|_| completions.len() == 1))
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
