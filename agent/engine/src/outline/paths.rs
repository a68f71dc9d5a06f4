//! The files that a resource manages, wholly or in part.

use ragent_api::Reader;

use crate::guard::guarded;
use crate::model::Model;

pub(super) fn managed_paths(model: &Model, position: usize, host: &Reader) -> Vec<String> {
    let resource = &model.index[position];
    let mut paths = (model.schema(position).affected_paths)(resource);
    paths.retain(|path| path.starts_with('/'));
    if let Some(claimant) = model.provider(position).and_then(|provider| provider.claims.as_ref()) {
        let claimed = guarded(|| claimant.claims(resource, host)).unwrap_or_default();
        paths.extend(claimed.iter().map(|path| path.to_string_lossy().into_owned()));
    }
    // One may be made of a sensitive parameter, as a home is of a user's name.
    let secrets = resource.params.secrets();
    paths.retain(|path| !secrets.iter().any(|secret| path.contains(secret)));
    paths.sort_unstable();
    paths.dedup();
    paths
}
