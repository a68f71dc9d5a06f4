//! How one line of an INI file is read, with the separators that a resource gives.

#[derive(Clone)]
pub struct Dialect {
    pub separator: String,
    pub section_prefix: String,
    pub section_suffix: String,
    pub indent_char: String,
    pub indent_width: Option<usize>,
}

pub struct Setting<'a> {
    pub indent: usize,
    pub key: &'a str,
    /// The line up to the value.
    pub lead: &'a str,
    pub value: &'a str,
}

impl Dialect {
    pub fn heading<'a>(&self, text: &'a str) -> Option<&'a str> {
        let rest = text.trim_ascii().strip_prefix(&self.section_prefix)?;
        if !self.section_prefix.is_empty() && !self.section_suffix.is_empty() {
            for (at, suffix) in rest.match_indices(&self.section_suffix) {
                let is_before_comment = rest[at + suffix.len()..].trim_ascii_start().starts_with(['#', ';']);
                if is_before_comment {
                    return Some(&rest[..at]);
                }
            }
        }
        rest.strip_suffix(&self.section_suffix)
    }

    /// A setting that is commented out.
    pub fn example<'a>(&self, text: &'a str) -> Option<Setting<'a>> {
        self.setting(text.trim_ascii_start().strip_prefix(['#', ';'])?.trim_start_matches(['#', ';']))
    }

    pub fn setting<'a>(&self, text: &'a str) -> Option<Setting<'a>> {
        let body = text.trim_ascii_start();
        let first = body.chars().next().filter(|c| !"#;".contains(*c))?.len_utf8();
        let (key, after) = match self.separator.trim_ascii() {
            "" => body.split_at(body.find([' ', '\t']).unwrap_or(body.len())),
            separator => {
                let at = first + body[first..].find(separator)?;
                (body[..at].trim_ascii_end(), &body[at + separator.len()..])
            }
        };
        let lead = &text[..text.len() - after.trim_ascii_start().len()];
        Some(Setting { indent: text.len() - body.len(), key, lead, value: after.trim_ascii() })
    }
}

#[cfg(test)]
pub fn usual_dialect() -> Dialect {
    Dialect {
        separator: " = ".into(),
        section_prefix: "[".into(),
        section_suffix: "]".into(),
        indent_char: " ".into(),
        indent_width: None,
    }
}
