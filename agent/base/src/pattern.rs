//! The two kinds of pattern in catalogs: Ruby's regular expressions and its `fnmatch` globs.

use anyhow::{Result, anyhow, bail, ensure};
use fancy_regex::{Regex, RegexBuilder};

/// As in Ruby.
const MOST_REPEATS: u32 = 100_000;

/// Compiles a pattern as Ruby reads it: `^` and `$` match at every line, `(?m)` lets a dot match a newline,
/// and `\d`, `\w` and `\s` are ASCII only.
pub fn ruby_regex(pattern: &str) -> Result<Regex> {
    let compile = |translated: String| {
        ensure!(!names_huge_group(&translated), "a group number is too big");
        Ok(RegexBuilder::new(&translated).oniguruma_mode(true).multi_line(true).build()?)
    };
    translate(pattern)
        .and_then(compile)
        .map_err(|error| anyhow!("/{pattern}/ is not a valid regular expression: {error}"))
}

/// `counts` is what follows an opening brace.
fn repeats_too_often(counts: &str) -> bool {
    let end = counts.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(counts.len());
    counts[..end].split(',').take(2).any(|count| !count.is_empty() && !matches!(count.parse(), Ok(0..=MOST_REPEATS)))
}

/// The compiler takes memory for every group up to the one that is named, and aborts if there is not that much.
fn names_huge_group(pattern: &str) -> bool {
    let is_huge = |rest: &str| {
        let digits = rest.trim_start_matches(['<', '>', '\'', '{', '=', '+', '-', '0']);
        digits.bytes().take_while(u8::is_ascii_digit).count() > 5
    };
    [r"\g", r"\k", "(?(", "(?P=", "(?P>", "(?&"].iter().any(|marker| pattern.split(marker).skip(1).any(is_huge))
}

fn translate(pattern: &str) -> Result<String> {
    let mut out = String::new();
    let mut rest = pattern;
    let mut class_depth = 0_usize;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' => {
                let escaped = rest.chars().next();
                rest = &rest[escaped.map_or(0, char::len_utf8)..];
                out.push_str(&match escaped {
                    Some('d') => "[0-9]".into(),
                    Some('D') => "[^0-9]".into(),
                    Some('w') => "[0-9A-Za-z_]".into(),
                    Some('W') => "[^0-9A-Za-z_]".into(),
                    Some('s') => r"[\t-\r\x20]".into(),
                    Some('S') => r"[^\t-\r\x20]".into(),
                    Some('h') => "[0-9A-Fa-f]".into(),
                    Some('H') => "[^0-9A-Fa-f]".into(),
                    Some('Z') if class_depth == 0 => r"(?=\n?\z)".into(),
                    Some(c) if !c.is_ascii_alphanumeric() => format!(r"\x{{{:x}}}", u32::from(c)),
                    Some(c) => format!("\\{c}"),
                    None => "\\".into(),
                });
            }
            '(' if class_depth == 0 && rest.starts_with('?') => {
                let length = rest[1..].find(|c| !"imx-".contains(c)).map_or(0, |at| at + 1);
                out.push('(');
                out.push_str(&rest[..length].replace('m', "s"));
                rest = &rest[length..];
            }
            '{' if class_depth == 0 && !out.ends_with(r"\u") && repeats_too_often(rest) => {
                bail!("a repeat count is above {MOST_REPEATS}")
            }
            _ => {
                class_depth = match c {
                    '[' => class_depth + 1,
                    ']' if !out.ends_with('[') && !out.ends_with("[^") => class_depth.saturating_sub(1),
                    _ => class_depth,
                };
                out.push(c);
            }
        }
    }
    Ok(out)
}

/// How a glob treats slashes and leading dots; Ruby's `FNM_PATHNAME` and `FNM_DOTMATCH`.
#[derive(Clone, Copy, Default)]
pub struct GlobRules {
    /// Wildcards stop at `/`, and `**/` matches any number of directories.
    pub by_component: bool,
    /// Wildcards match a leading dot.
    pub match_hidden: bool,
}

/// Ruby's `File.fnmatch?`. Braces are plain text there.
pub fn glob_matches(pattern: &str, path: &str, rules: GlobRules) -> bool {
    if rules.by_component {
        let patterns: Vec<_> = pattern.split('/').collect();
        let names: Vec<_> = path.split('/').collect();
        components_match(&patterns, &names, rules)
    } else {
        name_matches(pattern, path, rules)
    }
}

fn components_match(mut patterns: &[&str], mut names: &[&str], rules: GlobRules) -> bool {
    // As with the stars within a name, only the latest `**` gives way.
    let mut last_stars: Option<(&[&str], &[&str])> = None;
    loop {
        (patterns, names) = match (patterns, names, last_stars) {
            ([], [], _) => return true,
            (["**", rest @ ..], [_, ..], _) if !rest.is_empty() => *last_stars.insert((rest, names)),
            ([pattern, rest @ ..], [name, deeper @ ..], _) if name_matches(pattern, name, rules) => (rest, deeper),
            (_, _, Some((rest, [skipped, deeper @ ..]))) if rules.match_hidden || !skipped.starts_with('.') => {
                *last_stars.insert((rest, deeper))
            }
            _ => return false,
        };
    }
}

fn name_matches(mut pattern: &str, mut name: &str, rules: GlobRules) -> bool {
    if !rules.match_hidden && name.starts_with('.') && !pattern.trim_start_matches('\\').starts_with('.') {
        return false;
    }
    // Only the latest star ever needs to give way, which keeps hostile patterns from taking exponential time.
    let mut last_star: Option<(&str, &str)> = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            pattern = rest;
            last_star = Some((rest, name));
            continue;
        }
        let Some(next) = name.chars().next() else { return pattern.is_empty() };
        if let Some(rest) = consume(pattern, next) {
            pattern = rest;
            name = &name[next.len_utf8()..];
        } else if let Some((after_star, from)) = last_star {
            pattern = after_star;
            name = &from[from.chars().next().map_or(0, char::len_utf8)..];
            last_star = Some((pattern, name));
        } else {
            return false;
        }
    }
}

/// The rest of `pattern`, if its first element matches `wanted`.
fn consume(pattern: &str, wanted: char) -> Option<&str> {
    let mut chars = pattern.chars();
    let matched = match chars.next()? {
        '?' => true,
        '\\' => chars.next().unwrap_or('\\') == wanted,
        '[' => {
            let negated = chars.as_str().starts_with(['!', '^']) && chars.next().is_some();
            let literal =
                |chars: &mut std::str::Chars| chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) });
            let mut found = false;
            while !chars.as_str().starts_with(']') {
                let low = literal(&mut chars)?;
                let is_range = chars.as_str().starts_with('-') && !chars.as_str().starts_with("-]");
                let high = if is_range { chars.next().and_then(|_| literal(&mut chars))? } else { low };
                found |= (low..=high).contains(&wanted) || wanted == low || wanted == high;
            }
            chars.next();
            found != negated
        }
        plain => plain == wanted,
    };
    matched.then_some(chars.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regular_expressions_mean_what_they_do_in_ruby() {
        let cases = [
            (r"^b$", "a\nb\nc", true),
            (r"a.b", "a\nb", false),
            (r"(?m)a.b", "a\nb", true),
            (r"(?-mix:a.b)", "a\nb", false),
            (r"^\w+$", "größe", false),
            (r"^[\w-]+\s\h+\Z", "a-b ff\n", true),
            (r"^\#?\ *\<x\>\/", "# <x>/", true),
            (r"[{100001}]\{100001}a{0000002,}", "1{100001}aa", true),
            (r"^(?!no)[[:alpha:]]+(?<tail>\d)", "yes1", true),
        ];
        for (pattern, text, expected) in cases {
            assert_eq!(ruby_regex(pattern).unwrap().is_match(text).unwrap(), expected, "{pattern}");
        }
        assert!(ruby_regex("(").is_err());
        for repeat in ["{100001}", "{1,100001}", "{18446744073709551615}"] {
            assert!(ruby_regex(&format!(r"(a)\1a{repeat}")).unwrap_err().to_string().ends_with("above 100000"));
        }
        for reference in [r"\gN", r"\g<N>", r"\g'+N'", r"\k<N>", "(?(N)a)", "(?(<N>)a)", "(?P>N)", "(?P=N)"] {
            assert!(
                ruby_regex(&format!("(a){}", reference.replace('N', "12297829382473034410"))).is_err(),
                "{reference}"
            );
        }
    }

    #[test]
    fn globs_mean_what_they_do_in_ruby() {
        let paths = GlobRules { by_component: true, match_hidden: true };
        let cases = [
            ("*.tmp", ".a.tmp", GlobRules::default(), false),
            ("*.tmp", ".a.tmp", paths, true),
            ("*.tmp", "a/b.tmp", paths, false),
            ("**/*.tmp", "a/b/c.tmp", paths, true),
            ("{a,b}", "a", paths, false),
            ("[!a-c]?\\*", "dx*", paths, true),
            ("a*b*c", "axxbxxbc", paths, true),
            ("[a", "a", paths, false),
            ("**/a/**/b", "a/a/c/b", paths, true),
            ("**/b", "a/.c/b", GlobRules { match_hidden: false, ..paths }, false),
            ("a/**", "a/b/c", paths, false),
            (&("**/a/".repeat(30) + "b"), &"a/".repeat(200), paths, false),
        ];
        for (pattern, path, rules, expected) in cases {
            assert_eq!(glob_matches(pattern, path, rules), expected, "{pattern} {path}");
        }
    }
}
