//! SRV records, from the C library's resolver, so that they follow resolv.conf as all other names do.

use std::ffi::{CString, c_char, c_int};

const INTERNET: u16 = 1;
const SRV: u16 = 33;
const MAX_LABELS: usize = 255;
const HEADER_LEN: usize = 12;
/// What follows the name in a question: type and class.
const QUESTION_FIELDS_LEN: usize = 4;
/// What follows the name in an answer: type, class, time to live and the length of its data.
const ANSWER_FIELDS_LEN: usize = 10;

type Query = unsafe extern "C" fn(*const c_char, c_int, c_int, *mut u8, c_int) -> c_int;

#[derive(Debug, PartialEq)]
pub(crate) struct SrvRecord {
    priority: u16,
    weight: u16,
    pub port: u16,
    pub host: String,
}

/// In the order in which to try them. A name that can't be looked up has none.
pub(crate) fn look_up(name: &str) -> Vec<SrvRecord> {
    let Ok(name) = CString::new(name) else { return Vec::new() };
    let mut reply = vec![0; usize::from(u16::MAX)];
    // SAFETY: the signature is that in resolv.h, the name ends in a zero byte, and the buffer has the room that the
    // call is told of.
    let length = unsafe {
        let Ok(resolver) = libloading::Library::new("libresolv.so.2") else { return Vec::new() };
        // It has the second name before glibc 2.34, and no linker offers both.
        let query = resolver.get::<Query>(b"res_query\0").or_else(|_| resolver.get(b"__res_query\0"));
        let Ok(query) = query else { return Vec::new() };
        query(name.as_ptr(), INTERNET.into(), SRV.into(), reply.as_mut_ptr(), u16::MAX.into())
    };
    reply.truncate(usize::try_from(length).unwrap_or(0));
    in_order(parse(&reply).unwrap_or_default())
}

/// By priority, and within one by a draw that follows the weights. As in Puppet, a weight of 0 counts as a tenth.
fn in_order(records: Vec<SrvRecord>) -> Vec<SrvRecord> {
    let draw = |record: &SrvRecord| -(1.0 - fastrand::f64()).ln() / f64::from(record.weight).max(0.1);
    let mut drawn: Vec<_> = records.into_iter().map(|record| (draw(&record), record)).collect();
    drawn.sort_by(|(draw_a, a), (draw_b, b)| a.priority.cmp(&b.priority).then(draw_a.total_cmp(draw_b)));
    drawn.into_iter().map(|(_, record)| record).collect()
}

pub(crate) fn parse(reply: &[u8]) -> Option<Vec<SrvRecord>> {
    let number = |at: usize| Some(u16::from_be_bytes([*reply.get(at)?, *reply.get(at + 1)?]));
    let questions = number(4)?;
    let answers = number(6)?;
    let mut at = HEADER_LEN;
    let mut records = Vec::new();
    for _ in 0..questions {
        let (_, fields) = name_at(reply, at)?;
        at = fields + QUESTION_FIELDS_LEN;
    }
    for _ in 0..answers {
        let (_, fields) = name_at(reply, at)?;
        let data = fields + ANSWER_FIELDS_LEN;
        if (number(fields)?, number(fields + 2)?) == (SRV, INTERNET) {
            let priority = number(data)?;
            let weight = number(data + 2)?;
            let port = number(data + 4)?;
            records.push(SrvRecord { priority, weight, port, host: name_at(reply, data + 6)?.0 });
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
    for _ in 0..MAX_LABELS {
        match usize::from(*reply.get(at)?) {
            0 => return Some((labels.join("."), end.unwrap_or(at + 1))),
            length @ ..64 => {
                labels.push(String::from_utf8_lossy(reply.get(at + 1..=at + length)?));
                at += length + 1;
            }
            // With its top two bits set, it starts a pointer to the rest of the name.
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
        assert_eq!(parse(REPLY).unwrap(), [SrvRecord { priority: 1, weight: 2, port: 8140, host: "a.test".into() }]);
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
            let record = |(priority, weight, port)| SrvRecord { priority, weight, port, host: String::new() };
            in_order([(2, 1000, 0), (1, 30, 1), (1, 10, 2)].map(record).into())[0].port
        };
        let mut wins = [0; 3];
        for _ in 0..1000 {
            wins[usize::from(first())] += 1;
        }
        assert!(wins[0] == 0 && (700..800).contains(&wins[1]), "{wins:?}");
    }
}
