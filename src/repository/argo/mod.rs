//! What Argo CD deploys for an Application or an ApplicationSet.

mod generators;
mod overrides;
mod source;
mod template;

use source::Sources;

use super::family::{Context, Deployer};
use super::gap::Failure;
use super::recipe::{Recipe, RecipeSubject};
use super::setting::Setting;
use crate::manifest::has_variable;
use crate::model::ObjectName;

pub fn application(deployer: &Deployer, context: &Context) -> Recipe {
    recipe(&deployer.object, deployer.subject(), context)
}

/// One for each Application that it generates, and one for all that could not be generated.
pub fn application_set(deployer: &Deployer, context: &Context) -> Vec<Recipe> {
    let (set, mut recipes) = (&deployer.object, Vec::new());
    let mut failures = Vec::new();
    for generator in set.list("spec.generators") {
        let elements = generators::elements(&generator, set, context);
        for element in elements.map_err(|failure| failures.push(failure)).unwrap_or_default() {
            match template::application(set, &element, context) {
                Ok(application) => {
                    let name = application.text("metadata.name").unwrap_or_default();
                    let name = ObjectName {
                        kind: "Application".to_owned(),
                        name,
                        ..deployer.name.clone()
                    };
                    let subject = RecipeSubject {
                        kind: name.kind.clone(),
                        deployer: Some(name),
                        ..deployer.subject()
                    };
                    recipes.push(recipe(&application, subject, context));
                }
                Err(failure) => {
                    failures.push(failure);
                    break;
                }
            }
        }
    }
    if !failures.is_empty() {
        recipes.push(Recipe::new(deployer.subject(), failures.into_iter().map(Err).collect()));
    }
    recipes
}

fn recipe(application: &Setting, subject: RecipeSubject, context: &Context) -> Recipe {
    let mut all = application.list("spec.sources");
    if all.is_empty() {
        all.extend(
            application.get("spec.source").or(application.get("spec.sourceHydrator.drySource")),
        );
    }
    let namespace =
        application.text("spec.destination.namespace").filter(|name| !has_variable(name));
    let mut recipe = Recipe { namespace, ..Recipe::new(subject, Vec::new()) };
    let mut sources = Sources { application, all: &all, context, record: &mut recipe.record };
    // A source with only a `ref` lends its files to the others.
    let deployed = all
        .iter()
        .filter(|it| it.get("ref").is_none() || it.get("path").or(it.get("chart")).is_some());
    recipe.parts = deployed.map(|source| sources.part(source)).collect();
    if all.is_empty() {
        recipe.parts.push(Err(Failure::out_of_reach("it has no source")));
    }
    recipe
}
