//! Ways in to this crate's private parsers, for `tests/fuzz`.

pub use crate::concat::structured::Format;
pub use crate::content::parse_time;
pub use crate::file::mode::FileMode as Mode;
pub use crate::file::selinux::range_named;
pub use crate::login_defs::highest_system_uid_in;
pub use crate::mounts::points_in as mount_points;
pub use crate::source::Source;
