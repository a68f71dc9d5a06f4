//! The diff that `show_diff` prints.

use std::io::{self, Read, Write};
use std::time::Duration;

use ragent_api::{Reader, Result, SafePath, Stat};
use ragent_base::checksum::Checksum;
use ragent_base::remote::Sink;
use similar::TextDiff;

use super::Content;

/// Larger files are not compared line by line.
const LIMIT: usize = 1 << 20;
/// After this long, the diff that is found may not be the shortest.
const TIMEOUT: Duration = Duration::from_secs(1);

/// `content` had to be fetched for this, so it is left holding the bytes, to spare a second download.
pub fn diff(path: &SafePath, stat: &Stat, content: &mut Content, expected: &Checksum, host: &Reader) -> Result<String> {
    let too_large = || Ok(format!("Files {path} and its new content differ, and are too large to show"));
    if stat.size > LIMIT as u64 {
        return too_large();
    }
    let mut new = Bounded::default();
    content.write_to(&mut new, expected, host)?;
    if new.0.len() > LIMIT {
        return too_large();
    }
    let mut old = Vec::new();
    host.open(path)?.read_to_end(&mut old)?;
    let diff = match (as_text(&old), as_text(&new.0)) {
        (Some(old), Some(new)) => {
            let lines = TextDiff::configure().timeout(TIMEOUT).diff_lines(old, new);
            lines.unified_diff().header(&path.to_string(), &format!("{path} (new)")).to_string()
        }
        _ => format!("Binary files {path} and its new content differ"),
    };
    *content = Content::Bytes(new.0.into());
    Ok(diff)
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// Keeps a little more than the limit, and drops the rest.
#[derive(Default)]
struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = LIMIT + 1 - self.0.len();
        self.0.extend_from_slice(&bytes[..bytes.len().min(room)]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Bounded {
    fn start_over(&mut self) -> io::Result<()> {
        self.0.start_over()
    }
}
