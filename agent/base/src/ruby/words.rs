//! Reads names, keywords, labels, symbols, variables and numbers.

use super::lexer::{Expecting, Lexer};
use super::token::{Gap, Kind, is_space, is_word_character, starts_word};

const KEYWORDS: [&str; 18] = [
    "and", "begin", "break", "case", "do", "else", "elsif", "ensure", "if", "next", "or", "rescue", "return", "then",
    "unless", "until", "when", "while",
];
/// After these, operators are names, or newlines follow other rules.
const UNSUPPORTED_KEYWORDS: [&str; 3] = ["alias", "undef", "in"];
/// With these, a program can tell how its source is laid out.
const REFLECTIVE_WORDS: [&str; 9] = [
    "__END__",
    "__LINE__",
    "backtrace",
    "backtrace_locations",
    "caller",
    "caller_locations",
    "const_source_location",
    "lineno",
    "source_location",
];
const OPERATOR_SYMBOLS: [&str; 13] = ["[]=", "[]", "<=>", "===", "==", "=~", "<<", "**", "+", "-", "*", "&", "|"];

impl Lexer<'_> {
    pub fn word(&mut self) -> Option<Kind> {
        let is_name = self.needs_name();
        let start = self.at;
        self.name(is_name && self.in_method_name)?;
        let word = &self.source[start..self.at];
        // If `desc` is only ever given a string, it is no local variable, and `desc <<TEXT` starts a heredoc.
        let argument = self.rest().strip_prefix([' ', '\t']).unwrap_or_default().trim_start_matches([' ', '\t']);
        let has_string = argument.starts_with(['\'', '"']) || argument.starts_with("<<");
        if REFLECTIVE_WORDS.contains(&word) || word == "desc" && (is_name || !has_string) {
            return None;
        }
        if !self.rest().starts_with("::") && self.skip(":") {
            return self.end_of_label();
        }
        match word {
            _ if is_name => Some(Kind::Word),
            _ if UNSUPPORTED_KEYWORDS.contains(&word) => None,
            _ if KEYWORDS.contains(&word) => Some(Kind::Keyword),
            _ => Some(Kind::Word),
        }
    }

    fn name(&mut self, may_be_setter: bool) -> Option<()> {
        self.skip_while(is_word_character);
        if self.skip("?") || self.skip("!") {
            // In `a!=b` the mark belongs to the operator.
            return (!self.rest().starts_with('=')).then_some(());
        }
        let rest = self.rest();
        let is_operator = ["=~", "=>", "=="].iter().any(|operator| rest.starts_with(operator));
        if may_be_setter && (!is_operator || rest.starts_with("==>")) {
            self.skip("=");
        }
        Some(())
    }

    /// Without a space, the colon might start a symbol.
    fn end_of_label(&self) -> Option<Kind> {
        self.rest().starts_with(|next| is_space(next) || ",)}".contains(next)).then_some(Kind::Label)
    }

    pub fn after_colon(&mut self, gap: Gap, expecting: Expecting) -> Option<Kind> {
        self.skip(":");
        let rest = self.rest();
        if gap == Gap::None && expecting == Expecting::Operator {
            return self.end_of_label();
        }
        match rest.chars().next()? {
            next if is_space(next) => return Some(Kind::Operator),
            '\'' | '"' => drop(self.quoted()?),
            '@' => drop(self.variable()?),
            next if starts_word(next) => {
                self.name(true)?;
                // After a value, the colon may be that of `a ? b :c`, and the name a keyword or a variable to set.
                let name = &rest[..rest.len() - self.rest().len()];
                let is_keyword = name == "def" || KEYWORDS.contains(&name) || UNSUPPORTED_KEYWORDS.contains(&name);
                let is_special =
                    is_keyword || name.ends_with('=') || name == "desc" || REFLECTIVE_WORDS.contains(&name);
                if is_special && expecting != Expecting::Expression {
                    return None;
                }
            }
            _ if expecting == Expecting::Expression => {
                self.skip(OPERATOR_SYMBOLS.into_iter().find(|name| rest.starts_with(name))?);
                if !self.rest().starts_with([',', ')', ']']) {
                    return None;
                }
            }
            _ => return None,
        }
        Some(Kind::Word)
    }

    pub fn variable(&mut self) -> Option<Kind> {
        let is_global = self.rest().starts_with('$');
        self.skip(if self.rest().starts_with("@@") { "@@" } else { &self.rest()[..1] });
        let name = self.skip_while(is_word_character);
        let is_valid = match name {
            "" => is_global && "!?~:$".contains(self.next_character()?),
            _ => name.starts_with(starts_word) || is_global && name.bytes().all(|byte| byte.is_ascii_digit()),
        };
        is_valid.then_some(Kind::Value)
    }

    pub fn number(&mut self) -> Option<Kind> {
        if self.skip("0x") || self.skip("0o") {
            self.skip_while(|digit| digit.is_ascii_hexdigit() || digit == '_');
        } else {
            self.skip_while(|digit| digit.is_ascii_digit() || digit == '_');
            let fraction = self.rest().strip_prefix('.').unwrap_or_default();
            if fraction.starts_with(|digit: char| digit.is_ascii_digit()) {
                self.skip(".");
                self.skip_while(|digit| digit.is_ascii_digit());
            }
        }
        (!self.rest().starts_with(is_word_character)).then_some(Kind::Value)
    }
}
