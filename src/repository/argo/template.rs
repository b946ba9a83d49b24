//! Fills in the template of an ApplicationSet.
//!
//! Of Go's templates it knows fields, `index`, and a few functions. What is not known becomes a
//! variable without a value, so that only the fields which depend on it go unjudged.

use super::generators::Element;
use crate::document::{CopyAllowance, Tree, Value};
use crate::repository::family::Context;
use crate::repository::gap::Failure;
use crate::repository::setting::{Setting, SettingSource};

const CONTROL_WORDS: [&str; 4] = ["if", "range", "with", "define"];

#[derive(Clone, Copy)]
pub struct Syntax {
    is_go: bool,
    /// Whether what is not known stays as it is written.
    is_lenient: bool,
}

impl Syntax {
    pub fn of(set: &Setting) -> Self {
        Self { is_go: set.is_true("spec.goTemplate"), is_lenient: false }
    }

    pub fn lenient(self) -> Self {
        Self { is_lenient: true, ..self }
    }
}

pub fn application(
    set: &Setting,
    element: &Element,
    context: &Context,
) -> Result<Setting, Failure> {
    let template = set.get("spec.template").ok_or_else(|| Failure::broken("it has no template"))?;
    let syntax = Syntax::of(set);
    let has_logic = |part: Setting| {
        let text = part.json().to_string();
        let mut actions =
            text.split("{{").skip(1).map(|action| action.trim_start_matches(['-', ' ']));
        actions.any(|action| {
            action.split(' ').next().is_some_and(|word| CONTROL_WORDS.contains(&word))
        })
    };
    let mut sources =
        ["spec.source", "spec.sources"].into_iter().filter_map(|path| template.get(path));
    if syntax.is_go && sources.any(has_logic) {
        return Err(Failure::out_of_reach(
            "its template has conditions or loops, which are not followed",
        ));
    }
    if set.text("spec.templatePatch").is_some_and(|patch| patch.contains("source")) {
        return Err(Failure::out_of_reach("its templatePatch is not followed"));
    }
    fill(&template, element, syntax, &context.renderer.files.allowance)
}

pub fn fill(
    template: &Setting,
    element: &Element,
    syntax: Syntax,
    allowance: &CopyAllowance,
) -> Result<Setting, Failure> {
    let mut tree = template.tree().clone();
    let mut fits = allowance.take_text(tree.span.len());
    tree.for_each_string(&mut |string: &mut Tree| {
        let (mut filled, mut rest) = (String::new(), string.as_str().unwrap_or_default());
        while let Some((before, inside)) = rest.split_once("{{").filter(|_| fits)
            && let Some((action, after)) = split_outside_quotes(inside, "}}")
        {
            let value = syntax.expand(action, element);
            fits = allowance.take_text(value.len());
            let trims = |mark: Option<&str>| syntax.is_go && mark.is_some();
            filled += if trims(action.strip_prefix("- ")) { before.trim_end() } else { before };
            filled += &value;
            rest = if trims(action.strip_suffix(" -")) { after.trim_start() } else { after };
        }
        string.value = Value::String((filled + rest).into());
    });
    if !fits {
        return Err(Failure::broken("its template expands too far"));
    }
    let source =
        SettingSource::Inside { outer: template.clone(), parameters: element.parameters.clone() };
    Ok(Setting::new(tree, source))
}

impl Syntax {
    /// `action` is what stands between the braces.
    fn expand(self, action: &str, element: &Element) -> String {
        let expression = action.trim_matches(['-', ' ']);
        let value =
            if self.is_go { evaluate(expression, element) } else { element.text(expression) };
        match value {
            Some(value) => value,
            // Argo CD leaves it for Helm or Prometheus, unless it is a cluster's parameter.
            None if self.is_lenient || !(self.is_go || element.is_open) => {
                ["{{", action, "}}"].concat()
            }
            None => {
                let name =
                    expression.trim_start_matches('.').replace(|c: char| !c.is_alphanumeric(), "_");
                format!("${{{name}}}")
            }
        }
    }
}

/// None if a field or a function is not known.
fn evaluate(mut pipeline: &str, element: &Element) -> Option<String> {
    let mut piped = None;
    loop {
        let (command, rest) = split_outside_quotes(pipeline, "|").unwrap_or((pipeline, ""));
        piped = Some(run(&words(command), piped, element));
        pipeline = rest;
        if pipeline.is_empty() {
            return piped?;
        }
    }
}

/// `piped` is the result of the command before, if there is one.
fn run(words: &[&str], piped: Option<Option<String>>, element: &Element) -> Option<String> {
    let operand = |word: &str| match word.trim_start_matches('$').strip_prefix('.') {
        Some(field) => element.text(field),
        None if word.parse::<i64>().is_ok() => Some(word.to_owned()),
        None => ['"', '`']
            .iter()
            .find_map(|&mark| word.strip_prefix(mark)?.strip_suffix(mark))
            .map(String::from),
    };
    let (&function, operands) = words.split_first()?;
    if let ("index", [collection, keys @ ..]) = (function, operands) {
        let keys = keys.iter().map(|key| operand(key)).collect::<Option<Vec<_>>>()?;
        return element
            .text(format!("{collection}.{}", keys.join(".")).trim_start_matches(['$', '.']));
    }
    let arguments: Vec<Option<String>> =
        operands.iter().map(|word| operand(word)).chain(piped).collect();
    match (function, &arguments[..]) {
        (_, []) if !function.starts_with(char::is_alphabetic) => operand(function),
        ("default", [_, None]) if element.is_open => None,
        ("default", [default, given]) => {
            given.clone().filter(|text| !text.is_empty()).or(default.clone())
        }
        ("lower", [Some(text)]) => Some(text.to_lowercase()),
        ("upper", [Some(text)]) => Some(text.to_uppercase()),
        ("normalize", [Some(text)]) => Some(normalized(text)),
        ("quote", [Some(text)]) => Some(format!("\"{text}\"")),
        ("toString", [text]) => text.clone(),
        ("base", [Some(path)]) => path.rsplit('/').next().map(String::from),
        ("dir", [Some(path)]) => {
            Some(path.rsplit_once('/').map_or(".", |(parent, _)| parent).to_owned())
        }
        // A chain of longer replacements could grow without bound.
        ("replace", [Some(old), Some(new), Some(text)]) if new.len() <= old.len() => {
            Some(text.replace(old, new))
        }
        ("trimPrefix", [Some(prefix), Some(text)]) => {
            Some(text.strip_prefix(prefix).unwrap_or(text).to_owned())
        }
        ("trimSuffix", [Some(suffix), Some(text)]) => {
            Some(text.strip_suffix(suffix).unwrap_or(text).to_owned())
        }
        _ => None,
    }
}

fn words(mut command: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some((word, rest)) = split_outside_quotes(command, " ") {
        words.push(word);
        command = rest;
    }
    words.into_iter().chain([command]).filter(|word| !word.is_empty()).collect()
}

fn split_outside_quotes<'t>(text: &'t str, separator: &str) -> Option<(&'t str, &'t str)> {
    let mut quote = None;
    for (index, c) in text.char_indices() {
        match quote {
            None if text[index..].starts_with(separator) => {
                return Some((&text[..index], &text[index + separator.len()..]));
            }
            None if c == '"' || c == '`' => quote = Some(c),
            Some(open) if c == open => quote = None,
            _ => {}
        }
    }
    None
}

/// A name that Kubernetes accepts.
pub fn normalized(name: &str) -> String {
    let name = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    name.trim_matches(['-', '.']).to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::repository::provenance::Parameters;

    #[test]
    fn actions_expand_as_in_argo_cd_and_the_unknown_becomes_a_variable() {
        let setting = |value| Setting::whole_file(String::new()).derive(&value);
        let fields =
            json!({"env": "Prod_EU", "a.b": 2, "path": {"path": "x/y", "segments": ["x", "y"]}});
        let element = Element {
            parameters: Parameters(vec![(String::new(), setting(fields))]),
            is_open: false,
        };
        for (is_go, template, filled) in [
            (false, "{{env}} {{ a.b }} {{path}} {{path[1]}}", "Prod_EU 2 x/y y"),
            (false, "{{ .Release.Name }}", "{{ .Release.Name }}"),
            (true, "{{.path.path}} {{ index .path.segments 0 }} {{ index . \"a.b\" }}", "x/y x 2"),
            (
                true,
                "{{ .env | normalize }} {{ .env | replace \"_\" \"-\" | upper }}",
                "prod-eu PROD-EU",
            ),
            (true, "{{ default 3 .size }} {{ .size | default \"a|b\" }}", "3 a|b"),
            (true, "{{`{{ .Release.Name }}`}} a {{- .env -}} b", "{{ .Release.Name }} aProd_EUb"),
            (true, "{{ .size }} {{ sha1sum .env }}", "${size} ${sha1sum__env}"),
        ] {
            let syntax = Syntax { is_go, is_lenient: false };
            let result =
                fill(&setting(template.into()), &element, syntax, &CopyAllowance::default());
            assert_eq!(result.ok().and_then(|it| it.text("")).as_deref(), Some(filled));
        }
    }
}
