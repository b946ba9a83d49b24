//! Fields whose variable has no value. They were left out, so no finding may rest on them.

use foldhash::HashMap;

use super::Omission;
use crate::document::steps;
use crate::engine::Finding;
use crate::manifest::{Manifests, Origin};
use crate::model::ObjectId;

pub struct UnknownFields<'a>(HashMap<&'a ObjectId, Vec<(Origin, &'a str)>>);

impl<'a> UnknownFields<'a> {
    pub fn of(manifests: &'a Manifests) -> Self {
        let mut by_object: HashMap<_, Vec<_>> = HashMap::default();
        for (index, path) in &manifests.unknown_fields {
            let field = (manifests.origins[*index], path.as_str());
            by_object.entry(manifests.objects[*index].id()).or_default().push(field);
        }
        Self(by_object)
    }

    /// `origins` are those of the finding's first objects. An object may have several definitions.
    pub fn put_in_doubt(&self, finding: &Finding, origins: &[Option<Origin>]) -> bool {
        finding.objects().enumerate().any(|(index, object)| {
            let is_of_this_definition =
                |origin: &Origin| origins.get(index).is_none_or(|own| own.as_ref() == Some(origin));
            let fields = self.0.get(object.id()).into_iter().flatten();
            fields.filter(|(origin, _)| is_of_this_definition(origin)).any(|(_, path)| {
                let mut along_own_field = steps(path).zip(steps(&finding.problem.path));
                let may_be_size = !steps(path).any(|step| step == "template");
                (index == 0 && along_own_field.all(|(a, b)| a == b))
                    || (finding.problem.rests_on_size && may_be_size)
            })
        })
    }

    pub fn omissions(&self, set: &str) -> Vec<(Omission, Option<Origin>)> {
        let mut fields: Vec<_> =
            self.0.iter().flat_map(|(id, all)| all.iter().map(move |it| (*id, it))).collect();
        fields.sort_by_key(|&(id, (origin, path))| (id, origin.source, origin.offset, path));
        let omission = |(id, &(origin, path)): (&ObjectId, &(Origin, &str))| {
            let omission = Omission::of_object(id.into(), "its variable has no value here", set);
            (Omission { subject: format!("{path} of {id}"), ..omission }, Some(origin))
        };
        fields.into_iter().map(omission).collect()
    }
}
