//! SRV records, from the C library's resolver, so that they follow resolv.conf as all other names do.

use std::ffi::{CString, c_char, c_int};

const INTERNET: u16 = 1;
const SRV: u16 = 33;
const LONGEST_NAME: usize = 255;

type Query = unsafe extern "C" fn(*const c_char, c_int, c_int, *mut u8, c_int) -> c_int;

#[derive(Debug, PartialEq)]
pub(crate) struct Record {
    priority: u16,
    weight: u16,
    pub port: u16,
    pub host: String,
}

/// In the order in which to try them. A name that can't be looked up has none.
pub(crate) fn look_up(name: &str) -> Vec<Record> {
    let (Ok(name), mut reply) = (CString::new(name), vec![0; usize::from(u16::MAX)]) else { return Vec::new() };
    // SAFETY: the signature is that in resolv.h, the name ends in a zero byte, and the buffer has the room that the
    // call is told of.
    let length = unsafe {
        let Ok(resolver) = libloading::Library::new("libresolv.so.2") else { return Vec::new() };
        // It has the second name before glibc 2.34, and no linker offers both.
        let query = resolver.get::<Query>(b"res_query\0").or_else(|_| resolver.get(b"__res_query\0"));
        query.map_or(-1, |query| query(name.as_ptr(), INTERNET.into(), SRV.into(), reply.as_mut_ptr(), u16::MAX.into()))
    };
    reply.truncate(usize::try_from(length).unwrap_or(0));
    in_order(parse(&reply).unwrap_or_default())
}

/// By priority, and within one by a draw that follows the weights. As in Puppet, a weight of 0 counts as a tenth.
fn in_order(records: Vec<Record>) -> Vec<Record> {
    let draw = |record: &Record| -(1.0 - fastrand::f64()).ln() / f64::from(record.weight).max(0.1);
    let mut drawn: Vec<_> = records.into_iter().map(|record| (draw(&record), record)).collect();
    drawn.sort_by(|one, other| one.1.priority.cmp(&other.1.priority).then(one.0.total_cmp(&other.0)));
    drawn.into_iter().map(|(_, record)| record).collect()
}

pub(crate) fn parse(reply: &[u8]) -> Option<Vec<Record>> {
    let number = |at: usize| Some(u16::from_be_bytes([*reply.get(at)?, *reply.get(at + 1)?]));
    let mut at = 12;
    let mut records = Vec::new();
    for _ in 0..number(4)? {
        at = name_at(reply, at)?.1 + 4;
    }
    for _ in 0..number(6)? {
        let fields = name_at(reply, at)?.1;
        let data = fields + 10;
        if (number(fields)?, number(fields + 2)?) == (SRV, INTERNET) {
            let priority = number(data)?;
            let weight = number(data + 2)?;
            let port = number(data + 4)?;
            records.push(Record { priority, weight, port, host: name_at(reply, data + 6)?.0 });
        }
        at = data + usize::from(number(fields + 8)?);
    }
    // The target "." says that there is no such service.
    let is_host = |host: &str| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    records.retain(|record| !record.host.is_empty() && is_host(&record.host));
    Some(records)
}

/// The name, and where what follows it begins. The bound ends a loop of pointers.
fn name_at(reply: &[u8], mut at: usize) -> Option<(String, usize)> {
    let mut labels = Vec::new();
    let mut end = None;
    for _ in 0..LONGEST_NAME {
        match usize::from(*reply.get(at)?) {
            0 => return Some((labels.join("."), end.unwrap_or(at + 1))),
            length @ ..64 => {
                labels.push(String::from_utf8_lossy(reply.get(at + 1..=at + length)?));
                at += length + 1;
            }
            high @ 192.. => {
                end.get_or_insert(at + 2);
                at = (high - 192) << 8 | usize::from(*reply.get(at + 1)?);
            }
            _ => return None,
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &[u8] = b"\0\0\x81\x80\0\x01\0\x01\0\0\0\0\x01s\x04test\0\0\x21\0\x01\
        \xc0\x0c\0\x21\0\x01\0\0\0\0\0\x0a\0\x01\0\x02\x1f\xcc\x01a\xc0\x0e";

    #[test]
    fn a_reply_is_read_and_no_damage_to_it_is_fatal() {
        assert_eq!(parse(REPLY).unwrap(), [Record { priority: 1, weight: 2, port: 8140, host: "a.test".into() }]);
        for at in 0..REPLY.len() {
            assert_eq!(parse(&REPLY[..at]), None);
            for byte in 0..=255 {
                let mut damaged = REPLY.to_vec();
                damaged[at] = byte;
                assert!(parse(&damaged).is_none_or(|records| records.len() <= 1));
            }
        }
    }

    #[test]
    fn priority_decides_and_weights_share_the_load() {
        fastrand::seed(1);
        let first = || {
            let record = |(priority, weight, port)| Record { priority, weight, port, host: String::new() };
            in_order([(2, 1000, 0), (1, 30, 1), (1, 10, 2)].map(record).into())[0].port
        };
        let mut wins = [0; 3];
        for _ in 0..1000 {
            wins[usize::from(first())] += 1;
        }
        assert!(wins[0] == 0 && (700..800).contains(&wins[1]), "{wins:?}");
    }
}
