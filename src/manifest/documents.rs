//! Finds the Kubernetes objects in a text: documents, lists and their items.

use serde::Deserialize;
use serde::de::DeserializeSeed;
use serde_json::value::RawValue;

use super::variables::{Variables, has_variable};
use crate::document::wire::Wire;
use crate::document::{CopyAllowance, Error, Tree, Value, json, yaml};
use crate::model::{Kinds, Object, ObjectType};

#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    /// A document that is not a Kubernetes object is an error, as it is for kubectl.
    ObjectsOnly,
    /// A document that is not a Kubernetes object is skipped.
    AnyYaml,
}

/// One object, not decoded yet.
pub struct Item<'a> {
    /// None for a kind that no rule reads.
    object_type: Option<ObjectType>,
    pub api_version: &'a str,
    pub kind: &'a str,
    body: Body<'a>,
}

enum Body<'a> {
    Tree(&'a Tree<'a>),
    Json { text: &'a str, raw: &'a RawValue },
}

impl Item<'_> {
    /// Where the object starts in its text. This also identifies the object within that text.
    pub fn offset(&self) -> usize {
        match self.body {
            Body::Tree(node) => node.span.start,
            Body::Json { text, raw } => json::span_of(text, raw).start,
        }
    }

    /// Also returns the paths of the fields whose variables have no value.
    pub fn decode(
        &self,
        variables: Option<&Variables>,
    ) -> Result<Option<(Object, Vec<String>)>, Error> {
        let Some(object_type) = self.object_type else { return Ok(None) };
        // Building a tree is slower than decoding directly. Only repeated keys and errors need one.
        if let Body::Json { raw, .. } = self.body
            && !(variables.is_some() && has_variable(raw.get()))
            && let Ok(object) = Wire(object_type).deserialize(raw)
        {
            return Ok(Some((object, Vec::new())));
        }
        self.with_tree(|node| {
            let (object, unknown) = match variables {
                Some(variables) => variables.decode(object_type, node)?,
                None => (object_type.deserialize(node)?, Vec::new()),
            };
            if object.id().name.contains("{{") {
                return Err(unrendered_template(node.locate("metadata.name").start));
            }
            Ok(Some((object, unknown)))
        })?
    }

    pub fn with_tree<T>(&self, read: impl FnOnce(&Tree) -> T) -> Result<T, Error> {
        match self.body {
            Body::Tree(node) => Ok(read(node)),
            Body::Json { text, raw } => json::read(text, raw).map(|node| read(&node)),
        }
    }
}

type Visit<'f> = &'f mut dyn FnMut(Result<Item, Error>);

/// Visits every object and every error in `text`. A syntax error costs only its own document.
pub fn for_each(
    text: &str,
    kinds: Kinds,
    strictness: Strictness,
    allowance: &CopyAllowance,
    visit: Visit,
) {
    // Skip another tool's file, such as JSON with comments, however it is written.
    if strictness == Strictness::AnyYaml && !has_kind(text, |_| true) {
        return;
    }
    let mut walk = DocumentWalk { text, kinds, strictness, allowance, visit };
    let Some(after_brace) = text.trim_start().strip_prefix('{') else {
        return walk.yaml(|error| blame_template(text, error));
    };
    match serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<_>, _>>() {
        Ok(documents) => documents.into_iter().for_each(|raw| walk.json(raw)),
        // YAML's flow style starts with a brace too.
        Err(as_json) if after_brace.trim_start().starts_with('"') && !text.contains("\n---") => {
            walk.yaml(|_| json::syntax_error(text, &as_json));
        }
        Err(_) => walk.yaml(|error| blame_template(text, error)),
    }
}

/// Whether the text has a `kind` with such a value. It need not be valid YAML or JSON.
pub fn has_kind(text: &str, is_wanted: impl Fn(&str) -> bool) -> bool {
    const QUOTES: [char; 2] = ['"', '\''];
    let after_keys = ["kind", "Kind"].into_iter().flat_map(|key| text.split(key).skip(1));
    let mut values = after_keys.filter_map(|rest| {
        let value = rest.trim_start_matches(QUOTES).trim_start().strip_prefix(':')?;
        value.trim_start().trim_start_matches(QUOTES).split(|c: char| !c.is_alphanumeric()).next()
    });
    values.any(is_wanted)
}

struct DocumentWalk<'t, 'f> {
    text: &'t str,
    allowance: &'t CopyAllowance,
    kinds: Kinds,
    strictness: Strictness,
    visit: Visit<'f>,
}

/// The `apiVersion` and `kind` that an item inherits from a typed list if it has none itself.
type Inherited<'a> = Option<(&'a str, &'a str)>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonHeader<'a> {
    api_version: Option<&'a str>,
    kind: Option<&'a str>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl DocumentWalk<'_, '_> {
    fn yaml(&mut self, reword: impl Fn(Error) -> Error) {
        // An item that has no type waits for the list's, which may come later in the text.
        let has_type = |item: &Tree| item.text("apiVersion").and(item.text("kind")).is_some();
        yaml::for_each_document(
            self.text,
            self.allowance,
            has_type,
            &mut |document| match document {
                Ok(document) => self.tree(document, None),
                Err(error) => (self.visit)(Err(reword(error))),
            },
        );
    }

    fn tree(&mut self, node: &Tree, inherited: Inherited) {
        let api_version = node.text("apiVersion").or(inherited.map(|(version, _)| version));
        let kind = node.text("kind").or(inherited.map(|(_, kind)| kind));
        let missing = match (api_version, kind, node.get("items")) {
            _ if matches!(&node.value, Value::Null) => return,
            (_, Some(kind), items) if is_list(kind, items.is_some()) => {
                return self.list(items, api_version.zip(item_kind(kind)));
            }
            (Some(api_version), Some(kind), _) => {
                let object_type = ObjectType::identify(self.kinds, api_version, kind);
                return (self.visit)(Ok(Item {
                    object_type,
                    api_version,
                    kind,
                    body: Body::Tree(node),
                }));
            }
            (None, None, _) if matches!(&node.value, Value::Map(all) if all.is_empty()) => return,
            (None, None, _) => "`apiVersion` and `kind`",
            (None, Some(_), _) => "`apiVersion`",
            (Some(_), None, _) => "`kind`",
        };
        let is_half_an_object = api_version.or(kind).is_some() && node.get("metadata").is_some();
        if self.strictness == Strictness::ObjectsOnly || is_half_an_object {
            let message = format!("not a Kubernetes object: it lacks {missing}");
            (self.visit)(Err(Error::at(node.span.start, message)));
        }
    }

    fn list(&mut self, items: Option<&Tree>, inherited: Inherited) {
        match items {
            None | Some(Tree { value: Value::Null, .. }) => {}
            Some(Tree { value: Value::List(items), .. }) => {
                items.iter().for_each(|item| self.tree(item, inherited));
            }
            Some(other) => (self.visit)(Err(Error::at(other.span.start, "items: expected a list"))),
        }
    }

    fn json(&mut self, raw: &RawValue) {
        match JsonHeader::deserialize(raw) {
            Ok(JsonHeader { api_version, kind: Some(kind), items: Some(items), .. })
                if is_list(kind, true) =>
            {
                let inherited = api_version.zip(item_kind(kind));
                for item in items {
                    self.json_object(item, JsonHeader::deserialize(item).ok(), inherited);
                }
            }
            header => self.json_object(raw, header.ok(), None),
        }
    }

    fn json_object(&mut self, raw: &RawValue, header: Option<JsonHeader>, inherited: Inherited) {
        let text = self.text;
        let plain_type = header.and_then(|header| match header {
            JsonHeader { items: Some(_), .. } => None,
            JsonHeader { api_version: None, kind: None, .. } => inherited,
            JsonHeader { api_version, kind, .. } => api_version.zip(kind),
        });
        match plain_type {
            Some((version, kind)) if !version.is_empty() && !kind.is_empty() && kind != "List" => {
                let object_type = ObjectType::identify(self.kinds, version, kind);
                (self.visit)(Ok(Item {
                    object_type,
                    api_version: version,
                    kind,
                    body: Body::Json { text, raw },
                }));
            }
            _ => match json::read(text, raw) {
                Ok(node) => self.tree(&node, inherited),
                Err(error) => (self.visit)(Err(error)),
            },
        }
    }
}

fn is_list(kind: &str, has_items: bool) -> bool {
    kind == "List" || (has_items && kind.ends_with("List"))
}

fn item_kind(list_kind: &str) -> Option<&str> {
    list_kind.strip_suffix("List").filter(|kind| !kind.is_empty())
}

fn unrendered_template(offset: usize) -> Error {
    let advice = "render it first, as in `helm template CHART | drainable check -`";
    Error::at(offset, format!("this is an unrendered template; {advice}"))
}

/// Blames a Helm template where there is one. Templates cause many different YAML errors, and none
/// of those names the cause.
fn blame_template(text: &str, error: Error) -> Error {
    let before = text.get(..error.offset()).unwrap_or_default();
    let mut offset = before.rfind("\n---").map_or(0, |separator| separator + 1);
    let mut action = None;
    for line in text[offset..].split_inclusive('\n') {
        if offset > error.offset() {
            break;
        }
        let is_error_line = offset + line.len() > error.offset();
        if line.trim_start().starts_with("{{") || (is_error_line && line.contains("{{")) {
            action = line.find("{{").map(|column| offset + column);
        }
        offset += line.len();
    }
    action.map_or(error, unrendered_template)
}
