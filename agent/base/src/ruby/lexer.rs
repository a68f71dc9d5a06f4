//! Splits Ruby source into tokens. Each function gives `None` for what it can't be sure to read as Ruby does.

use super::token::{Gap, Kind, Token, is_space, starts_word};

/// The longest first.
const OPERATORS: [&str; 43] = [
    "**=", "<<=", ">>=", "&&=", "||=", "<=>", "===", "...", "**", "==", "!=", "=~", "!~", "=>", "&&", "||", "<=", ">=",
    "<<", ">>", "..", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "=", "!", "~", "+", "-", "*", "/", "%", "&", "|",
    "^", "<", ">", "?",
];

pub struct Lexer<'a> {
    pub source: &'a str,
    pub at: usize,
    pub tokens: Vec<Token<'a>>,
    pub magic_comments: Vec<&'a str>,
    /// The heredocs whose bodies start in the next line, by their positions in `tokens`.
    pub open_heredocs: Vec<usize>,
    /// How many interpolations this is inside.
    pub depth: usize,
    /// Those that are open.
    brackets: Vec<Bracket>,
    /// From `def` to the end of the method's name.
    pub in_method_name: bool,
}

enum Bracket {
    Round,
    Square,
    Curly,
    /// As in `def name(`.
    Parameters,
    /// As in `name (`. Ruby takes one newline before its end, but not two.
    SpacedArgument,
}

/// What the last token leaves room for.
#[derive(Clone, Copy, PartialEq)]
pub enum Expecting {
    Expression,
    Operator,
    /// It depends on whether the word is a local variable.
    OperatorOrArgument,
}

pub fn lex(source: &str) -> Option<Lexer<'_>> {
    // Some control characters end a program.
    let has_control = source.bytes().any(|byte| byte.is_ascii_control() && !b"\t\r\n".contains(&byte));
    let has_lone_return = source.split('\r').skip(1).any(|after| !after.starts_with('\n'));
    // A named group makes a local variable.
    let captures_desc = source.contains("?<desc>") || source.contains("?'desc'");
    if has_control || has_lone_return || captures_desc {
        return None;
    }
    let mut lexer = Lexer::new(source, 0, 0);
    loop {
        let gap = lexer.gap()?;
        if lexer.rest().is_empty() {
            return lexer.is_balanced().then_some(lexer);
        }
        lexer.push_token(gap)?;
    }
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str, at: usize, depth: usize) -> Self {
        Self {
            source,
            at,
            tokens: Vec::new(),
            magic_comments: Vec::new(),
            open_heredocs: Vec::new(),
            depth,
            brackets: Vec::new(),
            in_method_name: false,
        }
    }

    pub fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    pub fn is_balanced(&self) -> bool {
        self.brackets.is_empty() && self.open_heredocs.is_empty()
    }

    pub fn skip(&mut self, text: &str) -> bool {
        let is_next = self.rest().starts_with(text);
        if is_next {
            self.at += text.len();
        }
        is_next
    }

    pub fn skip_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|character| !test(character)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    pub fn next_character(&mut self) -> Option<char> {
        let character = self.rest().chars().next()?;
        self.at += character.len_utf8();
        Some(character)
    }

    pub fn push_token(&mut self, gap: Gap) -> Option<()> {
        let start = self.at;
        let needs_name = self.needs_name();
        let kind = self.token(gap)?;
        let text = &self.source[start..self.at];
        if needs_name && !(kind == Kind::Word && text.starts_with(starts_word)) {
            return None;
        }
        let starts_definition = kind == Kind::Word && text == "def" && !needs_name;
        let continues_name = needs_name || kind == Kind::Dot || text == "::";
        self.in_method_name = starts_definition || self.in_method_name && continues_name;
        self.tokens.push(Token { gap, kind, text, heredoc: None });
        Some(())
    }

    /// Whether only the name of a method or constant may come next. Ruby would also take an operator for one.
    pub fn needs_name(&self) -> bool {
        let Some(last) = self.tokens.last() else { return false };
        last.kind == Kind::Dot || last.text == "::" || self.in_method_name && last.text == "def"
    }

    fn expecting(&self, gap: Gap) -> Expecting {
        match self.tokens.last().map(|last| last.kind) {
            _ if gap == Gap::Newline => Expecting::Expression,
            Some(Kind::Word) if gap == Gap::Space => Expecting::OperatorOrArgument,
            Some(Kind::Word | Kind::Value | Kind::PlainText | Kind::Close) => Expecting::Operator,
            _ => Expecting::Expression,
        }
    }

    fn token(&mut self, gap: Gap) -> Option<Kind> {
        let rest = self.rest();
        let expecting = self.expecting(gap);
        if let Some(mark) = ["::", "->", ";"].into_iter().find(|mark| rest.starts_with(mark)) {
            self.skip(mark);
            return Some(Kind::Punctuation);
        }
        if !rest.starts_with("..") && (self.skip(".") || self.skip("&.")) {
            return Some(Kind::Dot);
        }
        // `word` has made sure that `desc` is a method.
        let follows_desc = gap == Gap::Space && self.tokens.last().is_some_and(|last| last.text == "desc");
        if rest.starts_with("<<") && (expecting == Expecting::Expression || follows_desc) {
            return self.heredoc_opener();
        }
        match rest.chars().next()? {
            '\'' | '"' | '`' => self.quoted(),
            '/' | '%' if expecting == Expecting::Expression => self.quoted(),
            '(' | '[' | '{' => self.open_bracket(gap),
            ')' | ']' | '}' => self.close_bracket(gap),
            ',' => self.skip(",").then_some(Kind::Comma),
            ':' => self.after_colon(gap, expecting),
            '@' | '$' => self.variable(),
            '0'..='9' => self.number(),
            first if starts_word(first) => self.word(),
            _ => self.operator(expecting),
        }
    }

    fn open_bracket(&mut self, gap: Gap) -> Option<Kind> {
        let bracket = match self.next_character()? {
            '(' if self.in_method_name && gap != Gap::Newline => Bracket::Parameters,
            '(' if self.expecting(gap) == Expecting::OperatorOrArgument => Bracket::SpacedArgument,
            '(' => Bracket::Round,
            '[' => Bracket::Square,
            _ => Bracket::Curly,
        };
        self.brackets.push(bracket);
        Some(Kind::Open)
    }

    fn close_bracket(&mut self, gap: Gap) -> Option<Kind> {
        match (self.brackets.pop()?, self.next_character()?) {
            (Bracket::Parameters, ')') => Some(Kind::EndOfParameters),
            (Bracket::SpacedArgument, ')') if gap != Gap::Newline => Some(Kind::Close),
            (Bracket::Round, ')') | (Bracket::Square, ']') | (Bracket::Curly, '}') => Some(Kind::Close),
            _ => None,
        }
    }

    fn operator(&mut self, expecting: Expecting) -> Option<Kind> {
        let operator = OPERATORS.into_iter().find(|operator| self.rest().starts_with(operator))?;
        self.skip(operator);
        let may_start_literal =
            operator == "?" || expecting == Expecting::OperatorOrArgument && ["/", "%", "<<"].contains(&operator);
        (!may_start_literal || self.rest().starts_with(is_space)).then_some(Kind::Operator)
    }
}
