//! A normal form of Ruby source: the same program without its comments, documentation and layout.
//!
//! The normal form is valid Ruby that parses as the source does, so two files that share one behave alike. Ruby's
//! grammar is too large to follow everywhere. Where the lexer can't be sure, a file has no normal form.

mod gaps;
mod lexer;
mod literals;
#[cfg(test)]
mod tests;
mod token;
mod words;

use self::token::{Gap, Kind, Token};

/// These mean the same with any gap, or none, on either side.
const SPACED_OPERATORS: [&str; 11] = ["=", "==", "!=", "=~", "=>", "&&", "||", "+=", "-=", "&&=", "||="];
/// An expression goes on in the line after any operator but these.
const MAY_END_A_LINE: [&str; 7] = ["*", "**", "&", "..", "...", "!", "~"];

pub fn normal_form(source: &[u8]) -> Option<String> {
    let mut lexed = lexer::lex(str::from_utf8(source).ok()?)?;
    blank_documentation(&mut lexed.tokens);
    let mut form = String::with_capacity(source.len());
    for comment in lexed.magic_comments {
        form.push_str(comment);
        form.push('\n');
    }
    let mut heredocs = String::new();
    let mut previous = None;
    for token in &lexed.tokens {
        match previous.map(|previous| normal_gap(previous, token, !heredocs.is_empty())) {
            None | Some(Gap::None) => {}
            Some(Gap::Space) => form.push(' '),
            Some(Gap::Newline) => end_line(&mut form, &mut heredocs),
        }
        form.push_str(token.text);
        if let Some(heredoc) = &token.heredoc {
            heredocs.extend([heredoc.body, heredoc.terminator, "\n"]);
        }
        previous = Some(token);
    }
    end_line(&mut form, &mut heredocs);
    Some(form)
}

fn end_line(form: &mut String, heredocs: &mut String) {
    form.push('\n');
    form.push_str(heredocs);
    heredocs.clear();
}

/// A space stands for each gap that is known to mean the same as one. Any other stays as it is.
fn normal_gap(previous: &Token, token: &Token, heredoc_follows: bool) -> Gap {
    let is_spaced = |token: &Token| token.kind == Kind::Operator && SPACED_OPERATORS.contains(&token.text);
    let is_bracket_or_dot = matches!(previous.kind, Kind::Open | Kind::Comma | Kind::Dot)
        || matches!(token.kind, Kind::Close | Kind::EndOfParameters | Kind::Dot);
    let is_like_space = match token.gap {
        Gap::Space => true,
        Gap::Newline if heredoc_follows => false,
        Gap::Newline => {
            is_bracket_or_dot || previous.kind == Kind::Operator && !MAY_END_A_LINE.contains(&previous.text)
        }
        Gap::None => {
            let opens_block = token.text == "{" && matches!(previous.kind, Kind::Word | Kind::Close);
            is_bracket_or_dot || opens_block || token.kind == Kind::Comma || is_spaced(previous) || is_spaced(token)
        }
    };
    if is_like_space { Gap::Space } else { token.gap }
}

/// Empties the text of each line that is `desc TEXT` or `@doc = TEXT`. Only `puppet describe` reads it.
fn blank_documentation(tokens: &mut [Token]) {
    for line in tokens.chunk_by_mut(|_, next| next.gap != Gap::Newline) {
        let text = match line {
            [call, text] if call.text == "desc" => text,
            [variable, operator, text] if variable.text == "@doc" && operator.text == "=" => text,
            _ => continue,
        };
        if text.kind == Kind::PlainText {
            text.text = "''";
            text.heredoc = None;
        }
    }
}
