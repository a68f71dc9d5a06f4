//! A catalog's resources, with the look-ups that spare providers from scanning them.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::{Resource, Value};

type Groups = HashMap<String, Vec<usize>>;

/// Resources are known by their position, which never changes.
#[derive(Default)]
pub struct CatalogIndex {
    resources: Vec<Resource>,
    kinds: HashMap<&'static str, Kind>,
    /// Sorted bytewise, so that everything under a directory is one range. With the number of claims to each.
    claimed: BTreeMap<Box<[u8]>, u32>,
    claim_count: usize,
    /// The first resource whose provider could not say what it manages.
    unknown_claims: Option<usize>,
    /// The resources whose Deferred functions are called in their turn, as they are afterwards.
    late: HashMap<usize, OnceCell<Resource>>,
    // These are built on first use.
    by_parameter: RefCell<HashMap<(&'static str, &'static str), Groups>>,
    file_identities: RefCell<Option<BTreeSet<(String, usize)>>>,
}

#[derive(Default)]
struct Kind {
    members: Vec<usize>,
    names: HashMap<Box<str>, usize>,
}

impl CatalogIndex {
    /// Adds a resource under its title, unless another already has that name.
    pub fn add(&mut self, resource: Resource) -> usize {
        let position = self.resources.len();
        let kind = self.kinds.entry(resource.kind).or_default();
        kind.members.push(position);
        kind.names.entry(resource.title.as_str().into()).or_insert(position);
        self.by_parameter.get_mut().retain(|(kind, _), _| *kind != resource.kind);
        *self.file_identities.get_mut() = None;
        self.resources.push(resource);
        position
    }

    /// Lets the resource answer to `name` too. If another does already, that one is the error.
    pub fn alias(&mut self, position: usize, name: &str) -> Result<(), usize> {
        let names = &mut self.kinds.entry(self.resources[position].kind).or_default().names;
        match names.get(name) {
            Some(&holder) if holder != position => return Err(holder),
            Some(_) => {}
            None => drop(names.insert(name.into(), position)),
        }
        Ok(())
    }

    pub fn expect_late(&mut self, position: usize) {
        self.late.insert(position, OnceCell::new());
    }

    /// Takes a late resource with the values of its functions.
    pub fn reveal(&self, position: usize, resource: &Resource) {
        if let Some(evaluated) = self.late.get(&position) {
            evaluated.get_or_init(|| resource.clone());
        }
    }

    /// The resource with its Deferred values, once it has them. Indexing always gives it without.
    pub fn evaluated(&self, position: usize) -> &Resource {
        self.late.get(&position).and_then(OnceCell::get).unwrap_or(&self.resources[position])
    }

    /// Marks a path as managed.
    pub fn claim(&mut self, path: &Path) {
        let clean: PathBuf = path.components().collect();
        *self.claimed.entry(clean.as_os_str().as_bytes().into()).or_default() += 1;
        self.claim_count += 1;
    }

    pub fn note_unknown_claims(&mut self, position: usize) {
        self.unknown_claims.get_or_insert(position);
    }

    /// An error if some managed paths are not known, so that nothing may be removed as unmanaged.
    pub fn ensure_claims_are_known(&self) -> anyhow::Result<()> {
        match self.unknown_claims {
            Some(position) => anyhow::bail!("Removing nothing, since it is not known what {} manages", self[position]),
            None => Ok(()),
        }
    }

    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    /// The position of the resource with this title, alias or identity.
    pub fn find(&self, kind: &str, name: &str) -> Option<usize> {
        self.kinds.get(kind)?.names.get(name).copied()
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = (usize, &Resource)> {
        let members = self.kinds.get(kind).map_or(&[][..], |kind| &kind.members);
        members.iter().map(|&position| (position, &self.resources[position]))
    }

    /// Resources of `kind` whose `parameter` is, or lists, `text`.
    pub fn with_parameter(&self, kind: &'static str, parameter: &'static str, text: &str) -> Vec<usize> {
        let mut built = self.by_parameter.borrow_mut();
        let groups = built.entry((kind, parameter)).or_insert_with(|| {
            let mut groups = Groups::new();
            for (position, resource) in self.of_kind(kind) {
                let values = resource.params.get(parameter).map(Value::items).unwrap_or_default();
                for value in values.into_iter().filter_map(Value::to_text) {
                    groups.entry(value).or_default().push(position);
                }
            }
            groups
        });
        groups.get(text).cloned().unwrap_or_default()
    }

    pub fn file(&self, path: &str) -> Option<usize> {
        self.find("File", path)
    }

    /// The File resource for `path` or else for its nearest ancestor.
    pub fn nearest_file(&self, path: &Path) -> Option<usize> {
        path.ancestors().find_map(|ancestor| self.file(ancestor.to_str()?))
    }

    /// File resources for paths below `directory`.
    pub fn files_beneath(&self, directory: &str) -> Vec<usize> {
        let mut built = self.file_identities.borrow_mut();
        let files = built.get_or_insert_with(|| {
            self.of_kind("File").map(|(position, file)| (file.name("path"), position)).collect()
        });
        let prefix = format!("{}/", directory.trim_end_matches('/'));
        let below = files.range((prefix.clone(), 0)..).take_while(|(path, _)| path.starts_with(&prefix));
        below.filter(|(path, _)| path.len() > prefix.len()).map(|(_, position)| *position).collect()
    }

    /// Every managed path, and how often it is claimed.
    pub fn claims(&self) -> impl Iterator<Item = (&Path, u32)> {
        self.claimed.iter().map(|(path, count)| (Path::new(OsStr::from_bytes(path)), *count))
    }

    /// It grows with each claim, and so tells whether there are new ones.
    pub fn claim_count(&self) -> usize {
        self.claim_count
    }

    /// Whether any resource manages `path`, wholly or in part.
    pub fn is_claimed(&self, path: &Path) -> bool {
        self.claimed.contains_key(path.as_os_str().as_bytes())
    }

    /// Whether any resource manages a path below `directory`.
    pub fn has_claims_beneath(&self, directory: &Path) -> bool {
        let mut prefix = directory.as_os_str().as_bytes().to_vec();
        if !prefix.ends_with(b"/") {
            prefix.push(b'/');
        }
        let mut after = self.claimed.range::<[u8], _>((Bound::Excluded(&prefix[..]), Bound::Unbounded));
        after.next().is_some_and(|(path, _)| path.starts_with(&prefix))
    }
}

impl std::ops::Index<usize> for CatalogIndex {
    type Output = Resource;

    fn index(&self, position: usize) -> &Resource {
        &self.resources[position]
    }
}
