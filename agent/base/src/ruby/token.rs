//! The pieces of Ruby source, told apart only as far as its layout depends on them.

/// What separates a token from the one before it. A comment is part of the newline that ends it.
#[derive(Clone, Copy, PartialEq)]
pub enum Gap {
    None,
    Space,
    Newline,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A name or a symbol. It may be a value, or a method that takes what follows as its argument.
    Word,
    /// A keyword that an expression may follow.
    Keyword,
    /// `name:`
    Label,
    Value,
    /// A string that runs no code and can't be a syntax error.
    PlainText,
    Open,
    Close,
    /// The parenthesis after which a method's body starts.
    EndOfParameters,
    Comma,
    /// `.` or `&.`
    Dot,
    Operator,
    /// `;`, `::` or `->`
    Punctuation,
}

pub struct Token<'a> {
    pub gap: Gap,
    pub kind: Kind,
    pub text: &'a str,
    pub heredoc: Option<Heredoc<'a>>,
}

pub struct Heredoc<'a> {
    pub body: &'a str,
    pub terminator: &'a str,
}

pub fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

pub fn starts_word(character: char) -> bool {
    character.is_ascii_alphabetic() || character == '_'
}

pub fn is_space(character: char) -> bool {
    character.is_ascii_whitespace()
}
