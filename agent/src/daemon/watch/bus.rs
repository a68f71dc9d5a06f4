//! Hears of changes to units, on the socket that systemctl uses.
//!
//! systemd sends every signal to each such connection unasked, and it needs no D-Bus daemon. Only a signal's path and
//! name are read, so this takes no library.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::Uid;

const SOCKET: &str = "/run/systemd/private";
const TIMEOUT: Duration = Duration::from_secs(10);
const FIXED_HEADER: usize = 16;
/// D-Bus allows no more.
const MAX_MESSAGE: usize = 128 << 20;
const PATH_FIELD: u8 = 1;
const MEMBER_FIELD: u8 = 3;

pub struct Bus {
    socket: UnixStream,
    /// The start of a message.
    unread: Vec<u8>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Message {
    pub path: String,
    pub member: String,
}

impl Bus {
    pub fn connect() -> Result<Self> {
        let mut socket = UnixStream::connect(SOCKET).with_context(|| format!("Could not connect to {SOCKET}"))?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        let uid: String = Uid::effective().to_string().bytes().map(|digit| format!("{digit:02x}")).collect();
        socket.write_all(format!("\0AUTH EXTERNAL {uid}\r\n").as_bytes())?;
        let mut reply = Vec::new();
        while !reply.ends_with(b"\r\n") {
            let mut chunk = [0; 128];
            let count = socket.read(&mut chunk).context("systemd does not answer")?;
            ensure!(count > 0 && reply.len() < 1024, "systemd has closed the connection");
            reply.extend(&chunk[..count]);
        }
        ensure!(reply.starts_with(b"OK "), "systemd has refused the connection");
        socket.write_all(b"BEGIN\r\n")?;
        socket.set_nonblocking(true)?;
        Ok(Bus { socket, unread: Vec::new() })
    }

    /// Some of those that have come. It fails once systemd has started itself anew.
    pub fn read(&mut self) -> Result<Vec<Message>> {
        let mut chunk = [0; 32 << 10];
        match self.socket.read(&mut chunk) {
            Ok(0) => bail!("systemd has closed the connection"),
            Ok(count) => self.unread.extend(&chunk[..count]),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(error.into()),
        }
        take_messages(&mut self.unread)
    }
}

impl AsFd for Bus {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Takes the whole messages off the front.
pub fn take_messages(unread: &mut Vec<u8>) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    let mut rest = unread.as_slice();
    while let (Some(body), Some(fields)) = (number_at(rest, 4), number_at(rest, 12)) {
        ensure!(body.max(fields) <= MAX_MESSAGE, "systemd has sent a message that is too long");
        let header = FIXED_HEADER + fields;
        let Some((message, later)) = rest.split_at_checked(header.next_multiple_of(8) + body) else { break };
        messages.push(read_header(&message[..header]).context("systemd has sent a message that makes no sense")?);
        rest = later;
    }
    unread.drain(..unread.len() - rest.len());
    Ok(messages)
}

/// A message's first byte tells its byte order.
fn number_at(message: &[u8], at: usize) -> Option<usize> {
    let bytes = message.get(at..at + 4)?.try_into().ok()?;
    let number = if message[0] == b'B' { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) };
    Some(number as usize)
}

/// Each field starts at a multiple of 8, with its code and the signature of its value.
fn read_header(header: &[u8]) -> Option<Message> {
    let mut message = Message::default();
    let mut at = FIXED_HEADER;
    while at < header.len() {
        let &[code, 1, signature, 0] = header.get(at..at + 4)? else { return None };
        let value = at + 4;
        let end = match signature {
            b'u' => value + 4,
            b'g' => value + 2 + usize::from(*header.get(value)?),
            b'o' | b's' => {
                let text = header.get(value + 4..)?.get(..number_at(header, value)?)?;
                match code {
                    PATH_FIELD => message.path = String::from_utf8_lossy(text).into_owned(),
                    MEMBER_FIELD => message.member = String::from_utf8_lossy(text).into_owned(),
                    _ => {}
                }
                value + 5 + text.len()
            }
            _ => return None,
        };
        at = end.next_multiple_of(8);
    }
    Some(message)
}

/// The path under which systemd speaks of the unit with this id.
pub fn path_of(unit: &str) -> String {
    let mut path = "/org/freedesktop/systemd1/unit/".to_owned();
    for (index, byte) in unit.bytes().enumerate() {
        if byte.is_ascii_alphabetic() || index > 0 && byte.is_ascii_digit() {
            path.push(byte.into());
        } else {
            path += &format!("_{byte:02x}");
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signal(path: &str, member: &str) -> Vec<u8> {
        let mut fields = b"\x08\x01g\0\x01b\0".to_vec();
        for (code, signature, text) in [(PATH_FIELD, b'o', path), (MEMBER_FIELD, b's', member)] {
            fields.resize(fields.len().next_multiple_of(8), 0);
            fields.extend(
                [&[code, 1, signature, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes(), b"\0"].concat(),
            );
        }
        let mut message =
            [b"l\x04\x01\x01\x04\0\0\0\x07\0\0\0", &(fields.len() as u32).to_le_bytes()[..], &fields].concat();
        message.resize(message.len().next_multiple_of(8) + 4, 0);
        message
    }

    #[test]
    fn messages_are_read_wherever_the_stream_is_cut() {
        let path = path_of("9-to-5.service");
        assert_eq!(path, "/org/freedesktop/systemd1/unit/_39_2dto_2d5_2eservice");
        let stream = [signal(&path, "PropertiesChanged"), signal("/", "Reloading")].concat();
        for cut in 0..stream.len() {
            let mut unread = stream[..cut].to_vec();
            let mut messages = take_messages(&mut unread).unwrap();
            unread.extend(&stream[cut..]);
            messages.extend(take_messages(&mut unread).unwrap());
            let found: Vec<_> = messages.iter().map(|it| (it.path.as_str(), it.member.as_str())).collect();
            assert_eq!(found, [(path.as_str(), "PropertiesChanged"), ("/", "Reloading")]);
            assert!(unread.is_empty());
        }
    }

    #[test]
    fn no_damaged_byte_causes_a_panic() {
        let sound = signal("/a", "B");
        for at in 0..sound.len() {
            for byte in [0, 1, b'B', b'g', 0xff] {
                let mut damaged = sound.clone();
                damaged[at] = byte;
                assert!(take_messages(&mut damaged).unwrap_or_default().len() <= 1);
            }
        }
    }
}
