//! A hand-over that has lost its point is undone.

use super::installed::Installed;
use super::{Answer, opted_in, with_webhook};
use crate::cluster::drain::run::{annotated, on_stage_of, uid, uids};
use crate::cluster::drain::witness::Witness;
use crate::cluster::forecast::changes::WEB;
use crate::support::api::is_ready;
use crate::support::wait_until;

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn a_node_that_is_back_in_service_gets_its_pod_back_and_is_held_again_later() {
    with_webhook("back-in-service", opted_in(), |stage| {
        let pod = stage.start_hand_over();
        stage.kubectl("uncordon @-0");
        assert_eq!(uids(&stage.settles_at(1)), [uid(&pod)]);
        stage.wait_for_event("HandOverUndone", "back in service");
        stage.kubectl("cordon @-0");
        assert_eq!(stage.evict(&pod), Answer::Held);
        stage.kubectl(&format!("patch deployment web -p {}", annotated("false")));
        stage.wait_for_event("HandOverUndone", "opted out");
    });
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn an_old_version_does_not_serve_on_after_a_rollout() {
    with_webhook("new-version", opted_in(), |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        stage.start_hand_over();
        stage.kubectl("set image deployment/web app=app:2");
        stage.hold_starts(false);
        assert_eq!((stage.settles_at(1).len(), witness.fewest_ready()[WEB]), (0, 1));
    });
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn the_pods_that_version_0_2_released_are_taken_over() {
    with_webhook("inherited", opted_in(), |stage| {
        let pod = crate::cluster::drain::marks::mark_as_version_1(stage);
        stage.hold_starts(false);
        stage.pod_off_the_node(is_ready);
        stage.kubectl("uncordon @-0");
        assert_eq!(uids(&stage.settles_at(1)), [uid(&pod)]);
    });
}

/// The admission plugin is on in OpenShift.
#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn new_replicas_finish_or_undo_what_others_began_without_the_right_to_change_owners() {
    let installed =
        Installed::start("", &["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]);
    on_stage_of(&installed.plane, "restarted", opted_in(), |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        let pod = stage.start_hand_over();
        wait_until("the ReplicaSet to let go", || {
            stage.released_pod()["metadata"]["ownerReferences"].is_null()
        });
        installed.replicas.lock().clear();
        stage.kubectl("uncordon @-0");
        installed.replicas.lock().extend([installed.start_replica(), installed.start_replica()]);
        assert_eq!(uids(&stage.settles_at(1)), [uid(&pod)]);

        let kubectl = stage.start_kubectl_drain("restarted-0");
        stage.released_pod();
        installed.replace_replica("TERM");
        installed.replace_replica("TERM");
        stage.hold_starts(false);
        kubectl.ends_with(0);
        assert_eq!((stage.settles_at(1).len(), witness.fewest_ready()[WEB]), (0, 1));
    });
}
