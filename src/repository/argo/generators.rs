//! The generators of an ApplicationSet.

use std::collections::BTreeSet;
use std::path::Path;

use globset::GlobBuilder;
use serde::Deserialize;
use serde_json::json;

use super::template::{Syntax, fill, normalized};
use crate::manifest::is_hidden;
use crate::model::{Labels, Selector};
use crate::repository::checkout::{ELSEWHERE, Remote};
use crate::repository::family::Context;
use crate::repository::gap::Failure;
use crate::repository::provenance::Parameters;
use crate::repository::setting::Setting;

const MOST_ELEMENTS: usize = 5_000;

/// What one Application is made from.
#[derive(Clone, Default)]
pub struct Element {
    pub parameters: Parameters,
    /// Whether Argo CD has more parameters for it, such as a cluster's name.
    pub is_open: bool,
}

pub fn elements(
    generator: &Setting,
    set: &Setting,
    context: &Context,
) -> Result<Vec<Element>, Failure> {
    let mut kinds = generator.entries("").into_iter().filter(|(key, _)| key != "selector");
    let (kind, settings) =
        kinds.next().ok_or_else(|| Failure::broken("it has an empty generator"))?;
    let (files, syntax) = (&context.renderer.files, Syntax::of(set));
    let mut elements = match kind.as_str() {
        _ if has_own_source(&settings) => {
            return Err(Failure::out_of_reach("a generator's own template is not followed"));
        }
        "list" => {
            let in_text = settings.get("elementsYaml").map(|text| text.documents(&files.allowance));
            let in_text = in_text.and_then(Result::ok).unwrap_or_default();
            let listed = settings
                .list("elements")
                .into_iter()
                .chain(in_text.iter().flat_map(|it| it.list("")));
            listed.map(|fields| Element::with(vec![(String::new(), fields)])).collect()
        }
        "git" => git(&settings, context)?,
        // What is deployed seldom depends on which cluster it is.
        "clusters" => vec![Element { is_open: true, ..Element::default() }],
        "matrix" => matrix(&settings, set, context)?,
        other => {
            return Err(Failure::out_of_reach(format!("its {other} generator is not followed")));
        }
    };
    for element in &mut elements {
        let values =
            settings.get("values").map(|values| fill(&values, element, syntax, &files.allowance));
        element
            .parameters
            .0
            .extend(values.transpose()?.map(|values| ("values".to_owned(), values)));
    }
    if let Some(selector) = generator.get("selector") {
        let selector = Selector::deserialize(selector.tree());
        let selector = selector
            .map_err(|fault| Failure::broken(format!("its generator's selector: {fault}")))?;
        elements
            .retain(|element| element.is_open || selector.matches(&element.labels_for(&selector)));
    }
    if elements.len() > MOST_ELEMENTS {
        return Err(too_many());
    }
    Ok(elements)
}

fn has_own_source(generator: &Setting) -> bool {
    let has_value = |(_, value): &(String, Setting)| value.tree().as_str() != Some("");
    generator.entries("template.spec.source").iter().any(has_value)
        || !generator.list("template.spec.sources").is_empty()
}

fn too_many() -> Failure {
    Failure::broken(format!("it generates more than {MOST_ELEMENTS} Applications"))
}

/// The second generator may use the parameters of the first.
fn matrix(settings: &Setting, set: &Setting, context: &Context) -> Result<Vec<Element>, Failure> {
    let [first, second] = &settings.list("generators")[..] else {
        return Err(Failure::broken("its matrix generator needs exactly two generators"));
    };
    let mut product = Vec::new();
    for outer in elements(first, set, context)? {
        // What the first does not give may be the second's own.
        let known = Element { is_open: false, ..outer.clone() };
        let second =
            fill(second, &known, Syntax::of(set).lenient(), &context.renderer.files.allowance)?;
        for inner in elements(&second, set, context)? {
            let parameters = Parameters([inner.parameters.0, outer.parameters.0.clone()].concat());
            product.push(Element { parameters, is_open: inner.is_open || outer.is_open });
        }
        if product.len() > MOST_ELEMENTS {
            return Err(too_many());
        }
    }
    Ok(product)
}

fn git(settings: &Setting, context: &Context) -> Result<Vec<Element>, Failure> {
    let (checkout, files) = (context.checkout, &context.renderer.files);
    let is_ours = checkout.is(&settings.text("repoURL").map_or(Remote::Unknown, Remote::Url));
    let listing = if is_ours == Some(false) { &[] } else { checkout.listing(files) };
    let prefix = settings
        .text("pathParamPrefix")
        .map_or("path".to_owned(), |prefix| format!("{prefix}.path"));
    let place = |directory: &Path, file: Option<&Path>| {
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let segments: Vec<_> = directory.iter().map(|segment| segment.to_string_lossy()).collect();
        let (basename, filename) = (name(directory), file.map(name));
        let fields = json!({
            "path": if segments.is_empty() { ".".to_owned() } else { segments.join("/") },
            "segments": segments,
            "basenameNormalized": normalized(&basename),
            "basename": basename,
            "filenameNormalized": filename.as_deref().map(normalized),
            "filename": filename,
        });
        (prefix.clone(), settings.derive(&fields))
    };

    let directories: BTreeSet<&Path> =
        listing.iter().flat_map(|file| file.ancestors().skip(1)).collect();
    let directories =
        directories.into_iter().filter(|it| *it != "" && !it.ancestors().any(is_hidden));
    let directories = matching(directories, &settings.list("directories"), true, context)?;
    let mut elements: Vec<_> =
        directories.into_iter().map(|it| Element::with(vec![place(it, None)])).collect();
    // By default a `*` in these patterns matches slashes too.
    for file in
        matching(listing.iter().map(AsRef::as_ref), &settings.list("files"), false, context)?
    {
        let place = place(file.parent().unwrap_or(file), Some(file));
        let documents = files.documents(&checkout.place(&file.to_string_lossy()))?;
        let content = documents.into_iter().next().unwrap_or_else(|| settings.derive(&json!({})));
        let all = if content.tree().items().is_empty() { vec![content] } else { content.list("") };
        elements.extend(
            all.into_iter().map(|it| Element::with(vec![(String::new(), it), place.clone()])),
        );
    }
    if elements.is_empty() && is_ours != Some(true) {
        return Err(Failure::out_of_reach(ELSEWHERE));
    }
    Ok(elements)
}

/// The paths that match one of the entries, and none that has `exclude`.
fn matching<'p>(
    paths: impl Iterator<Item = &'p Path>,
    entries: &[Setting],
    star_stops_at_slash: bool,
    context: &Context,
) -> Result<Vec<&'p Path>, Failure> {
    let rule = |entry: &Setting| {
        let pattern = entry.text("path").unwrap_or_default();
        if pattern.contains("{{") {
            return Err(Failure::out_of_reach(
                "its generator's path depends on a parameter that is not known",
            ));
        }
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        let glob = GlobBuilder::new(pattern).literal_separator(star_stops_at_slash).build();
        let glob =
            glob.map_err(|error| Failure::broken(format!("its generator's path: {error}")))?;
        Ok((glob.compile_matcher(), entry.is_true("exclude")))
    };
    let rules = entries.iter().map(rule).collect::<Result<Vec<_>, _>>()?;
    let matches = |path: &Path, excludes: bool| {
        rules.iter().any(|(glob, is_exclusion)| *is_exclusion == excludes && glob.is_match(path))
    };
    let is_excluded = |path: &Path| {
        context.renderer.is_excluded(&context.checkout.place(&path.to_string_lossy()))
    };
    Ok(paths
        .filter(|path| matches(path, false) && !matches(path, true) && !is_excluded(path))
        .collect())
}

impl Element {
    fn with(parameters: Vec<(String, Setting)>) -> Self {
        Self { parameters: Parameters(parameters), is_open: false }
    }

    /// `path` and `path[0]` are the old spellings of `path.path` and `path.segments.0`.
    pub fn text(&self, name: &str) -> Option<String> {
        let scalar = |name: &str| Some(self.parameters.get(name)?.tree().scalar()?.into_owned());
        scalar(name).or_else(|| scalar(&format!("{name}.path"))).or_else(|| {
            let (list, index) = name.strip_suffix(']')?.split_once('[')?;
            scalar(&format!("{list}.segments.{index}"))
        })
    }

    fn labels_for(&self, selector: &Selector) -> Labels {
        let keys = selector.requirements().iter().map(|requirement| &requirement.key);
        keys.filter_map(|key| Some((key.clone(), self.text(key)?))).collect()
    }
}
