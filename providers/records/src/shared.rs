//! A shared file in memory. It is read once, edited by one resource after another, and saved when the engine says.

use std::any::{Any, TypeId};
use std::cell::{Cell, Ref, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use ragent_api::{Attributes, Epoch, Reader, Sharing, Stamp, Unsaved, Writer};

use crate::lines::{Document, Edit};

/// How a kind of file is read and written. `path` has no symlinks.
pub trait Store {
    /// Equal for stores that work alike.
    fn access(&self) -> String;

    fn read(&self, path: &Path, host: &Reader) -> Result<Option<Vec<u8>>>;

    /// Fails with a `Conflict` unless the file still holds what it did `before`.
    fn write(&self, path: &Path, content: Rewrite, host: &mut Writer) -> Result<()>;

    /// `None` if only reading the file tells whether it has changed.
    fn stamp(&self, path: &Path, host: &Reader) -> Option<Stamp> {
        host.stamp(path).ok()
    }

    /// What new lines end with, whatever the others do.
    fn fixed_ending(&self) -> Option<&'static str> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct Rewrite<'a> {
    /// `None` if there was no such file.
    pub before: Option<&'a [u8]>,
    pub after: &'a [u8],
    pub attributes: &'a Attributes,
}

/// What is known about a document's lines, and follows its edits at a cost that does not depend on its length.
pub trait Index: 'static {
    /// `touched` may hold lines that have been removed, and any line more than once.
    fn update(&mut self, document: &Document, touched: &[usize]);
}

#[derive(Clone)]
pub struct SharedFile {
    /// As the resource names it.
    pub path: PathBuf,
    content: Rc<Content>,
}

struct Content {
    path: PathBuf,
    store: Box<dyn Store>,
    document: RefCell<Document>,
    saved: RefCell<Option<Vec<u8>>>,
    state: RefCell<SaveState>,
    needs_backup: Cell<bool>,
    new_mode: Cell<Option<u32>>,
    indexes: RefCell<HashMap<(TypeId, String), CachedIndex>>,
}

enum SaveState {
    /// The file held the same at that moment.
    Saved(Epoch, Option<Stamp>),
    Edited,
    /// Its edits could not be saved.
    Invalid,
}

struct CachedIndex {
    index: Rc<dyn Any>,
    /// How much of [`Document::touched`] it knows.
    seen: usize,
}

impl CachedIndex {
    /// `None` if it is out of date but still in use, and so has to be built anew.
    fn updated<I: Index>(self, document: &Document) -> Option<Rc<I>> {
        let mut index = self.index.downcast::<I>().ok()?;
        let touched = &document.touched()[self.seen..];
        if !touched.is_empty() {
            Rc::get_mut(&mut index)?.update(document, touched);
        }
        Some(index)
    }
}

#[derive(Default)]
struct OpenFiles {
    by_path_and_access: RefCell<HashMap<(PathBuf, String), Rc<Content>>>,
    backed_up: RefCell<HashSet<PathBuf>>,
}

impl SharedFile {
    /// `real` is where `path` leads.
    pub fn open(path: &Path, real: PathBuf, store: impl Store + 'static, host: &Reader) -> Result<Self> {
        let files = host.cache::<OpenFiles>();
        let key = (real, store.access());
        let known = files.by_path_and_access.borrow().get(&key).cloned();
        if let Some(content) = known.clone().filter(|content| content.is_surely_current(host)) {
            return Ok(Self { path: path.to_owned(), content });
        }
        let stamp = store.stamp(&key.0, host);
        let bytes = store.read(&key.0, host)?;
        let is_same = |known: &Rc<Content>| {
            matches!(*known.state.borrow(), SaveState::Saved(..)) && *known.saved.borrow() == bytes
        };
        let content = known.filter(is_same).unwrap_or_else(|| Content::new(key.0.clone(), bytes, store));
        content.state.replace(SaveState::Saved(host.epoch(), stamp));
        files.by_path_and_access.borrow_mut().insert(key, Rc::clone(&content));
        Ok(Self { path: path.to_owned(), content })
    }

    /// Content that no other resource sees.
    pub fn detached(bytes: Option<Vec<u8>>, store: impl Store + 'static) -> Self {
        Self { path: PathBuf::new(), content: Content::new(PathBuf::new(), bytes, store) }
    }

    pub fn real_path(&self) -> &Path {
        &self.content.path
    }

    pub fn sharing(&self) -> Sharing {
        Sharing::Edits { path: self.content.path.clone(), access: self.content.store.access() }
    }

    pub fn exists(&self) -> bool {
        self.content.saved.borrow().is_some() || matches!(*self.content.state.borrow(), SaveState::Edited)
    }

    pub fn document(&self) -> Ref<'_, Document> {
        self.content.document.borrow()
    }

    /// The file's index of this type and `variant`, which starts from `empty`.
    pub fn index<I: Index>(&self, variant: &str, empty: impl FnOnce() -> I) -> Rc<I> {
        let document = self.document();
        let key = (TypeId::of::<I>(), variant.to_owned());
        let mut indexes = self.content.indexes.borrow_mut();
        let updated = indexes.remove(&key).and_then(|cached| cached.updated(&document));
        let index = updated.unwrap_or_else(|| {
            let mut index = empty();
            index.update(&document, &document.numbers());
            Rc::new(index)
        });
        indexes.insert(key, CachedIndex { index: Rc::clone(&index) as _, seen: document.touched().len() });
        index
    }

    pub fn patch(&self, edits: Vec<Edit>) -> Patch {
        Patch { file: self.clone(), version: self.document().touched().len(), edits, backs_up: false, new_mode: None }
    }

    /// Puts back what the file held before edits that have been saved.
    pub fn restore(&self, old: &[u8], host: &mut Writer) -> Result<()> {
        let Content { path, store, saved, state, .. } = &*self.content;
        state.replace(SaveState::Invalid);
        let saved = saved.borrow();
        store.write(path, Rewrite { before: saved.as_deref(), after: old, attributes: &Attributes::default() }, host)
    }
}

impl Content {
    fn new(path: PathBuf, bytes: Option<Vec<u8>>, store: impl Store + 'static) -> Rc<Self> {
        let mut document = Document::parse(bytes.as_deref().unwrap_or_default());
        document.new_ending = store.fixed_ending().unwrap_or(document.new_ending);
        Rc::new(Self {
            path,
            store: Box::new(store),
            document: RefCell::new(document),
            saved: RefCell::new(bytes),
            state: RefCell::new(SaveState::Saved(Epoch::default(), None)),
            needs_backup: Cell::default(),
            new_mode: Cell::default(),
            indexes: RefCell::default(),
        })
    }

    /// While there are unsaved edits, the engine lets nothing happen that could change the file.
    fn is_surely_current(&self, host: &Reader) -> bool {
        match &*self.state.borrow() {
            SaveState::Edited => true,
            SaveState::Saved(epoch, _) if *epoch == host.epoch() => true,
            SaveState::Saved(_, Some(stamp)) => {
                self.store.stamp(&self.path, host).is_some_and(|now| stamp.still_matches(&now))
            }
            SaveState::Saved(_, None) | SaveState::Invalid => false,
        }
    }

    /// As in Puppet, the bucket gets what the file held before the run first changed it.
    fn back_up(&self, host: &mut Writer) -> Result<()> {
        let files = host.cache::<OpenFiles>();
        let needs_backup = self.needs_backup.take();
        if !needs_backup || files.backed_up.borrow().contains(&self.path) {
            return Ok(());
        }
        if let Some(bytes) = &*self.saved.borrow() {
            host.back_up(&self.path, bytes)?;
        }
        files.backed_up.borrow_mut().insert(self.path.clone());
        Ok(())
    }
}

impl Unsaved for Content {
    fn path(&self) -> &Path {
        &self.path
    }

    fn save(&self, host: &mut Writer) -> Result<()> {
        self.state.replace(SaveState::Invalid);
        self.back_up(host)?;
        let after = self.document.borrow().print();
        let before = self.saved.take();
        let mode = if before.is_none() { self.new_mode.get() } else { None };
        let attributes = &Attributes { mode, ..Attributes::default() };
        self.store.write(&self.path, Rewrite { before: before.as_deref(), after: &after, attributes }, host)?;
        self.saved.replace(Some(after));
        // The writer's epoch ends with it, so the next resource reads the file again, and need not parse it.
        self.state.replace(SaveState::Saved(host.epoch(), None));
        Ok(())
    }
}

pub struct Patch {
    pub file: SharedFile,
    /// The state of the document that the edits were planned on.
    version: usize,
    pub edits: Vec<Edit>,
    backs_up: bool,
    new_mode: Option<u32>,
}

impl Patch {
    pub fn with_backup(self) -> Self {
        Self { backs_up: true, ..self }
    }

    /// The mode that the file gets if it is new.
    pub fn with_new_mode(self, mode: u32) -> Self {
        Self { new_mode: Some(mode), ..self }
    }

    /// Changes the file in memory only.
    pub fn edit(&self) -> Result<()> {
        let path = self.file.path.display();
        let mut document = self.file.content.document.borrow_mut();
        ensure!(document.touched().len() == self.version, "{path} was edited after this change was planned");
        document.edit(&self.edits).with_context(|| format!("Could not edit {path}"))
    }

    pub fn write(&self, host: &mut Writer) -> Result<()> {
        if self.edits.is_empty() {
            return Ok(());
        }
        self.edit()?;
        let content = &self.file.content;
        content.state.replace(SaveState::Edited);
        content.needs_backup.set(content.needs_backup.get() || self.backs_up);
        content.new_mode.set(content.new_mode.get().or(self.new_mode));
        host.save(Rc::clone(content) as _)
    }
}
