//! Fragments one after another, of which only a few megabytes from sources are kept in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use ragent_api::{Context, Reader, Result, SafePath};
use ragent_base::remote::Sink;

use super::{Content, download};
use crate::source::Origin;

const MEMORY_LIMIT: usize = 4 << 20;

#[derive(Default)]
pub struct Concatenation {
    pieces: Vec<Piece>,
    /// How much of the sources is in memory.
    loaded: usize,
    /// Holds the downloads that are not, so that each is fetched once.
    scratch: Option<File>,
}

enum Piece {
    Bytes(Arc<[u8]>),
    Local(SafePath),
    Scratch(Range<u64>),
}

impl Concatenation {
    pub fn add_bytes(&mut self, bytes: Arc<[u8]>) {
        self.pieces.push(Piece::Bytes(bytes));
    }

    pub fn add_source(&mut self, origin: Origin, host: &Reader) -> Result<()> {
        let room = MEMORY_LIMIT.saturating_sub(self.loaded);
        let piece = match origin {
            Origin::Local(path, stat) if stat.size > room as u64 => Piece::Local(path),
            Origin::Local(path, _) => Piece::Bytes(host.read_at(&path)?.context("The source is gone")?.into()),
            Origin::Remote(what, checksum) => {
                let mut spill = Spill { memory: Vec::new(), room, scratch: &mut self.scratch, spilled: None, host };
                download(&what, &checksum, &mut spill, host)?;
                match spill.spilled {
                    Some(range) => Piece::Scratch(range),
                    None => Piece::Bytes(spill.memory.into()),
                }
            }
        };
        if let Piece::Bytes(bytes) = &piece {
            self.loaded += bytes.len();
        }
        self.pieces.push(piece);
        Ok(())
    }

    /// Only what is too large for memory is kept elsewhere.
    pub fn is_empty(&self) -> bool {
        self.pieces.iter().all(|piece| matches!(piece, Piece::Bytes(bytes) if bytes.is_empty()))
    }

    /// Adds a newline unless the last fragment ends with one.
    pub fn end_line(&mut self, host: &Reader) -> Result<()> {
        let last = match (self.pieces.last(), &self.scratch) {
            (Some(Piece::Bytes(bytes)), _) => bytes.last().copied(),
            (Some(Piece::Local(path)), _) => {
                let file = host.open(path)?;
                Some(byte_before(&file, file.metadata()?.len())?)
            }
            (Some(Piece::Scratch(range)), Some(scratch)) => Some(byte_before(scratch, range.end)?),
            _ => None,
        };
        if last != Some(b'\n') {
            self.add_bytes(Arc::new([b'\n']));
        }
        Ok(())
    }

    pub fn write_to(&self, out: &mut dyn Write, host: &Reader) -> Result<()> {
        for piece in &self.pieces {
            match piece {
                Piece::Bytes(bytes) => out.write_all(bytes)?,
                Piece::Local(path) => {
                    io::copy(&mut host.open(path)?, out).with_context(|| format!("Could not copy {path}"))?;
                }
                Piece::Scratch(range) => {
                    let mut scratch = self.scratch.as_ref().context("The scratch file is gone")?;
                    scratch.seek(SeekFrom::Start(range.start))?;
                    io::copy(&mut scratch.take(range.end - range.start), out)?;
                }
            }
        }
        Ok(())
    }

    pub fn into_bytes(self, host: &Reader) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes, host)?;
        Ok(bytes)
    }

    pub fn into_content(self, host: &Reader) -> Result<Content> {
        if self.pieces.iter().all(|piece| matches!(piece, Piece::Bytes(_))) {
            return Ok(Content::Bytes(self.into_bytes(host)?.into()));
        }
        Ok(Content::Concatenation(Box::new(self)))
    }
}

fn byte_before(file: &File, end: u64) -> io::Result<u8> {
    let mut byte = [0];
    file.read_exact_at(&mut byte, end.saturating_sub(1))?;
    Ok(byte[0])
}

/// Takes a download into memory, and moves it to the end of the scratch file once it outgrows its room.
struct Spill<'a> {
    memory: Vec<u8>,
    room: usize,
    scratch: &'a mut Option<File>,
    spilled: Option<Range<u64>>,
    host: &'a Reader,
}

impl Write for Spill<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.memory.extend_from_slice(bytes);
        if self.spilled.is_some() || self.memory.len() > self.room {
            let scratch = match self.scratch {
                Some(scratch) => scratch,
                None => self.scratch.insert(self.host.scratch_file().map_err(io::Error::other)?),
            };
            let range = match &mut self.spilled {
                Some(range) => range,
                None => {
                    let end = scratch.metadata()?.len();
                    self.spilled.insert(end..end)
                }
            };
            scratch.write_all_at(&self.memory, range.end)?;
            range.end += self.memory.len() as u64;
            self.memory.clear();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Spill<'_> {
    fn start_over(&mut self) -> io::Result<()> {
        self.memory.clear();
        match (self.spilled.take(), &self.scratch) {
            (Some(range), Some(scratch)) => scratch.set_len(range.start),
            _ => Ok(()),
        }
    }
}
