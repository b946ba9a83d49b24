use super::*;

#[test]
fn cordon_is_found_in_every_spelling_on_movable_pods_only() {
    let tolerating = |entry: &str| with_pods(&format!("tolerations: [{{{entry}}}]"));
    let key = "key: node.kubernetes.io/unschedulable";
    let all = "tolerations: [{operator: Exists}]";
    let bound = format!("nodeName: a, {all}");
    let managed = |fields| format!("uid: u, managedFields: [{{fieldsV1: {{'f:spec': {fields}}}}}]");
    assert_cases(
        ToleratesCordon,
        [
            ("blanket", true, with_pods(all)),
            ("key, Exists", true, tolerating(&format!("{key}, operator: Exists"))),
            ("key alone", true, tolerating(key)),
            (
                "key, empty value",
                true,
                tolerating(&format!("{key}, value: '', effect: NoSchedule")),
            ),
            ("key with a value", false, tolerating(&format!("{key}, value: 'true'"))),
            ("other effect", false, tolerating("operator: Exists, effect: PreferNoSchedule")),
            ("DaemonSet", false, vec![workload("DaemonSet", "a", 1, all)]),
            ("DaemonSet's pod", false, vec![pod(&owned_by("apps/v1", "DaemonSet", "a"), all)]),
            ("mirror pod", false, vec![pod("annotations: {kubernetes.io/config.mirror: a}", all)]),
            ("runs once", false, vec![pod("", &format!("restartPolicy: Never, {all}"))]),
            ("preset node", false, vec![pod("", &bound)]),
            ("scheduled", true, vec![pod(&managed("{}"), &bound)]),
            ("stored, preset", false, vec![pod(&managed("{'f:nodeName': {}}"), &bound)]),
            ("stored, cannot tell", false, vec![pod("uid: u", &bound)]),
        ],
    );
    assert_cases(
        OperatorToleratesCordon,
        [
            ("namespace", true, vec![pod("namespace: openshift-dns", all)]),
            ("installed operators", false, vec![pod("namespace: openshift-operators", all)]),
            (
                "annotation",
                true,
                vec![pod("annotations: {include.release.openshift.io/a: b}", all)],
            ),
        ],
    );
}

#[test]
fn the_first_matching_toleration_decides() {
    let entries = |list: &str| with_pods(&format!("tolerations: [{list}]"));
    let bounded = "{operator: Exists, effect: NoExecute, tolerationSeconds: 60}";
    let unbounded = "{key: node.kubernetes.io/not-ready, operator: Exists}";
    let valued = "{key: node.kubernetes.io/not-ready, value: x}";
    assert_cases(
        UnboundedToleration,
        [
            ("unbounded first", true, entries(&format!("{unbounded}, {bounded}"))),
            ("bounded first", false, entries(&format!("{bounded}, {unbounded}"))),
            ("matches nothing", false, entries(valued)),
        ],
    );
    assert_cases(
        IneffectiveToleration,
        [
            ("suppresses the default", true, entries(valued)),
            ("another entry covers it", false, entries(&format!("{valued}, {bounded}"))),
            ("retired", true, entries("{key: node.kubernetes.io/diskPressure}")),
            ("current", false, entries("{key: node.kubernetes.io/disk-pressure}")),
        ],
    );
}
