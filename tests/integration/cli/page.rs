//! `forecast -o html` in headless Chromium.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::upgrade::{HOSTILE, cluster, forecast, hostile_cluster, nodes};
use crate::support::process::{Daemon, run};
use crate::support::{project_file, wait_for};

const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";

struct Browser {
    /// The URL of its WebDriver session.
    session: String,
    directory: TempDir,
    _driver: Daemon,
}

fn call(method: &str, url: &str, body: &Value) -> Value {
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--noproxy",
        "*",
        "--max-time",
        "120",
        "--data-binary",
        "@-",
        "--request",
        method,
        url,
    ]);
    let value = run(&mut curl, body.to_string()).json()["value"].take();
    assert!(value["error"].is_null(), "{value}");
    value
}

impl Browser {
    fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let driver = Daemon::start(
            Command::new("chromedriver").arg("--port=0"),
            &directory.path().join("driver.log"),
        );
        let port: u16 = wait_for("chromedriver", || {
            driver.log().split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok()
        });
        // No name resolves, so the browser reaches nothing but its files.
        let args = [
            "--headless",
            "--no-sandbox",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--disable-dev-shm-usage",
            "--window-size=1100,1200",
            "--hide-scrollbars",
        ];
        let options =
            json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": args}}}});
        let sessions = format!("http://127.0.0.1:{port}/session");
        let id = call("POST", &sessions, &options)["sessionId"].take();
        Self { session: format!("{sessions}/{}", id.as_str().unwrap()), directory, _driver: driver }
    }

    fn post(&self, command: &str, body: Value) -> Value {
        call("POST", &format!("{}/{command}", self.session), &body)
    }

    fn open(&self, objects: &[Value], flags: &str) {
        let file = self.directory.path().join(format!("{}.html", fastrand::u64(..)));
        std::fs::write(&file, forecast(objects, &format!("-o html {flags}")).stdout).unwrap();
        run(
            Command::new("tidy")
                .args(["-quiet", "-errors", "--drop-empty-elements", "no"])
                .arg(&file),
            "",
        )
        .succeeds();
        self.post("url", json!({"url": format!("file://{}", file.display())}));
    }

    fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    fn shows(&self, text: &str) -> bool {
        self.evaluate("document.body.innerText").as_str().unwrap().contains(text)
    }

    fn press(&self, key: &str) {
        let actions = ["keyDown", "keyUp"].map(|action| json!({"type": action, "value": key}));
        self.post(
            "actions",
            json!({"actions": [{"type": "key", "id": "keyboard", "actions": actions}]}),
        );
    }

    fn prefer(&self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.post(
            "goog/cdp/execute",
            json!({"cmd": "Emulation.setEmulatedMedia", "params": features}),
        );
    }

    fn save_screenshot(&self, path: &Path) {
        let image = call("GET", &format!("{}/screenshot", self.session), &json!({}));
        std::fs::write(path, BASE64_STANDARD.decode(image.as_str().unwrap()).unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let mut curl = Command::new("curl");
        run(
            curl.args([
                "--silent",
                "--noproxy",
                "*",
                "--max-time",
                "30",
                "--request",
                "DELETE",
                &self.session,
            ]),
            "",
        );
    }
}

#[test]
#[ignore = "needs Chromium: use tests/run"]
fn the_page_works_by_keyboard_in_both_schemes_with_hostile_names_and_many_nodes() {
    let browser = Browser::start();
    browser.open(&cluster(), "--roll 2 --group-by team");
    assert!(browser.shows("No: 1 of 6 nodes would not drain") && browser.shows("team: payments"));
    let backgrounds = ["dark", "light"].map(|scheme| {
        browser.prefer(scheme);
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_eq!(backgrounds, ["rgb(20, 23, 28)", "rgb(255, 255, 255)"]);
    if std::env::var_os("UPDATE").is_some() {
        browser.save_screenshot(&project_file("docs/report.png"));
    }

    assert!(!browser.shows("Goes to"));
    let focused =
        || browser.evaluate("document.activeElement.innerText").as_str().unwrap().to_owned();
    let reaches_node = (0..20).any(|_| {
        browser.press(TAB);
        focused().starts_with("node-0")
    });
    assert!(reaches_node);
    browser.press(ENTER);
    assert!(browser.shows("Goes to") && browser.shows("shop/web-2"));
    browser.press(TAB);
    assert_eq!(focused(), "Close");
    browser.press(ENTER);
    assert!(!browser.shows("Goes to") && focused().starts_with("node-0"));

    browser.open(&hostile_cluster(), "--roll 1");
    assert_eq!(
        browser.evaluate(
            "document.querySelectorAll('img, script, link, a:not([href^=\"#\"])').length"
        ),
        0
    );
    assert!(browser.shows(&format!("Pool {}", HOSTILE.replace('\n', "\\n"))));

    browser.open(&[nodes(5000), cluster().split_off(6)].concat(), "--group-by team");
    assert_eq!(browser.evaluate("document.querySelectorAll('.map a').length"), 5000);
    browser.evaluate("document.querySelector('.map a.blocked').click()");
    assert!(browser.shows("Pods to evict: 1."));
}
