//! Octal and symbolic modes. Symbolic ones follow Puppet, which differs from chmod in its special bits.

#[derive(Clone, Debug, PartialEq)]
pub enum FileMode {
    Octal(u32),
    Symbolic(Box<str>),
}

pub const SET_UID: u32 = 0o4000;
pub const SET_GID: u32 = 0o2000;
const STICKY: u32 = 0o1000;

/// Each class with the position of its bits, and the special bit that `s` means for it.
const CLASSES: [(char, u32, u32); 3] = [('u', 6, SET_UID), ('g', 3, SET_GID), ('o', 0, STICKY)];

impl FileMode {
    pub fn parse(text: &str) -> Option<Self> {
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            return u32::from_str_radix(text, 8).ok().filter(|bits| *bits <= 0o7777).map(Self::Octal);
        }
        apply_symbolic(text, 0, false).map(|_| Self::Symbolic(text.into()))
    }

    /// The bits that a file should have, given those that it has.
    pub fn applied_to(&self, current: u32, is_directory: bool) -> u32 {
        match self {
            // Whoever may read a directory may also search it.
            Self::Octal(bits) if is_directory => bits | ((bits & 0o444) >> 2),
            Self::Octal(bits) => *bits,
            Self::Symbolic(text) => apply_symbolic(text, current, is_directory).unwrap_or(current),
        }
    }
}

fn apply_symbolic(text: &str, original: u32, is_directory: bool) -> Option<u32> {
    let mut mode = original;
    for clause in text.split(',') {
        let (who, operations) = clause.split_at(clause.find(['+', '-', '='])?);
        if !who.chars().all(|class| "ugoa".contains(class)) {
            return None;
        }
        let before = mode;
        for (_, shift, special) in CLASSES.iter().filter(|(class, ..)| who.is_empty() || who.contains(['a', *class])) {
            let mut removes = false;
            for symbol in operations.chars() {
                let bits = match symbol {
                    '+' | '-' | '=' => {
                        removes = symbol == '-';
                        if symbol == '=' {
                            mode &= !(0o7 << shift);
                        }
                        continue;
                    }
                    'r' => 4 << shift,
                    'w' => 2 << shift,
                    'x' => 1 << shift,
                    'X' => u32::from(is_directory || original & 0o111 != 0) << shift,
                    's' => *special,
                    't' => STICKY,
                    copied => {
                        let (_, copied_shift, _) = CLASSES.iter().find(|(class, ..)| *class == copied)?;
                        ((before >> copied_shift) & 0o7) << shift
                    }
                };
                mode = if removes { mode & !bits } else { mode | bits };
            }
        }
    }
    Some(mode)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_come_out_as_in_puppet() {
        let cases = [
            ("644", 0, true, 0o755),
            ("1777", 0, false, 0o1777),
            ("u=rwx,g=rx,o=", 0o644, true, 0o750),
            ("go-w,a+X", 0o666, false, 0o644),
            ("a+X", 0o744, false, 0o755),
            ("g=u-w", 0o600, false, 0o640),
            ("ug+s,+t", 0o755, false, 0o7755),
            ("u=rw", 0o4755, false, 0o4655),
        ];
        for (text, current, is_directory, expected) in cases {
            assert_eq!(FileMode::parse(text).unwrap().applied_to(current, is_directory), expected, "{text}");
        }
        for text in ["", "888", "17777", "rwx", "u+q", "z+r", "u+r,"] {
            assert_eq!(FileMode::parse(text), None, "{text}");
        }
    }
}
