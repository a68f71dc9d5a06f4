//! Finds the ends of strings, regular expressions, `%` literals and heredocs. What they hold is never changed.

use super::lexer::Lexer;
use super::token::{Gap, Heredoc, Kind, is_word_character};

const MAX_INTERPOLATION_DEPTH: usize = 8;
const BRACKETS: [(char, char); 4] = [('(', ')'), ('[', ']'), ('{', '}'), ('<', '>')];

/// What a heredoc's opener says, such as `<<-'END'`.
struct Opener<'a> {
    terminator: &'a str,
    may_indent: bool,
    interpolates: bool,
}

impl<'a> Opener<'a> {
    fn read(lexer: &mut Lexer<'a>) -> Option<Self> {
        lexer.skip("<<");
        let may_indent = lexer.skip("-") || lexer.skip("~");
        let quote = ["'", "\""].into_iter().find(|quote| lexer.skip(quote));
        let terminator = lexer.skip_while(is_word_character);
        let is_valid = !terminator.is_empty() && quote.is_none_or(|quote| lexer.skip(quote));
        is_valid.then_some(Self { terminator, may_indent, interpolates: quote != Some("'") })
    }

    fn is_terminator(&self, line: &str) -> bool {
        let line = line.trim_end_matches(['\r', '\n']);
        self.terminator == if self.may_indent { line.trim_ascii_start() } else { line }
    }
}

impl Lexer<'_> {
    /// Any literal between delimiters.
    pub fn quoted(&mut self) -> Option<Kind> {
        let start = self.at;
        let (letter, opener) = match self.next_character()? {
            '\'' => ('q', '\''),
            '"' => ('Q', '"'),
            '`' => ('x', '`'),
            '/' => ('r', '/'),
            _ => self.percent_opener()?,
        };
        let interpolates = "QWIrx".contains(letter);
        let closer = BRACKETS.into_iter().find(|(open, _)| *open == opener).map_or(opener, |(_, close)| close);
        let mut is_plain = "qQ".contains(letter);
        let mut unclosed = 1_usize;
        while unclosed > 0 {
            match self.next_character()? {
                character if character == closer => unclosed -= 1,
                character if character == opener => unclosed += 1,
                character if interpolates => is_plain &= self.interpolated(character)?,
                '\\' => drop(self.next_character()?),
                _ => {}
            }
        }
        if letter == 'r' {
            self.skip_while(|option| option.is_ascii_alphabetic());
        }
        // The body of an open heredoc would be in the middle of it.
        if !self.open_heredocs.is_empty() && self.source[start..self.at].contains('\n') {
            return None;
        }
        Some(if is_plain { Kind::PlainText } else { Kind::Value })
    }

    fn percent_opener(&mut self) -> Option<(char, char)> {
        let (letter, opener) = match self.next_character()? {
            letter if "qQwWiIrsx".contains(letter) => (letter, self.next_character()?),
            opener => ('Q', opener),
        };
        "([{</|!".contains(opener).then_some((letter, opener))
    }

    /// Reads the escape or interpolation that `character` starts, if any. Returns whether that is plain text.
    fn interpolated(&mut self, character: char) -> Option<bool> {
        match character {
            '\\' => match self.next_character()? {
                // These take the next character, even if it is the delimiter.
                'c' | 'C' | 'M' => None,
                escaped => Some(!matches!(escaped, 'u' | 'x')),
            },
            '#' if self.skip("{") => self.interpolation().map(|()| false),
            // So may the name of a global variable.
            '#' if self.skip("$") => self.rest().starts_with(is_word_character).then_some(false),
            '#' => Some(!self.rest().starts_with('@')),
            _ => Some(true),
        }
    }

    /// Up to the brace that ends it, which must be on the same line.
    fn interpolation(&mut self) -> Option<()> {
        if self.depth == MAX_INTERPOLATION_DEPTH {
            return None;
        }
        let mut code = Lexer::new(self.source, self.at, self.depth + 1);
        loop {
            let gap = if code.skip_while(|character| character == ' ').is_empty() { Gap::None } else { Gap::Space };
            if code.is_balanced() && code.skip("}") {
                break;
            }
            code.push_token(gap)?;
        }
        let is_one_line = !self.source[self.at..code.at].contains('\n');
        self.at = code.at;
        is_one_line.then_some(())
    }

    pub fn heredoc_opener(&mut self) -> Option<Kind> {
        Opener::read(self)?;
        self.open_heredocs.push(self.tokens.len());
        Some(Kind::Value)
    }

    /// Reads the bodies of the heredocs that the last line opened.
    pub fn heredoc_bodies(&mut self) -> Option<()> {
        for position in std::mem::take(&mut self.open_heredocs) {
            let opener = Opener::read(&mut Lexer::new(self.tokens[position].text, 0, 0))?;
            let start = self.at;
            let mut is_plain = true;
            let end = loop {
                let line_start = self.at;
                let line = self.rest().split_inclusive('\n').next()?;
                self.at += line.len();
                if opener.is_terminator(line) {
                    break line_start;
                }
                if opener.interpolates {
                    is_plain &= is_plain_line(line)?;
                }
            };
            let token = &mut self.tokens[position];
            token.heredoc = Some(Heredoc { body: &self.source[start..end], terminator: opener.terminator });
            if is_plain {
                token.kind = Kind::PlainText;
            }
        }
        Some(())
    }
}

/// `None` if the heredoc's line might go on in the next, which could then be no terminator.
fn is_plain_line(line: &str) -> Option<bool> {
    let mut lexer = Lexer::new(line.trim_end_matches(['\r', '\n']), 0, 0);
    let mut is_plain = true;
    while let Some(character) = lexer.next_character() {
        is_plain &= lexer.interpolated(character)?;
    }
    Some(is_plain)
}
