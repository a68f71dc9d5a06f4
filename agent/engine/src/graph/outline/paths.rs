//! The files that a resource manages, wholly or in part.

use ragent_api::{Reader, Resource};

use crate::guard::guarded;
use crate::model::Model;

/// The files that the host's own tools change for a resource.
fn behind_tools(resource: &Resource) -> &'static [&'static str] {
    match resource.kind {
        "User" if resource.params.has("groups") => &["/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow"],
        "User" => &["/etc/passwd", "/etc/shadow"],
        "Group" => &["/etc/group", "/etc/gshadow"],
        _ => &[],
    }
}

pub(super) fn managed_paths(model: &Model, position: usize, host: &Reader) -> Vec<String> {
    let resource = &model.index[position];
    let claimed = model.provider(position).and_then(|provider| guarded(|| Ok(provider.claims(resource, host))).ok());
    let mut paths: Vec<_> = claimed.into_iter().flatten().map(|path| path.to_string_lossy().into_owned()).collect();
    // The `path` of a command or a service is where to search, and a link's `target` is not managed.
    if !matches!(resource.kind, "Exec" | "Service" | "Notify" | "Concat_fragment") {
        let target = resource.params.text("target").unwrap_or_default().filter(|_| resource.kind != "File");
        paths.extend([resource.name("path")].into_iter().chain(target).filter(|path| path.starts_with('/')));
    }
    paths.extend(behind_tools(resource).iter().map(|&path| path.to_owned()));
    // One may be made of a sensitive parameter, as a home is of a user's name.
    let secrets = resource.params.secrets();
    paths.retain(|path| !secrets.iter().any(|secret| path.contains(secret)));
    paths.sort_unstable();
    paths.dedup();
    paths
}
