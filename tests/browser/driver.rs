//! Headless Chromium, through as much of WebDriver as the walk needs.

use std::{fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use kubeplan::sandbox::{Process, free_port};
use tempfile::TempDir;

use crate::support::*;

/// The member under which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    client: reqwest::Client,
    session: String,
    /// Chromium is in its process group, and ends with it.
    _driver: Process,
    _folder: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let find = |names: &[&str]| {
            let found = names.iter().find_map(|name| which::which(name).ok());
            found
                .unwrap_or_else(|| panic!("{} is not on PATH; Debian has it in chromium and chromium-driver", names[0]))
        };
        let (folder, port) = (scratch(), free_port().unwrap());
        let driver = Process::spawn(find(&["chromedriver"]), &folder.path().join("log"), |driver| {
            driver.arg(format!("--port={port}")).env("TMPDIR", folder.path());
        });
        kubeplan::crypto::install_provider();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let url = format!("http://127.0.0.1:{port}");
        eventually_ok(|| Request::new(&client, "GET", format!("{url}/status")).try_send());

        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--no-proxy-server",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--hide-scrollbars",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium cannot use its sandbox as root.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"binary": find(&["chromium", "chromium-browser", "google-chrome"]), "args": flags});
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let request = Request::new(&client, "POST", format!("{url}/session"));
        let session = request.json(json!({"capabilities": {"alwaysMatch": wanted}})).send().expect(200);
        let session = format!("{url}/session/{}", text(&session["value"]["sessionId"]));
        let browser = Self { client, session, _driver: driver.unwrap(), _folder: folder };
        browser.emulate(1100, 800, "light");
        browser
    }

    fn try_call(&self, path: &str, body: Value) -> Result<Value, String> {
        let reply = Request::new(&self.client, "POST", format!("{}{path}", self.session)).json(body).send();
        if reply.status == 200 { Ok(reply.json()["value"].take()) } else { Err(format!("{path}: {:.400}", reply.text)) }
    }

    #[track_caller]
    fn call(&self, path: &str, body: Value) -> Value {
        self.try_call(path, body).unwrap()
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.call("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn open(&self, url: &str) {
        self.call("/url", json!({"url": url}));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        eventually_ok(|| self.try_call("/execute/sync", script.clone()))
    }

    /// Waits until the page shows these words.
    #[track_caller]
    pub fn sees(&self, words: &str) {
        eventually_ok(|| {
            let page = self.evaluate("document.readyState == 'complete' ? document.body.innerText : ''");
            if text(&page).contains(words) { Ok(()) } else { Err(format!("{words:?} is not in:\n{}", text(&page))) }
        });
    }

    #[track_caller]
    fn act(&self, using: &str, selector: &str, action: &str, body: Value) {
        eventually_ok(|| {
            let element = self.try_call("/element", json!({"using": using, "value": selector}))?;
            self.try_call(&format!("/element/{}/{action}", text(&element[ELEMENT])), body.clone())
        });
    }

    /// Clicks the first link, button or label in the page's content whose text starts so.
    #[track_caller]
    pub fn click(&self, words: &str) {
        let control = "self::a or self::button or self::summary or self::label";
        let path = format!("//main//*[({control}) and starts-with(normalize-space(), '{words}')]");
        self.act("xpath", &path, "click", json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, keys: &str) {
        self.act("css selector", selector, "value", json!({"text": keys}));
    }

    /// Presses a key, wherever the focus is.
    pub fn press(&self, key: &str) {
        let strokes = json!([{"type": "keyDown", "value": key}, {"type": "keyUp", "value": key}]);
        self.call("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]}));
    }

    /// Presses Tab until the focus is on what `selector` matches.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let is_reached = (0..40).any(|_| {
            self.press(TAB);
            self.evaluate(&format!("document.activeElement.matches({})", json!(selector))) == true
        });
        assert!(is_reached, "Tab does not reach {selector}");
    }

    fn emulate(&self, width: u32, height: u32, scheme: &str) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics);
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    /// Asserts that the page fits a phone, has both themes, and broke no rule of its security policy.
    /// If `SCREENSHOTS` names a folder, pictures of it go there.
    #[track_caller]
    pub fn inspect(&self, name: &str) {
        let backgrounds =
            [("phone", 375, "light"), ("dark", 1100, "dark"), ("light", 1100, "light")].map(|(look, width, scheme)| {
                self.emulate(width, 800, scheme);
                assert_eq!(self.evaluate("document.documentElement.scrollWidth"), width, "{name} is too wide ({look})");
                if let Some(folder) = std::env::var_os("SCREENSHOTS") {
                    let height = self.evaluate("Math.min(2400, Math.max(560, document.body.scrollHeight))");
                    let clip = json!({"x": 0, "y": 0, "width": width, "height": height, "scale": 1});
                    let shot =
                        self.devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true, "clip": clip}));
                    let picture = BASE64_STANDARD.decode(text(&shot["data"])).unwrap();
                    fs::create_dir_all(&folder).unwrap();
                    fs::write(Path::new(&folder).join(format!("{name}-{look}.png")), picture).unwrap();
                }
                self.evaluate("getComputedStyle(document.body).backgroundColor")
            });
        assert_ne!(backgrounds[1], backgrounds[2], "{name} has no dark theme");
        let log = self.call("/se/log", json!({"type": "browser"}));
        let faults: Vec<_> = items(&log).iter().filter(|entry| entry["source"] != "network").collect();
        assert!(faults.is_empty(), "{name}: {faults:?}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // If this fails, the end of the driver's process group still ends Chromium.
        let _ = Request::new(&self.client, "DELETE", self.session.clone()).try_send();
    }
}
