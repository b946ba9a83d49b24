//! `forecast -o html` in a browser. Pictures of it are left in `target/tmp`.

use std::path::Path;

use serde_json::{Value, json};

use super::clusters::{
    HOSTILE, cluster, crowded_cluster, forecast, hostile_cluster, nodes, running,
};
use crate::support::browser::{Browser, ENTER, ESCAPE};
use crate::support::control_plane::ControlPlane;
use crate::support::objects::{budget, deployment};
use crate::support::process::run;
use crate::support::project_file;

fn page(objects: &[Value], flags: &str) -> String {
    forecast(objects, &format!("-o html {flags}")).stdout
}

fn opened(page: &str) -> Browser {
    let browser = Browser::start();
    browser.open(page);
    browser
}

fn picture(browser: &Browser, name: &str) {
    browser.save_screenshot(&Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.png")));
}

#[test]
#[ignore = "needs Chromium: use tests/run"]
fn it_works_by_keyboard_in_both_schemes_and_names_stay_text() {
    let browser = opened(&page(&cluster(), "--roll 2 --group-by team"));
    assert!(browser.shows("No: 1 of 6 nodes would not drain") && browser.shows("team: payments"));
    assert!(browser.shows("never ends") && !browser.shows("`"));
    let backgrounds = ["dark", "light"].map(|scheme| {
        browser.emulate(
            "EmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_eq!(backgrounds, ["rgb(20, 23, 28)", "rgb(255, 255, 255)"]);
    if std::env::var_os("UPDATE").is_some() {
        browser.save_screenshot(&project_file("docs/report.png"));
    }

    browser.tab_to("node-4");
    for close in [ESCAPE, ENTER] {
        browser.press(ENTER);
        assert!(browser.shows("billing/ledger-0") && browser.focused() == "Close");
        picture(&browser, "panel");
        browser.press(close);
        assert!(!browser.shows("billing/ledger-0") && browser.focused() == "node-4");
    }
    browser.press(ENTER);
    browser.tab_to("See the fix");
    browser.press(ENTER);
    assert!(!browser.shows("billing/ledger-0") && browser.has_in_view("article:target"));
    browser.tab_to("kubectl patch");

    browser.open(&page(&cluster(), "-n shop"));
    browser.tab_to("node-4");
    browser.press(ENTER);
    assert!(browser.shows("other namespaces, which this page leaves out: billing"));

    browser.open(&page(&cluster(), "--with-fixes"));
    browser.tab_to("kubectl patch");

    browser.open(&page(&hostile_cluster(), "--roll 1"));
    let foreign =
        r##"document.querySelectorAll('img, link, main script, a:not([href^="#"])').length"##;
    assert_eq!(browser.evaluate(foreign), 0);
    assert!(browser.shows(&format!("pool {}", HOSTILE.replace('\n', "\\n"))));
}

#[test]
#[ignore = "needs Chromium: use tests/run"]
fn anything_can_be_found_among_1000_nodes() {
    let page = page(&crowded_cluster(), "--group-by team");
    assert!(page.len() < 3_000_000, "{} bytes", page.len());
    let browser = opened(&page);
    assert!(browser.has_in_view("article.blocked") && browser.shows("See node-777."));
    picture(&browser, "large");
    for (words, found, where_) in [
        ("harmless", "StatefulSet team-8/harmless", "#workloads"),
        ("node-314", "node-314", "#nodes"),
        ("team-41", "team: team-41", "#causes"),
    ] {
        browser.search(words);
        assert!(
            browser.shows(found) && !browser.shows("team-7/ledger") && browser.has_in_view(where_),
            "{words}"
        );
        picture(&browser, &format!("search-{words}"));
    }
}

#[test]
#[ignore = "needs Chromium: use tests/run"]
fn a_long_roll_fits_a_phone_and_a_few_sheets() {
    let app = |index| {
        running("shop", &format!("checkout-{index}"), &[index, (index + 1) % 60], 30, json!({}))
    };
    let objects = [nodes(60), cluster().split_off(6), (0..60).flat_map(app).collect()].concat();
    let browser = opened(&page(&objects, "--roll 1 --drainer kubectl"));
    assert!(
        browser.shows("1 to 2") && browser.shows("longest batch") && browser.shows("never ends")
    );

    browser.evaluate("document.querySelector('#timeline .blocked button').click()");
    assert!(browser.shows("Its drain never ends"));
    let pdf = browser.printed();
    std::fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join("page.pdf"), &pdf).unwrap();
    let sheets = String::from_utf8_lossy(&pdf).matches("/Type /Page\n").count();
    assert!((2..=6).contains(&sheets), "{sheets}");
    browser.emulate("EmulatedMedia", json!({"media": "print"}));
    assert!(!browser.shows("Its drain never ends"));
    assert_eq!(
        browser
            .evaluate("getComputedStyle(document.querySelector('.track span')).printColorAdjust"),
        "exact"
    );

    browser.emulate("EmulatedMedia", json!({"media": "screen"}));
    browser.press(ESCAPE);
    browser.emulate(
        "DeviceMetricsOverride",
        json!({"width": 390, "height": 1600, "deviceScaleFactor": 1, "mobile": false}),
    );
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 390);
    picture(&browser, "phone");
}

#[test]
#[ignore = "needs Chromium and a control plane: use tests/run"]
fn a_patch_that_is_copied_from_it_mends_its_cause() {
    let plane = ControlPlane::with_nodes(2);
    plane.apply("default", &deployment("web", 2, json!({}))).succeeds();
    plane.apply("default", &budget("web", "web", json!({"minAvailable": 2}))).succeeds();
    plane.wait_for_ready_pods("default", 2);
    let browser = opened(&plane.run("drainable", "forecast -o html", "").stdout);
    assert!(browser.shows("would not drain"));
    browser.tab_to("Copy");
    browser.press(ENTER);
    let copied = browser.evaluate("getSelection().toString()");
    run(plane.command("sh", "-c").arg(copied.as_str().unwrap()), "").succeeds();
    plane.run("drainable", "forecast", "").succeeds();
    plane.kubectl("drain node-1 --timeout=60s").succeeds();
}
