//! A run's messages, kept for its report. A first run has one for each file, so they are packed.

use jiff::Timestamp;

use super::{Entry, Level};

#[derive(Default)]
pub struct Logs {
    heads: Vec<Head>,
    /// The end of each text, in which it differs from the same field of the entry before.
    tails: String,
    /// Tags and manifest, stored once for each row of entries that share them.
    origins: Vec<(Vec<&'static str>, Option<&'static str>)>,
    last: [String; 3],
}

struct Head {
    level: Level,
    has_resource: bool,
    has_new_origin: bool,
    line: Option<u32>,
    time: Timestamp,
    /// For message, source and resource: the bytes shared with the entry before, and those in `tails`.
    lengths: [(u16, u32); 3],
}

impl Logs {
    pub fn push(&mut self, entry: Entry) {
        let Entry { level, message, source, resource, tags, file, line, time } = entry;
        let (has_resource, texts) = (resource.is_some(), [message, source, resource.unwrap_or_default()]);
        let lengths = std::array::from_fn(|field| {
            let (text, last) = (&texts[field], &self.last[field]);
            let equal = text.bytes().zip(last.bytes()).take(u16::MAX.into()).take_while(|(a, b)| a == b).count();
            let (shared, tail) = text.split_at(text.floor_char_boundary(equal));
            let tail = &tail[..tail.floor_char_boundary(u32::MAX as usize)];
            self.tails.push_str(tail);
            (shared.len() as u16, tail.len() as u32)
        });
        let origin = (tags, file);
        let has_new_origin = self.origins.last() != Some(&origin);
        self.origins.extend(has_new_origin.then_some(origin));
        self.heads.push(Head { level, has_resource, has_new_origin, line, time, lengths });
        self.last = texts;
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        let (mut texts, mut tails, mut origins) = (<[String; 3]>::default(), self.tails.as_str(), 0);
        self.heads.iter().map(move |&Head { level, has_resource, has_new_origin, line, time, lengths }| {
            for (text, (shared, own)) in texts.iter_mut().zip(lengths) {
                let (tail, rest) = tails.split_at(own as usize);
                text.replace_range(usize::from(shared).., tail);
                tails = rest;
            }
            origins += usize::from(has_new_origin);
            let ([message, source, resource], (tags, file)) = (texts.clone(), self.origins[origins - 1].clone());
            Entry { level, message, source, resource: has_resource.then_some(resource), tags, file, line, time }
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
            ..Entry::new(Level::Notice, text)
        }));
        let mut logs = Logs::default();
        entries.iter().cloned().for_each(|entry| logs.push(entry));
        assert_eq!(format!("{:?}", Vec::from_iter(logs.iter())), format!("{entries:?}"));
    }
}
