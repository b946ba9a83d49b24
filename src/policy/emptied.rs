//! Matches that have been emptied, as when the last item of a list is commented out.
//!
//! YAML reads what is left as null, and null means absent. An absent condition holds for every
//! object, so an exemption would silently cover the whole cluster. Such a match is rewritten to
//! one that matches nothing. An explicit `{}` still matches everything.

use crate::document::{Entry, Error, Tree, Value};

const LISTS: [&str; 5] = ["namespaces", "names", "kinds", "annotationKeys", "owners"];
const SELECTORS: [&str; 2] = ["selector", "namespaceSelector"];

/// Returns a warning for each emptied part.
pub fn disarm(policy: &mut Tree) -> Vec<Error> {
    let mut warnings = Vec::new();
    for section in entries(policy) {
        let Value::List(items) = &mut section.node.value else { continue };
        for item in items {
            match &*section.key {
                "clusterOperators" => {
                    let offset = item.span.start;
                    disarm_match(item, offset, &mut warnings);
                }
                "overrides" => {
                    for entry in entries(item).iter_mut().filter(|entry| entry.key == "match") {
                        disarm_match(&mut entry.node, entry.key_span.start, &mut warnings);
                    }
                }
                _ => {}
            }
        }
    }
    warnings
}

fn disarm_match(conditions: &mut Tree, offset: usize, warnings: &mut Vec<Error>) {
    let mut matches_nothing = conditions.is_null();
    if matches_nothing {
        let message = "this match is empty, so it matches nothing; write {} to match everything";
        warnings.push(Error::at(offset, message));
        conditions.value = Value::Map(Vec::new());
    }
    for Entry { key, key_span, node } in entries(conditions) {
        let is_emptied = (LISTS.contains(&&**key) && node.is_null())
            || (SELECTORS.contains(&&**key) && is_emptied_selector(node));
        if is_emptied {
            matches_nothing = true;
            warnings.push(Error::at(
                key_span.start,
                format!("`{key}` is empty, so this match matches nothing"),
            ));
        } else if key == "exceptNamespaces" && node.is_null() {
            warnings.push(Error::at(
                key_span.start,
                format!("`{key}` is empty, so it excepts nothing"),
            ));
        }
    }
    if let (true, Value::Map(entries)) = (matches_nothing, &mut conditions.value) {
        // The other conditions stay, so that a mistake in them is still an error.
        let span = offset..offset;
        let no_kinds = Tree { span: span.clone(), value: Value::List(Vec::new()) };
        entries.retain(|entry| entry.key != "kinds");
        entries.push(Entry { key: "kinds".into(), key_span: span, node: no_kinds });
    }
}

/// Whether a null is all that is left of the selector's requirements.
fn is_emptied_selector(selector: &Tree) -> bool {
    let Value::Map(parts) = &selector.value else { return selector.is_null() };
    let is_empty = |part: &Entry| match &part.node.value {
        Value::List(expressions) => expressions.is_empty(),
        Value::Map(labels) => labels.is_empty(),
        _ => part.node.is_null(),
    };
    parts.iter().all(is_empty) && parts.iter().any(|part| part.node.is_null())
}

fn entries<'n, 'a>(node: &'n mut Tree<'a>) -> &'n mut [Entry<'a>] {
    match &mut node.value {
        Value::Map(entries) => entries,
        _ => &mut [],
    }
}
