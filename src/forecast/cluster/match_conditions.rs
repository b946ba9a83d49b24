//! Whether `matchConditions` surely keep a write from a webhook or an admission policy.
//!
//! A forecast knows little of the request, so this is logic with three values. `None` stands for an
//! unknown field, an operator that is not followed here, and an error.

use cel::IdedExpr;
use cel::common::ast::operators::{
    EQUALS, IN, INDEX, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR, NOT_EQUALS,
};
use cel::common::ast::{CallExpr, Expr, LiteralValue};
use cel::parser::Parser;

use crate::model::{Labels, MatchCondition, PodWrite};

/// A condition that is longer, or nested deeper, spares nothing.
const MOST_BYTES: usize = 1000;
const MOST_LEVELS: u16 = 12;

const LABELS: &str = "object.metadata.labels";

pub struct MatchConditions(Vec<IdedExpr>);

/// What is known of a request.
pub struct KnownRequest<'a> {
    pub write: PodWrite,
    pub namespace: &'a str,
    /// Those of the pod that is written.
    pub labels: &'a Labels,
    /// Those of its template. A label in which the two differ is set at some unknown moment.
    pub template_labels: Option<&'a Labels>,
}

impl MatchConditions {
    pub fn of(conditions: &[MatchCondition]) -> Self {
        let short =
            conditions.iter().map(|it| &*it.expression).filter(|text| text.len() <= MOST_BYTES);
        let parse = |text| Parser::new().max_recursion_depth(MOST_LEVELS).parse(text).ok();
        Self(short.filter_map(parse).collect())
    }

    /// One false condition is enough, whatever the others give.
    pub fn spare(&self, request: &KnownRequest) -> bool {
        self.0.iter().any(|condition| request.truth(condition) == Some(false))
    }
}

impl KnownRequest<'_> {
    fn truth(&self, of: &IdedExpr) -> Option<bool> {
        match &of.expr {
            Expr::Literal(LiteralValue::Boolean(value)) => Some(**value),
            Expr::Call(call) => self.truth_of_call(call),
            // `has(operand.field)`.
            Expr::Select(has) if has.test => match (&*path(&has.operand)?, &*has.field) {
                (LABELS, key) => Some(self.label(key)?.is_some()),
                ("object.metadata", "labels") => self.first_labels().map(|_| true),
                _ => None,
            },
            _ => None,
        }
    }

    fn truth_of_call(&self, CallExpr { func_name, target, args }: &CallExpr) -> Option<bool> {
        match (&**func_name, &args[..]) {
            (LOGICAL_NOT, [operand]) => self.truth(operand).map(|value| !value),
            (LOGICAL_OR, [a, b]) => any([self.truth(a), self.truth(b)]),
            (LOGICAL_AND, [a, b]) => {
                let is_false = |side| self.truth(side).map(|value| !value);
                any([is_false(a), is_false(b)]).map(|value| !value)
            }
            (EQUALS, [a, b]) => Some(self.text(a)? == self.text(b)?),
            (NOT_EQUALS, [a, b]) => Some(self.text(a)? != self.text(b)?),
            (IN, [item, IdedExpr { expr: Expr::List(list), .. }]) => {
                let texts: Option<Vec<_>> = list.elements.iter().map(|it| self.text(it)).collect();
                Some(texts?.contains(&self.text(item)?))
            }
            (IN, [key, map]) if path(map)? == LABELS => {
                Some(self.label(self.text(key)?)?.is_some())
            }
            ("startsWith", [start]) => {
                Some(self.text(target.as_ref()?)?.starts_with(self.text(start)?))
            }
            _ => None,
        }
    }

    fn text<'t>(&'t self, of: &'t IdedExpr) -> Option<&'t str> {
        match &of.expr {
            Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
            Expr::Call(CallExpr { func_name, args, .. }) if func_name == INDEX => match &args[..] {
                [map, key] if path(map)? == LABELS => self.label(self.text(key)?)?,
                _ => None,
            },
            _ => match path(of)?.rsplit_once('.')? {
                ("request", "namespace") => Some(self.namespace),
                ("object.metadata", "namespace") if self.write == PodWrite::Creation => {
                    Some(self.namespace)
                }
                (LABELS, key) => self.label(key)?,
                _ => None,
            },
        }
    }

    /// The labels with which a pod is created. An object without any has no such field.
    fn first_labels(&self) -> Option<&Labels> {
        self.template_labels.filter(|labels| self.write == PodWrite::Creation && !labels.is_empty())
    }

    /// `Some(None)` if the pod is known to lack it.
    fn label(&self, key: &str) -> Option<Option<&str>> {
        Some(self.first_labels()?.value(key)).filter(|&first| first == self.labels.value(key))
    }
}

fn any(sides: [Option<bool>; 2]) -> Option<bool> {
    match sides {
        [Some(true), _] | [_, Some(true)] => Some(true),
        [Some(false), Some(false)] => Some(false),
        _ => None,
    }
}

/// "request.namespace", if the expression is such a name.
fn path(of: &IdedExpr) -> Option<String> {
    match &of.expr {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) if !select.test => {
            Some(format!("{}.{}", path(&select.operand)?, select.field))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{from_value, json};

    use super::*;

    fn is_spared(write: PodWrite, expression: &str) -> bool {
        let conditions = json!([{"expression": "?"}, {"expression": expression}]);
        let template = from_value(json!({"app": "web"})).unwrap();
        let labels = from_value(json!({"app": "web", "injected": "yes"})).unwrap();
        let request = KnownRequest {
            write,
            namespace: "shop",
            labels: &labels,
            template_labels: Some(&template),
        };
        MatchConditions::of(&from_value::<Vec<_>>(conditions).unwrap()).spare(&request)
    }

    #[test]
    fn only_a_condition_that_is_surely_false_spares_a_new_pod() {
        let cases = [
            ("false", true),
            ("true", false),
            ("request.namespace != 'shop'", true),
            ("object.metadata.namespace == 'shop'", false),
            ("!(request.namespace in ['kube-system', 'shop'])", true),
            ("request.namespace in [request.name]", false),
            ("request.namespace.startsWith('kube-')", true),
            ("object.metadata.labels.app != 'web'", true),
            ("object.metadata.labels['app'] != 'cart'", false),
            ("has(object.metadata.labels) && 'mesh' in object.metadata.labels", true),
            ("has(object.metadata.labels.mesh)", true),
            // Reading a missing label is an error, which fails the request.
            ("object.metadata.labels.mesh == 'on'", false),
            // The webhook itself may be what adds it.
            ("!has(object.metadata.labels.injected)", false),
            ("has(object.metadata.labels.injected)", false),
            ("has(object.spec.hostNetwork)", false),
            ("has(object.spec.hostNetwork) && request.namespace == 'other'", true),
            ("has(object.spec.hostNetwork) && request.namespace == 'shop'", false),
            ("has(object.spec.hostNetwork) || request.namespace == 'other'", false),
            ("!(has(object.spec.hostNetwork) || request.namespace == 'shop')", true),
            ("object.metadata.labels.exists(key, key == 'mesh')", false),
        ];
        for (expression, expected) in cases {
            assert_eq!(is_spared(PodWrite::Creation, expression), expected, "{expression}");
        }
    }

    #[test]
    fn of_another_write_only_the_namespace_is_known() {
        assert!(is_spared(PodWrite::Eviction, "request.namespace != 'shop'"));
        assert!(!is_spared(PodWrite::Eviction, "object.metadata.labels.app != 'web'"));
        assert!(!is_spared(PodWrite::Deletion, "object.metadata.namespace != 'shop'"));
    }

    #[test]
    fn a_condition_past_the_limits_spares_nothing() {
        let nested = "a||b&&c<d+e*!f(".repeat(60);
        let chained = format!("a{}", ".a".repeat(499));
        for expression in [nested, chained, format!("false{}", " ".repeat(MOST_BYTES))] {
            assert!(!is_spared(PodWrite::Creation, &expression));
        }
    }

    proptest! {
        #[test]
        fn text_without_a_known_value_spares_nothing(
            text in r#"(has\(|\.exists\(| in |&&|\|\||==|[a-c0-9é😀()\[\]{}.,:?!<+\\ -]){0,30}"#
        ) {
            prop_assert!(!is_spared(PodWrite::Creation, &text));
        }
    }
}
