//! Headless Chromium, driven through WebDriver.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::process::{Daemon, run};
use super::wait_for;

const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";

pub struct Browser {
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
    pub fn start() -> Self {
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

    pub fn post(&self, command: &str, body: Value) -> Value {
        call("POST", &format!("{}/{command}", self.session), &body)
    }

    /// The page has to be valid HTML.
    pub fn open(&self, page: &str) {
        let file = self.directory.path().join(format!("{}.html", fastrand::u64(..)));
        std::fs::write(&file, page).unwrap();
        // Tidy is older than the `popover` attribute.
        let flags = "-quiet -errors --drop-empty-elements no --warn-proprietary-attributes no";
        run(Command::new("tidy").args(flags.split(' ')).arg(&file), "").succeeds();
        self.post("url", json!({"url": format!("file://{}", file.display())}));
    }

    pub fn focused(&self) -> String {
        self.evaluate("document.activeElement.innerText").as_str().unwrap().to_owned()
    }

    /// Presses Tab until the text of the focused element starts so.
    #[track_caller]
    pub fn tab_to(&self, start: &str) {
        let is_reached = |_| {
            self.press(TAB);
            self.focused().starts_with(start)
        };
        assert!((0..40).any(is_reached), "Tab does not reach {start}");
    }

    pub fn search(&self, text: &str) {
        self.evaluate("document.querySelector('input').select()");
        text.chars().for_each(|key| self.press(&key.to_string()));
    }

    /// Whether the first such element can be seen without scrolling.
    pub fn has_in_view(&self, selector: &str) -> bool {
        let is_in_view = "box => box.height > 0 && box.top >= 0 && box.top < innerHeight";
        self.evaluate(&format!(
            "({is_in_view})(document.querySelector('{selector}').getBoundingClientRect())"
        )) == true
    }

    pub fn emulate(&self, what: &str, settings: Value) {
        self.post(
            "goog/cdp/execute",
            json!({"cmd": format!("Emulation.set{what}"), "params": settings}),
        );
    }

    pub fn printed(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(self.post("print", json!({})).as_str().unwrap()).unwrap()
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    pub fn shows(&self, text: &str) -> bool {
        self.evaluate("document.body.innerText").as_str().unwrap().contains(text)
    }

    pub fn press(&self, key: &str) {
        let actions = ["keyDown", "keyUp"].map(|action| json!({"type": action, "value": key}));
        self.post(
            "actions",
            json!({"actions": [{"type": "key", "id": "keyboard", "actions": actions}]}),
        );
    }

    pub fn save_screenshot(&self, path: &Path) {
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
