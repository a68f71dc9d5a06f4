//! Which fragments belong to which file.

use ragent_api::{CatalogIndex, Resource, Value};
use ragent_base::plugins::InstalledModules;

/// The positions of a concat_file's fragments.
pub fn fragments_of(file: &Resource, catalog: &CatalogIndex, modules: &InstalledModules) -> Vec<usize> {
    let fragments_with = |parameter, text: &str| catalog.with_parameter("Concat_fragment", parameter, text);
    let mut fragments = fragments_with("target", &file.name("path"));
    fragments.extend(fragments_with("target", &file.title));
    for tag in tags_of(file) {
        let tagged = fragments_with("tag", &tag).into_iter();
        fragments.extend(tagged.filter(|fragment| is_tagged_for(file, &catalog[*fragment], modules)));
    }
    fragments.sort_unstable();
    fragments.dedup();
    fragments
}

pub fn has_file(fragment: &Resource, catalog: &CatalogIndex, modules: &InstalledModules) -> bool {
    let target = fragment.params.text("target").ok().flatten();
    let mut tagged = tags_of(fragment).into_iter().flat_map(|tag| catalog.with_parameter("Concat_file", "tag", &tag));
    target.is_some_and(|target| catalog.find("Concat_file", &target).is_some())
        || tagged.any(|file| is_tagged_for(&catalog[file], fragment, modules))
}

fn tags_of(resource: &Resource) -> Vec<String> {
    resource.params.texts("tag").ok().flatten().unwrap_or_default()
}

fn is_tagged_for(file: &Resource, fragment: &Resource, modules: &InstalledModules) -> bool {
    let tags = file.params.get("tag").zip(fragment.params.get("tag"));
    tags.is_some_and(|(of_file, of_fragment)| tags_match(of_file, of_fragment, modules.concat_matches_any_tag()))
}

/// A fragment's list must be the file's whole list: one tag that they have in common doesn't join them.
fn tags_match(of_file: &Value, of_fragment: &Value, matches_any: bool) -> bool {
    of_file == of_fragment || matches_any && matches!(of_file, Value::List(listed) if listed.contains(of_fragment))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_concat_10_looks_into_a_files_list_of_tags() {
        let list = |tags: &[&str]| Value::List(tags.iter().map(|tag| Value::from(*tag)).collect());
        let of_file = list(&["a", "b"]);
        for matches_any in [false, true] {
            assert!(tags_match(&of_file, &of_file, matches_any));
            assert_eq!(tags_match(&of_file, &"b".into(), matches_any), matches_any);
            assert!(!tags_match(&of_file, &"c".into(), matches_any));
            assert!(!tags_match(&of_file, &list(&["b"]), matches_any));
            assert!(!tags_match(&"a".into(), &of_file, matches_any));
        }
    }
}
