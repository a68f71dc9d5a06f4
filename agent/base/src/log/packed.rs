//! A run's messages, kept for its report. A first run has one for each file, so they are packed.

use jiff::Timestamp;

use super::{Entry, Kind, Level};

#[derive(Default)]
pub struct Logs {
    heads: Vec<Head>,
    /// The end of each text, in which it differs from the same field of the entry before.
    tails: String,
    /// Tags and manifest, stored once for each row of entries that share them.
    origins: Vec<(Vec<&'static str>, Option<&'static str>)>,
    last_texts: [String; 3],
}

struct Head {
    level: Level,
    kind: Kind,
    has_resource: bool,
    has_new_origin: bool,
    line: Option<u32>,
    time: Timestamp,
    /// For message, source and resource: the bytes shared with the entry before, and those in `tails`.
    lengths: [(u16, u32); 3],
}

impl Logs {
    pub fn push(&mut self, entry: Entry) {
        let Entry { level, kind, message, source, resource, tags, file, line, time } = entry;
        let has_resource = resource.is_some();
        let texts = [message, source, resource.unwrap_or_default()];
        let lengths = std::array::from_fn(|field| {
            let text = &texts[field];
            let pairs = text.bytes().zip(self.last_texts[field].bytes());
            let equal = pairs.take(u16::MAX.into()).take_while(|(new, old)| new == old).count();
            let (shared, tail) = text.split_at(text.floor_char_boundary(equal));
            let tail = &tail[..tail.floor_char_boundary(u32::MAX as usize)];
            self.tails.push_str(tail);
            (shared.len() as u16, tail.len() as u32)
        });
        let origin = (tags, file);
        let has_new_origin = self.origins.last() != Some(&origin);
        if has_new_origin {
            self.origins.push(origin);
        }
        self.heads.push(Head { level, kind, has_resource, has_new_origin, line, time, lengths });
        self.last_texts = texts;
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        let mut texts = <[String; 3]>::default();
        let mut tails = self.tails.as_str();
        let mut origins_seen = 0;
        self.heads.iter().map(move |&Head { level, kind, has_resource, has_new_origin, line, time, lengths }| {
            for (text, (shared, own)) in texts.iter_mut().zip(lengths) {
                let (tail, rest) = tails.split_at(own as usize);
                text.replace_range(usize::from(shared).., tail);
                tails = rest;
            }
            origins_seen += usize::from(has_new_origin);
            let [message, source, resource] = texts.clone();
            let (tags, file) = self.origins[origins_seen - 1].clone();
            Entry { level, kind, message, source, resource: has_resource.then_some(resource), tags, file, line, time }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_back_as_they_went_in() {
        let long = "é".repeat(40_000);
        let texts = ["", "aé", "aè", "a", &long, &long, ""].into_iter().enumerate();
        let entries = Vec::from_iter(texts.map(|(at, text)| Entry {
            resource: (at % 2 == 0).then(|| text.to_owned()),
            tags: vec!["tag"; at / 3],
            ..Entry::new(Level::Notice, Kind::ALL[at % 5], text)
        }));
        let mut logs = Logs::default();
        for entry in &entries {
            logs.push(entry.clone());
        }
        assert_eq!(format!("{:?}", Vec::from_iter(logs.iter())), format!("{entries:?}"));
    }
}
