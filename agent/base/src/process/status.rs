//! What /proc/PID/stat says of a process.

pub struct Status {
    pub name: String,
    pub parent: i32,
    pub session: i32,
    /// False once it has ended, though its parent may not have collected it.
    pub runs: bool,
}

impl Status {
    /// `None` if there is no such process, or /proc hides it.
    pub fn of(pid: i32) -> Option<Self> {
        Self::parse(&std::fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    pub fn parse(stat: &[u8]) -> Option<Self> {
        let stat = String::from_utf8_lossy(stat);
        // The name may hold any character, brackets too.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let mut fields = rest.split(' ');
        let runs = !matches!(fields.next()?, "Z" | "X");
        let parent = fields.next()?.parse().ok()?;
        Some(Self { name: name.to_owned(), parent, session: fields.nth(1)?.parse().ok()?, runs })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_the_fields_after_it() {
        let status = Status::parse(b"12 (a) Z 9 (\xff) S 1 12 7 0 -1").unwrap();
        assert_eq!((&*status.name, status.parent, status.session, status.runs), ("a) Z 9 (\u{fffd}", 1, 7, true));
        assert!(!Status::parse(b"12 (a) Z 1 12 7 0").unwrap().runs);
        assert_eq!(Status::of(std::process::id() as i32).unwrap().parent, nix::unistd::getppid().as_raw());
    }
}
