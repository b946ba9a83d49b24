//! What is taken for granted about admission, with a rehearsal and without.

use std::collections::BTreeMap;

use super::Assumptions;
use crate::forecast::delays::QUOTE_CHARS;
use crate::forecast::rehearsal::{Answer, Answers};
use crate::forecast::webhooks;
use crate::text::clip;

impl Assumptions<'_> {
    pub(super) fn about_admission(&mut self) {
        let world = self.world;
        if self.evicted.is_empty() {
            return;
        }
        self.say(
            world.rehearsal.is_none(),
            "admission lets evictions and replacements through. That was not tried: --rehearse does",
        );
        self.say(
            world.rehearsal.is_some(),
            "admission treats all pods of a template like the one that was tried, and lets through \
            what no rehearsal sends: cordons, bindings and kubelets' writes",
        );
        self.say(
            webhooks::configured(world.inventory).next().is_none(),
            "the drain takes no admission webhook down, since none was found",
        );
        let untraced = world.gatekeepers.iter().filter(|gatekeeper| gatekeeper.backends.is_none());
        self.say_of(
            "fail-closed webhooks whose pods were not found keep answering",
            untraced.map(|gatekeeper| &gatekeeper.webhook.name),
        );
        self.say_of_evicted(
            "full quotas get their room back from the evicted pods, and the drain waits for \
            controllers, which can take 17 minutes to try again",
            |pod| pod.replacement.needs_freed_quota,
        );
        self.say_of_evicted(
            "admission adds nothing new to the replacements that a full quota hid from the rehearsal",
            |pod| pod.replacement.needs_freed_quota && pod.answers.is_some(),
        );
        self.say_of_evicted("quotas that admit one larger replacement have room for all", |pod| {
            pod.replacement.was_admitted && pod.grows()
        });
        self.about_the_rehearsal();
    }

    /// `drainable drain` asks again for as long as it takes.
    pub(super) fn about_delayed_evictions(&mut self) {
        let mut delayed: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for pod in &self.evicted {
            if let Some(Answers { eviction: Some(Answer::Delayed(message)), .. }) = pod.answers {
                delayed.entry(message).or_default().push(&self.world.groups[pod.group].id);
            }
        }
        for (message, workloads) in delayed {
            let quote = clip(message, QUOTE_CHARS);
            let text = format!(
                "a webhook that refuses their eviction now ({quote}) relents while the drain waits"
            );
            self.say_of(&text, workloads);
        }
    }

    fn about_the_rehearsal(&mut self) {
        fn cause<T>(answer: &Option<Answer<T>>) -> Option<&str> {
            match answer {
                Some(Answer::NotTried(cause)) => Some(cause),
                _ => None,
            }
        }
        let mut untried: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for pod in &self.evicted {
            let Some(Answers { creation, eviction, .. }) = pod.answers else { continue };
            for (what, cause) in [("replacements", cause(creation)), ("evictions", cause(eviction))]
            {
                if let Some(cause) = cause {
                    untried
                        .entry((what, cause))
                        .or_default()
                        .push(&self.world.groups[pod.group].id);
                }
            }
        }
        for ((what, cause), names) in untried {
            self.say_of(
                &format!("admission lets through the {what} that could not be rehearsed ({cause})"),
                names,
            );
        }
        self.say_of_evicted(
            "operators let their pods be evicted, which is not safe to rehearse",
            |pod| pod.answers.is_some_and(|answers| answers.sample.is_operators),
        );
        self.say_of_evicted(
            "admission treats their controllers like you, who could not impersonate them",
            |pod| {
                pod.answers.is_some_and(|answers| {
                    answers.creation.is_some()
                        && cause(&answers.creation).is_none()
                        && !answers.was_impersonated
                })
            },
        );
    }
}
