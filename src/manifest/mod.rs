//! Files, directories and standard input, turned into the model.

mod documents;
mod locate;
#[cfg(test)]
mod tests;

use std::collections::hash_map::Entry;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use documents::{Item, Strictness};
use foldhash::{HashMap, HashSet};
pub use locate::Location;

use crate::document::{self, Cursor, Position, decode_text};
use crate::model::{Kinds, Object, ObjectId};

pub const STDIN_NAME: &str = "<stdin>";

/// Room for a dump of 150,000 pods, the most that Kubernetes supports, at 28 KB each.
const MAX_FILE_BYTES: u64 = 4 << 30;

/// All input of one run, judged together.
pub struct Manifests {
    kinds: Kinds,
    default_namespace: String,
    sources: Vec<Source>,
    origins: HashMap<ObjectId, Origin>,
    files_seen: HashSet<std::path::PathBuf>,
    /// The objects of the kinds that rules read, without duplicates.
    pub objects: Vec<Object>,
    /// How many objects were read, of any kind.
    pub objects_read: usize,
    pub errors: Vec<InputError>,
    /// Objects that are defined more than once.
    pub repeats: Vec<InputError>,
}

struct Source {
    name: String,
    text: String,
}

#[derive(Clone, Copy)]
struct Origin {
    source: usize,
    /// Where the object starts in its source.
    offset: usize,
    position: Position,
    /// The object's index in `objects`.
    index: usize,
}

#[derive(Debug)]
pub struct InputError {
    pub file: String,
    pub position: Option<Position>,
    pub message: String,
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.position {
            Some(Position { line, column }) => write!(f, "{}:{line}:{column}", self.file)?,
            None => f.write_str(&self.file)?,
        }
        write!(f, ": {}", self.message)
    }
}

impl Manifests {
    pub fn new(kinds: Kinds, default_namespace: &str) -> Self {
        Self {
            kinds,
            default_namespace: default_namespace.to_owned(),
            sources: Vec::new(),
            origins: HashMap::default(),
            files_seen: HashSet::default(),
            objects: Vec::new(),
            objects_read: 0,
            errors: Vec::new(),
            repeats: Vec::new(),
        }
    }

    /// Adds a file, or all manifests anywhere under a directory. The path `-` means standard input.
    pub fn add_path(&mut self, path: &Path) {
        if path == Path::new("-") {
            self.add_read(STDIN_NAME, read_bounded(io::stdin(), 0), Strictness::ObjectsOnly);
        } else if path.is_dir() {
            self.add_directory(path);
        } else {
            self.add_file(path, Strictness::ObjectsOnly);
        }
    }

    #[cfg(test)]
    pub fn add_bytes(&mut self, name: &str, bytes: Vec<u8>) {
        self.add_read(name, Ok(bytes), Strictness::ObjectsOnly);
    }

    fn add_directory(&mut self, root: &Path) {
        let is_hidden = |entry: &walkdir::DirEntry| {
            entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let is_manifest = |path: &Path| {
            let extension = path.extension().unwrap_or_default();
            ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        };
        let walk = walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(|entry| !is_hidden(entry)) {
            match entry {
                Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => {
                    self.add_file(entry.path(), Strictness::AnyYaml);
                }
                Ok(_) => {}
                Err(error) => {
                    let path = error.path().unwrap_or(root);
                    // Two errors are ignored because they hide no manifest: a symlink to a parent,
                    // and a dangling symlink that is not named like a manifest.
                    if let Some(cause) = error.io_error()
                        && (cause.kind() != io::ErrorKind::NotFound || is_manifest(path))
                    {
                        self.fail(&display_name(path), format!("cannot read: {cause}"));
                    }
                }
            }
        }
    }

    fn add_file(&mut self, path: &Path, strictness: Strictness) {
        if path.canonicalize().is_ok_and(|real| !self.files_seen.insert(real)) {
            return;
        }
        let bytes = File::open(path).and_then(|file| read_bounded(&file, file.metadata()?.len()));
        self.add_read(&display_name(path), bytes, strictness);
    }

    fn add_read(&mut self, name: &str, bytes: io::Result<Vec<u8>>, strictness: Strictness) {
        let text = match bytes.map(decode_text) {
            Ok(Ok(text)) => text,
            Ok(Err(error)) => return self.fail(name, error.to_string()),
            Err(error) => return self.fail(name, format!("cannot read: {error}")),
        };
        self.sources.push(Source { name: name.to_owned(), text: String::new() });
        let mut cursor = Cursor::new(&text);
        documents::for_each(&text, self.kinds, strictness, &mut |item| {
            if let Err(error) = item.and_then(|item| self.add_item(&item, &mut cursor)) {
                let position = Some(cursor.seek(error.offset()));
                let (file, message) = (name.to_owned(), error.to_string());
                self.errors.push(InputError { file, position, message });
            }
        });
        if let Some(source) = self.sources.last_mut() {
            source.text = text;
        }
    }

    fn add_item(&mut self, item: &Item, cursor: &mut Cursor) -> Result<(), document::Error> {
        let decoded = item.decode()?;
        self.objects_read += 1;
        let Some(mut object) = decoded else { return Ok(()) };
        object.default_namespace(&self.default_namespace);
        if object.id().unnamed > 0 {
            object.meta_mut().id.unnamed = self.objects_read.try_into().unwrap_or(u32::MAX);
        }
        let (source, offset) = (self.sources.len() - 1, item.offset());
        let position = cursor.seek(offset);
        let origin = Origin { source, offset, position, index: self.objects.len() };
        match self.origins.entry(object.id().clone()) {
            Entry::Vacant(entry) => {
                entry.insert(origin);
                self.objects.push(object);
            }
            // The later one wins, as it would under `kubectl apply`.
            Entry::Occupied(mut entry) => {
                let earlier = *entry.get();
                entry.insert(Origin { index: earlier.index, ..origin });
                let message = format!(
                    "{} is defined twice; this definition replaces the one at {}:{}",
                    object.id(),
                    self.sources[earlier.source].name,
                    earlier.position.line
                );
                let file = self.sources[source].name.clone();
                self.repeats.push(InputError { file, position: Some(position), message });
                self.objects[earlier.index] = object;
            }
        }
        Ok(())
    }

    pub fn defines(&self, id: &ObjectId) -> bool {
        self.origins.contains_key(id)
    }

    fn fail(&mut self, file: &str, message: String) {
        self.errors.push(InputError { file: file.to_owned(), position: None, message });
    }
}

fn display_name(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}

fn read_bounded(source: impl Read, expected_bytes: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("larger than {} GiB", MAX_FILE_BYTES >> 30));
    if expected_bytes > MAX_FILE_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(expected_bytes as usize);
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES { Err(too_large()) } else { Ok(bytes) }
}
