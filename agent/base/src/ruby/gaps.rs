//! Reads what is between tokens: spaces, newlines, comments and the bodies of heredocs.

use super::lexer::Lexer;
use super::token::{Gap, is_space, is_word_character};

const KEPT_MAGIC_COMMENTS: [&str; 2] = ["# frozen_string_literal: true", "# frozen_string_literal: false"];
const MAGIC_WORDS: [&str; 4] = ["frozen_string_literal", "shareable_constant_value", "warn_indent", "warn_past_scope"];

impl Lexer<'_> {
    pub fn gap(&mut self) -> Option<Gap> {
        let start = self.at;
        let mut newlines = 0;
        let mut has_continued = false;
        loop {
            self.skip_while(|character| matches!(character, ' ' | '\t' | '\r'));
            // Directly after a token, `#` and `\` can change what that token is.
            let is_apart = self.at > start || start == 0;
            if self.skip("\n") {
                // A line that starts with a dot can't be told to continue one before a heredoc.
                newlines += 1 + self.open_heredocs.len();
                self.heredoc_bodies()?;
            } else if is_apart && self.rest().starts_with('#') {
                self.comment()?;
            } else if is_apart && self.open_heredocs.is_empty() && (self.skip("\\\n") || self.skip("\\\r\n")) {
                has_continued = true;
            } else if self.is_at_line_that_starts("=begin") {
                self.block_comment()?;
                newlines += 2;
            } else {
                break;
            }
        }
        // Whether an expression goes on after a blank line or a comment depends on the version of Ruby.
        if newlines > 1 && may_continue_a_line(self.rest()) || has_continued && newlines > 0 {
            return None;
        }
        Some(match newlines {
            0 if self.at == start => Gap::None,
            0 => Gap::Space,
            _ => Gap::Newline,
        })
    }

    fn comment(&mut self) -> Option<()> {
        let may_name_encoding = self.source[..self.at].matches('\n').nth(1).is_none();
        let comment = self.skip_while(|character| character != '\n').trim_ascii_end();
        if self.tokens.is_empty() && KEPT_MAGIC_COMMENTS.contains(&comment) {
            self.magic_comments.push(comment);
            return Some(());
        }
        let words = comment.to_ascii_lowercase().replace('-', "_");
        let names_encoding = may_name_encoding && words.contains("coding");
        let is_magic = names_encoding || MAGIC_WORDS.iter().any(|word| words.contains(word));
        (!is_magic).then_some(())
    }

    fn is_at_line_that_starts(&self, word: &str) -> bool {
        let is_at_line_start = self.at == 0 || self.source[..self.at].ends_with('\n');
        let after = self.rest().strip_prefix(word);
        is_at_line_start && after.is_some_and(|after| after.is_empty() || after.starts_with(is_space))
    }

    fn block_comment(&mut self) -> Option<()> {
        while !self.is_at_line_that_starts("=end") {
            self.skip_while(|character| character != '\n');
            self.next_character()?;
        }
        self.skip_while(|character| character != '\n');
        Some(())
    }
}

/// From Ruby 4, a logical operator can do that as a dot does.
fn may_continue_a_line(line: &str) -> bool {
    let word = line.split(|character| !is_word_character(character)).next();
    [".", "&.", "&&", "||"].iter().any(|start| line.starts_with(start)) || matches!(word, Some("and" | "or"))
}
