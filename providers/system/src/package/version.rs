//! How dpkg and rpm order versions, and the versions that `ensure` can ask for.

use std::cmp::Ordering;

use ragent_api::{Result, Value, bail, ensure};
use ragent_base::pattern::{GlobRules, glob_matches};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheme {
    Debian,
    Rpm,
}

/// `[epoch:]upstream[-release]`
struct Version<'a> {
    epoch: Option<&'a str>,
    upstream: &'a str,
    release: Option<&'a str>,
}

impl<'a> Version<'a> {
    fn parse(text: &'a str) -> Self {
        let (epoch, rest) = match text.split_once(':') {
            Some((epoch, rest)) if epoch.bytes().all(|byte| byte.is_ascii_digit()) => (Some(epoch), rest),
            _ => (None, text),
        };
        match rest.rsplit_once('-') {
            Some((upstream, release)) => Self { epoch, upstream, release: Some(release) },
            None => Self { epoch, upstream: rest, release: None },
        }
    }
}

impl Scheme {
    /// For rpm, a side without a release stands for any release.
    pub fn compare(self, left: &str, right: &str) -> Ordering {
        let left = Version::parse(left);
        let right = Version::parse(right);
        let epochs = compare_numbers(left.epoch.unwrap_or("").as_bytes(), right.epoch.unwrap_or("").as_bytes());
        let upstream = match self {
            Self::Debian => compare_debian(left.upstream, right.upstream),
            Self::Rpm => compare_rpm(left.upstream, right.upstream),
        };
        let releases = match (self, left.release, right.release) {
            (Self::Debian, left, right) => compare_debian(left.unwrap_or(""), right.unwrap_or("")),
            (Self::Rpm, Some(left), Some(right)) => compare_rpm(left, right),
            (Self::Rpm, _, _) => Ordering::Equal,
        };
        epochs.then(upstream).then(releases)
    }

    /// As `compare`, but for rpm a `wanted` without an epoch stands for any epoch.
    pub fn compare_wanted(self, wanted: &str, actual: &str) -> Ordering {
        self.compare(wanted, self.comparable(wanted, actual))
    }

    fn comparable<'a>(self, wanted: &str, actual: &'a str) -> &'a str {
        if self == Self::Rpm && Version::parse(wanted).epoch.is_none() { without_epoch(actual) } else { actual }
    }
}

/// Cuts the leading bytes that pass `test` off `text`.
fn take<'a>(text: &mut &'a [u8], test: impl Fn(&u8) -> bool) -> &'a [u8] {
    let (taken, rest) = text.split_at(text.iter().take_while(|byte| test(byte)).count());
    *text = rest;
    taken
}

fn compare_numbers(mut left: &[u8], mut right: &[u8]) -> Ordering {
    take(&mut left, |digit| *digit == b'0');
    take(&mut right, |digit| *digit == b'0');
    (left.len(), left).cmp(&(right.len(), right))
}

fn compare_debian(left: &str, right: &str) -> Ordering {
    let mut left = left.as_bytes();
    let mut right = right.as_bytes();
    let mut order = Ordering::Equal;
    while order.is_eq() && !(left.is_empty() && right.is_empty()) {
        let texts = take_weights(&mut left).cmp(&take_weights(&mut right));
        let numbers = compare_numbers(take(&mut left, u8::is_ascii_digit), take(&mut right, u8::is_ascii_digit));
        order = texts.then(numbers);
    }
    order
}

/// Cuts off what precedes the next digit. A tilde sorts before the end, then come letters, then all else.
fn take_weights(text: &mut &[u8]) -> Vec<i32> {
    let weight = |byte: &u8| match byte {
        b'~' => -1,
        letter if letter.is_ascii_alphabetic() => i32::from(*letter),
        other => i32::from(*other) + 256,
    };
    take(text, |byte| !byte.is_ascii_digit()).iter().map(weight).chain([0]).collect()
}

fn compare_rpm(left: &str, right: &str) -> Ordering {
    /// In ascending order.
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Segment<'a> {
        Tilde,
        End,
        Caret,
        Letters(&'a [u8]),
        Number(usize, &'a [u8]),
    }
    fn segments(text: &str) -> Vec<Segment<'_>> {
        let mut rest = text.as_bytes();
        let mut found = Vec::new();
        while let Some(first) = rest.first() {
            if first.is_ascii_digit() {
                take(&mut rest, |digit| *digit == b'0');
                let digits = take(&mut rest, u8::is_ascii_digit);
                found.push(Segment::Number(digits.len(), digits));
            } else if first.is_ascii_alphabetic() {
                found.push(Segment::Letters(take(&mut rest, u8::is_ascii_alphabetic)));
            } else {
                match first {
                    b'~' => found.push(Segment::Tilde),
                    b'^' => found.push(Segment::Caret),
                    _ => {}
                }
                rest = &rest[1..];
            }
        }
        found.push(Segment::End);
        found
    }
    segments(left).cmp(&segments(right))
}

/// One version, a wildcard such as `2.4*`, or a range such as `>=1.2 <2`.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    pub text: String,
    /// Each limit, with how a version may compare to it. Empty unless this is a range.
    bounds: Vec<(String, &'static [Ordering])>,
}

impl Requirement {
    pub fn parse(text: &str) -> Result<Self> {
        use Ordering::{Equal, Greater, Less};
        let shown = Value::from(text);
        let mut bounds = Vec::new();
        let words: Vec<_> = text.split_whitespace().collect();
        ensure!(!words.is_empty(), "Parameter ensure must not be empty");
        for word in &words {
            let version = word.trim_start_matches(['<', '>', '=']);
            let plain = version.starts_with(|c: char| c.is_ascii_alphanumeric())
                && version.chars().all(|c| c.is_ascii_alphanumeric() || ".+-~:_^*".contains(c));
            let allowed: &[Ordering] = match &word[..word.len() - version.len()] {
                "" if plain && words.len() == 1 => continue,
                ">" if plain => &[Greater],
                ">=" if plain => &[Greater, Equal],
                "<" if plain => &[Less],
                "<=" if plain => &[Less, Equal],
                _ => bail!("Parameter ensure must be a state, a version or a range such as '>=1.2 <2', not {shown}"),
            };
            bounds.push((version.to_owned(), allowed));
        }
        Ok(Self { text: text.trim().to_owned(), bounds })
    }

    /// Whether the text names one version, which can go to the package manager as it is.
    pub fn is_exact(&self) -> bool {
        self.bounds.is_empty() && !self.text.contains('*')
    }

    pub fn admits(&self, scheme: Scheme, version: &str) -> bool {
        if self.is_exact() {
            scheme.compare_wanted(&self.text, version).is_eq()
        } else if self.bounds.is_empty() {
            glob_matches(&self.text, scheme.comparable(&self.text, version), GlobRules::default())
        } else {
            self.bounds.iter().all(|(limit, allowed)| allowed.contains(&scheme.compare(version, limit)))
        }
    }

    /// The highest of the `offered` versions that will do.
    pub fn best(&self, scheme: Scheme, package: &str, offered: &[&str]) -> Result<String> {
        let admitted = offered.iter().filter(|version| self.admits(scheme, version));
        match admitted.max_by(|left, right| scheme.compare(left, right)) {
            Some(version) => Ok((*version).to_owned()),
            None if offered.is_empty() => bail!("Could not find package {package}"),
            None => bail!("No version of {package} matches '{}'; there are {}", self.text, offered.join(", ")),
        }
    }
}

pub fn without_epoch(version: &str) -> &str {
    Version::parse(version).epoch.map_or(version, |epoch| &version[epoch.len() + 1..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;
    use ragent_api::Command;

    use super::*;

    /// Pairs that share a start, so that their ends decide.
    fn pairs(tail: &'static str, count: usize) -> Vec<(String, String)> {
        let strategy = ("([0-2]:)?[0-2]", tail, tail).prop_map(|(start, a, b)| (format!("{start}{a}"), start + &b));
        let mut runner = TestRunner::deterministic();
        (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
    }

    #[expect(clippy::disallowed_methods, reason = "the real tool is the oracle")]
    fn assert_agrees(scheme: Scheme, pairs: &[(String, String)], oracle: &Command) {
        let answers = ragent_base::process::run(oracle).unwrap().checked().unwrap().text();
        assert_eq!(answers.split_whitespace().count(), pairs.len(), "{answers}");
        for ((left, right), answer) in pairs.iter().zip(answers.split_whitespace()) {
            assert_eq!((scheme.compare(left, right) as i8).to_string(), answer, "{left} against {right}");
        }
    }

    #[test]
    fn debian_versions_sort_as_in_dpkg() {
        let pairs = pairs("[019aZ.+~]{0,4}(-[01a.~]{1,3})?", 200);
        let script = "while read a b; do
            if dpkg --compare-versions $a lt $b; then echo -1
            elif dpkg --compare-versions $a eq $b; then echo 0; else echo 1; fi; done";
        let input: String = pairs.iter().map(|(left, right)| format!("{left} {right}\n")).collect();
        assert_agrees(Scheme::Debian, &pairs, &Command::shell(script).input(input));
    }

    #[test]
    fn rpm_versions_sort_as_in_rpm() {
        let pairs = pairs("[019aZ._~^]{0,4}-[01a.~]{1,3}", 500);
        let queries =
            pairs.iter().map(|(left, right)| format!("--eval=%{{lua:print(rpm.vercmp('{left}','{right}'))}}"));
        assert_agrees(Scheme::Rpm, &pairs, &Command::new("rpm").args(queries));
    }

    #[test]
    fn requirements_admit_what_they_name() {
        let admits = |scheme, wanted, version| Requirement::parse(wanted).unwrap().admits(scheme, version);
        assert!(admits(Scheme::Debian, ">=1.2 <2", "1.10-1") && !admits(Scheme::Debian, ">=1.2 <2", "2-1"));
        assert!(admits(Scheme::Debian, "0:1.0-1", "1.0-1") && !admits(Scheme::Debian, "1.0", "1.0-1"));
        assert!(admits(Scheme::Debian, "1.2*", "1.2.9-1") && !admits(Scheme::Debian, "1.2*", "1.3"));
        assert!(admits(Scheme::Rpm, "1.0", "3:1.0-7.el9") && !admits(Scheme::Rpm, "2:1.0", "3:1.0-7"));
        assert!(!admits(Scheme::Rpm, "<2", "1:1.0-1"));
    }

    #[test]
    fn text_that_is_no_version_is_refused() {
        for text in ["", "=1", "1 2", ">= 1", "--purge", "1;x", ">"] {
            assert!(Requirement::parse(text).is_err(), "{text}");
        }
    }
}
