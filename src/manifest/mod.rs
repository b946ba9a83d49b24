//! Files, directories and standard input, turned into the model.

mod boundary;
mod documents;
mod environments;
mod locate;
#[cfg(test)]
mod tests;
mod unread;
mod variables;
mod walk;

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use boundary::{Boundary, OutOfBounds, directory_of, real, refuse_link_out, repository_root};
use documents::Item;
pub use documents::{Strictness, for_each as for_each_object, has_kind};
pub use environments::{Definition, MOST_SELECTIONS, Selection};
use foldhash::{HashMap, HashSet};
pub use locate::{Field, Location};
pub use unread::{UnreadObject, is_deployer, is_deployer_kind, name_of};
pub use variables::{Variables, has_variable};
pub use walk::{Walk, has_manifest_extension, is_hidden, is_vendored};

use crate::document::{self, CopyAllowance, Cursor, Position, decode_text};
use crate::model::{Kinds, Object};

pub const STDIN_NAME: &str = "<stdin>";

/// Room for a dump of 150,000 pods, the most that Kubernetes supports, at 28 KB each.
const MAX_FILE_BYTES: u64 = 4 << 30;

/// The objects of some files.
pub struct Manifests {
    kinds: Kinds,
    default_namespace: String,
    allowance: CopyAllowance,
    /// None where a variable is text like any other.
    variables: Option<Variables>,
    sources: Vec<Source>,
    files_seen: HashSet<PathBuf>,
    /// Every definition of an object of a kind that rules read.
    pub objects: Vec<Object>,
    /// One for each of `objects`.
    pub origins: Vec<Origin>,
    /// How many objects were read, of any kind.
    pub objects_read: usize,
    /// The objects of other kinds that can lead to pods.
    pub unread: Vec<UnreadObject>,
    /// Fields that have a variable without a value, each with the index of its object.
    pub unknown_fields: Vec<(usize, String)>,
    pub errors: Vec<InputError>,
}

pub struct Source {
    pub name: String,
    pub text: String,
    pub is_stdin: bool,
}

/// Where an object is defined.
#[derive(Clone, Copy, PartialEq)]
pub struct Origin {
    /// Sources are counted in the order in which they were added.
    pub source: usize,
    /// Where the object starts in its source.
    pub offset: usize,
    position: Position,
}

pub struct Repeat {
    earlier: usize,
    later: usize,
    pub is_in_one_file: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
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

impl InputError {
    pub fn in_file(file: &Path, message: String) -> Self {
        Self { file: display_name(file), position: None, message }
    }
}

impl Manifests {
    pub fn new(kinds: Kinds, default_namespace: &str) -> Self {
        Self {
            kinds,
            default_namespace: default_namespace.to_owned(),
            allowance: CopyAllowance::default(),
            variables: None,
            sources: Vec::new(),
            files_seen: HashSet::default(),
            objects: Vec::new(),
            origins: Vec::new(),
            objects_read: 0,
            unread: Vec::new(),
            unknown_fields: Vec::new(),
            errors: Vec::new(),
        }
    }

    pub fn with_variables(self, variables: Variables) -> Self {
        Self { allowance: variables.allowance.clone(), variables: Some(variables), ..self }
    }

    /// Adds a file, or all manifests anywhere under a directory. The path `-` means standard input.
    pub fn add_path(&mut self, path: &Path) {
        if path == Path::new("-") {
            self.add_stdin(STDIN_NAME, read_stdin());
        } else if path.is_dir() {
            let boundary = Boundary::around([path]);
            let mut walk = Walk::within(&boundary);
            let files = walk.files_under(path, |entry| is_hidden(entry) || is_vendored(entry));
            for file in files.iter().filter(|file| has_manifest_extension(file)) {
                self.add_file(file, Strictness::AnyYaml);
            }
            self.errors.extend(walk.errors);
            self.errors.extend(walk.refused.into_iter().map(|(link, refusal)| refusal.of(&link)));
        } else {
            self.add_file(path, Strictness::ObjectsOnly);
        }
    }

    pub fn add_stdin(&mut self, name: &str, text: Result<String, String>) {
        self.add_text(name, text, Strictness::ObjectsOnly).is_stdin = true;
    }

    #[cfg(test)]
    pub fn add_bytes(&mut self, name: &str, bytes: Vec<u8>) {
        self.add_text(name, decode(bytes), Strictness::ObjectsOnly);
    }

    pub fn add_file(&mut self, path: &Path, strictness: Strictness) {
        if path.canonicalize().ok().is_some_and(|real| !self.files_seen.insert(real)) {
            return;
        }
        let text = read_text(path);
        let is_foreign = || {
            let bytes = read_file(path);
            bytes.is_ok_and(|bytes| {
                !self.is_ours(&String::from_utf8_lossy(&bytes).replace('\0', ""))
            })
        };
        if !(text.is_err() && strictness == Strictness::AnyYaml && is_foreign()) {
            self.add_text(&display_name(path), text, strictness);
        }
    }

    pub fn add_text(
        &mut self,
        name: &str,
        text: Result<String, String>,
        strictness: Strictness,
    ) -> &mut Source {
        let error = |position, message| InputError { file: name.to_owned(), position, message };
        let text = text.map_err(|cause| self.errors.push(error(None, cause))).unwrap_or_default();
        let (mut cursor, mut faults) = (Cursor::new(&text), Vec::new());
        let variables = self.variables.clone().filter(|_| has_variable(&text));
        documents::for_each(&text, self.kinds, strictness, &self.allowance.clone(), &mut |item| {
            let added = item.and_then(|item| self.add_item(&item, variables.as_ref(), &mut cursor));
            if let Err(fault) = added {
                faults.push(error(Some(cursor.seek(fault.offset())), fault.to_string()));
            }
        });
        if !faults.is_empty() && (strictness == Strictness::ObjectsOnly || self.is_ours(&text)) {
            self.errors.extend(faults);
        }
        self.sources.push_mut(Source { name: name.to_owned(), text, is_stdin: false })
    }

    /// Whether a fault in the text may hide something from us. Any other is another tool's affair.
    fn is_ours(&self, text: &str) -> bool {
        has_kind(text, |name| {
            let item = name.strip_suffix("List").unwrap_or(name);
            is_deployer_kind(name) || self.kinds.all().any(|kind| kind.name() == item)
        })
    }

    fn add_item(
        &mut self,
        item: &Item,
        variables: Option<&Variables>,
        cursor: &mut Cursor,
    ) -> Result<(), document::Error> {
        let decoded = item.decode(variables)?;
        self.objects_read += 1;
        let (source, offset) = (self.sources.len(), item.offset());
        let origin = Origin { source, offset, position: cursor.seek(offset) };
        let Some((mut object, unknown)) = decoded else {
            self.unread.extend(UnreadObject::of(item, origin, self.kinds, &self.default_namespace));
            return Ok(());
        };
        object.default_namespace(&self.default_namespace);
        if object.id().unnamed > 0 {
            object.meta_mut().id.unnamed = self.objects_read.try_into().unwrap_or(u32::MAX);
        }
        self.unknown_fields.extend(unknown.into_iter().map(|path| (self.objects.len(), path)));
        self.objects.push(object);
        self.origins.push(origin);
        Ok(())
    }

    /// Forgets each definition that a later one repeats.
    pub fn keep_last_definitions(&mut self) {
        let replaced: BTreeSet<usize> = self.repeats().map(|repeat| repeat.earlier).collect();
        let kept: Vec<usize> = (0..self.objects.len()).filter(|n| !replaced.contains(n)).collect();
        self.objects = kept.iter().map(|&index| self.objects[index].clone()).collect();
        self.origins = kept.iter().map(|&index| self.origins[index]).collect();
        self.unknown_fields.retain_mut(|(index, _)| {
            kept.binary_search(index).map(|new_index| *index = new_index).is_ok()
        });
    }

    /// That of the objects that name none.
    pub fn namespace(&self) -> &str {
        &self.default_namespace
    }

    /// That of the source which was added last.
    pub fn last_text(&self) -> &str {
        self.sources.last().map_or("", |source| &source.text)
    }

    /// The index that the next source will have.
    pub fn count_sources(&self) -> usize {
        self.sources.len()
    }

    pub fn source(&self, origin: Origin) -> &Source {
        &self.sources[origin.source]
    }

    /// A message about the object with this index.
    pub fn remark(&self, index: usize, message: String) -> InputError {
        let origin = self.origins[index];
        InputError {
            file: self.source(origin).name.clone(),
            position: Some(origin.position),
            message,
        }
    }

    /// Each definition that repeats an object, and the one before it.
    pub fn repeats(&self) -> impl Iterator<Item = Repeat> {
        let mut latest = HashMap::default();
        self.objects.iter().enumerate().filter_map(move |(later, object)| {
            let earlier = latest.insert(object.id(), later)?;
            let is_in_one_file = self.origins[earlier].source == self.origins[later].source;
            Some(Repeat { earlier, later, is_in_one_file })
        })
    }

    pub fn describe_repeat(
        &self,
        Repeat { earlier, later, .. }: Repeat,
        consequence: &str,
    ) -> InputError {
        let (id, origin) = (self.objects[later].id(), self.origins[earlier]);
        let place = format!("{}:{}", self.source(origin).name, origin.position.line);
        self.remark(later, format!("{id} is defined twice, here and at {place}; {consequence}"))
    }
}

/// The path as output shows it.
pub fn display_name(path: &Path) -> String {
    let name = path.strip_prefix(".").unwrap_or(path).display().to_string();
    if name.is_empty() { ".".to_owned() } else { name }
}

/// The file's text, or the cause why there is none.
pub fn read_text(path: &Path) -> Result<String, String> {
    read_file(path).map_err(|error| cannot_read(&error)).and_then(decode)
}

pub fn read_stdin() -> Result<String, String> {
    read_bounded(io::stdin(), 0).map_err(|error| cannot_read(&error)).and_then(decode)
}

fn decode(bytes: Vec<u8>) -> Result<String, String> {
    decode_text(bytes).map_err(|error| error.to_string())
}

fn cannot_read(error: &io::Error) -> String {
    format!("cannot read: {error}")
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    File::open(path).and_then(|file| read_bounded(&file, file.metadata()?.len()))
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
