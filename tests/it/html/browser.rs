//! A headless Chromium, worked through the DevTools protocol on a pipe. Unlike events that a script
//! makes, its touches scroll, its keys move the focus and its Back restores a page.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::common::Folder;

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    /// What the protocol calls the tab.
    tab: Option<Value>,
    calls: u64,
    folder: Folder,
}

impl Browser {
    /// A window that is narrower than 600 pixels is a phone's.
    pub fn showing(page: &str, width: u32) -> Self {
        let folder = Folder::new();
        let is_root = folder.write("page.html", page).metadata().unwrap().uid() == 0;
        let mut process = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1"#, "sh"])
            .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"])
            .args(["--disable-sync", "--disable-background-networking"])
            .args(["--disable-component-update", "--remote-debugging-pipe"])
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", folder.path("profile").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = process.stdout.take().unwrap();
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            for text in BufReader::new(output).split(0).map_while(Result::ok) {
                if sender.send(serde_json::from_slice(&text).unwrap()).is_err() {
                    break;
                }
            }
        });
        let mut browser = Self { process, messages, tab: None, calls: 0, folder };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let wanted = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.tab = Some(browser.call("Target.attachToTarget", wanted)["sessionId"].take());
        let is_phone = width < 600;
        let screen =
            json!({ "width": width, "height": 700, "deviceScaleFactor": 1, "mobile": is_phone });
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        browser.call("Emulation.setTouchEmulationEnabled", json!({ "enabled": is_phone }));
        browser.call("Runtime.enable", json!({}));
        browser.visit("page.html");
        browser
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": parameters });
        if let Some(tab) = &self.tab {
            call["sessionId"] = tab.clone();
        }
        self.process.stdin.as_mut().unwrap().write_all(format!("{call}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect("chromium answers");
            assert_ne!(message["method"], "Runtime.exceptionThrown", "{message}");
            if message["id"] == self.calls {
                return message["result"].take();
            }
        }
    }

    fn visit(&mut self, file: &str) {
        let address = format!("file://{}", self.folder.path(file).display());
        self.call("Page.navigate", json!({ "url": address }));
        self.wait_for_file(file);
    }

    fn wait_for_file(&mut self, file: &str) {
        self.expect(&format!(
            "location.pathname.endsWith('{file}') && document.readyState == 'complete'"
        ));
    }

    /// Goes to another page, and comes back.
    pub fn leave_and_return(&mut self) {
        self.folder.write("other.html", "<p>Elsewhere");
        self.visit("other.html");
        self.value("history.back()");
        self.wait_for_file("page.html");
    }

    /// Gives the value of a script, in which `$` finds an element and `tip()` is the tooltip's text.
    pub fn value(&mut self, script: &str) -> Value {
        let script = format!(
            "{{ const $ = (it) => document.querySelector(it), tip = () => $('#tip').textContent; {script} }}"
        );
        let wanted = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut answer = self.call("Runtime.evaluate", wanted);
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        answer["result"]["value"].take()
    }

    /// Waits until a claim holds.
    #[track_caller]
    pub fn expect(&mut self, claim: &str) {
        let start = Instant::now();
        while self.value(claim) != true {
            assert!(start.elapsed() < PATIENCE / 4, "{claim}; the tip is {}", self.value("tip()"));
            std::thread::sleep(Duration::from_millis(30));
        }
    }

    /// Scrolls to an element, and gives its middle.
    fn middle_of(&mut self, selector: &str) -> Value {
        self.value(&format!(
            "const it = $({selector:?}); it.scrollIntoView({{ block: 'center', inline: 'center' }});
             const {{ x, y, width, height }} = it.getBoundingClientRect();
             const middle = {{ x: x + width / 2, y: y + height / 2 }};
             new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(middle))))"
        ))
    }

    pub fn tap(&mut self, selector: &str) {
        self.swipe(selector, [0.0, 0.0]);
    }

    /// Moves a finger from an element's middle by so many pixels.
    pub fn swipe(&mut self, selector: &str, by: [f64; 2]) {
        let middle = self.middle_of(selector);
        let [x, y] = ["x", "y"].map(|axis| middle[axis].as_f64().unwrap());
        let mut touch = |kind: &str, points: Value| {
            self.call("Input.dispatchTouchEvent", json!({ "type": kind, "touchPoints": points }));
        };
        touch("touchStart", json!([middle]));
        if by != [0.0, 0.0] {
            for part in [0.25, 0.5, 0.75, 1.0] {
                touch("touchMove", json!([{ "x": x + part * by[0], "y": y + part * by[1] }]));
            }
        }
        touch("touchEnd", json!([]));
    }

    /// Presses keys, which spaces part, by their names in `KeyboardEvent.key`.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            let (code, text) = match key {
                "Tab" => (9, ""),
                "Enter" => (13, "\r"),
                _ => (0, if key.len() == 1 { key } else { "" }),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code });
                self.call("Input.dispatchKeyEvent", event);
            }
        }
    }

    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.value(&format!("$({selector:?}).focus(); $({selector:?}).select()"));
        self.call("Input.insertText", json!({ "text": text }));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends when its pipe closes.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
