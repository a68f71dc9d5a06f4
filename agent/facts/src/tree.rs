//! Dotted paths (`os.release.major`) into nested facts.

use serde_json::{Map, Value};

pub(crate) type Tree = Map<String, Value>;

/// Whether `path` is `ancestor` or lies below it.
pub(crate) fn within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Follows a path through hashes and, by index, arrays. A key may itself hold dots (`eth0.10`).
pub(crate) fn get<'a>(tree: &'a Tree, path: &str) -> Option<&'a Value> {
    if let Some(value) = tree.get(path) {
        return Some(value);
    }
    path.match_indices('.').find_map(|(dot, _)| descend(tree.get(&path[..dot])?, &path[dot + 1..]))
}

fn descend<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    match (value, path.split_once('.')) {
        (Value::Object(tree), _) => get(tree, path),
        (Value::Array(items), None) => items.get(path.parse::<usize>().ok()?),
        (Value::Array(items), Some((index, rest))) => descend(items.get(index.parse::<usize>().ok()?)?, rest),
        _ => None,
    }
}

/// Sets a value, making the hashes above it.
pub(crate) fn set(tree: &mut Tree, path: &str, value: Value) {
    let Some((key, rest)) = path.split_once('.') else {
        tree.insert(path.to_owned(), value);
        return;
    };
    let child = tree.entry(key).or_insert(Value::Null);
    if !child.is_object() {
        *child = Value::Object(Tree::new());
    }
    if let Value::Object(child) = child {
        set(child, rest, value);
    }
}

pub(crate) fn merge(tree: &mut Tree, other: Tree) {
    for (key, value) in other {
        match (tree.get_mut(&key), value) {
            (Some(Value::Object(ours)), Value::Object(theirs)) => merge(ours, theirs),
            (_, value) => {
                tree.insert(key, value);
            }
        }
    }
}

/// A hash of the entries that have a value.
pub(crate) fn compact<const N: usize>(entries: [(&str, Value); N]) -> Tree {
    entries.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.to_owned(), value)).collect()
}

/// Gives facts the shape that Puppet sends: nulls are empty strings, and hashes are sorted
/// unless they are inside an array.
pub(crate) fn normalize(tree: &mut Tree) {
    tree.sort_keys();
    for value in tree.values_mut() {
        match value {
            Value::Object(child) => normalize(child),
            other => blank_nulls(other),
        }
    }
}

fn blank_nulls(value: &mut Value) {
    match value {
        Value::Null => *value = Value::from(""),
        Value::Array(items) => {
            for item in items {
                blank_nulls(item);
            }
        }
        Value::Object(tree) => {
            for item in tree.values_mut() {
                blank_nulls(item);
            }
        }
        _ => {}
    }
}
