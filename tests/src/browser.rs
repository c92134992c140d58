//! Web pages, as a real browser sees them.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::{Run, clean_command, conda_package};

/// The page after its script has run. It is opened in an empty folder, and must refer to no other file.
pub fn in_browser(page: &Path) -> String {
    let text = fs::read_to_string(page).unwrap();
    assert!(["src=", "href=\"http", "url(", "@import", "<link"].iter().all(|reference| !text.contains(reference)));
    let folder = TempDir::new().unwrap();
    match ["chromium", "google-chrome"].iter().find_map(|name| which::which(name).ok()) {
        Some(chromium) => in_chromium(&chromium, &text, folder.path()),
        None => in_firefox(&text, folder.path()),
    }
}

fn in_chromium(chromium: &Path, text: &str, folder: &Path) -> String {
    let mut command = Command::new(chromium);
    command.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    command.args(["--disable-component-update", "--disable-sync", "--window-size=1280,800", "--dump-dom"]);
    // Chromium's sandbox refuses to start for root.
    command.args((Command::new("id").arg("-u").ok().stdout.trim() == "0").then_some("--no-sandbox"));
    fs::write(folder.join("page.html"), text).unwrap();
    command.arg(format!("--user-data-dir={}", folder.join("browser").display())).env("TMPDIR", folder);
    command.arg(folder.join("page.html")).ok().stdout
}

/// Firefox has no `--dump-dom`, so the page prints itself. A screenshot makes Firefox end once the page has loaded.
fn in_firefox(text: &str, folder: &Path) -> String {
    const PRINT: &str = "<script>document.currentScript.remove();
        addEventListener('load', () => dump(`<dom>${document.documentElement.outerHTML}</dom>`))</script>";
    // The package does not name the libraries that it needs.
    let prefix = conda_package("firefox", &["firefox", "gtk3", "alsa-lib", "dbus"]);
    fs::write(folder.join("page.html"), format!("{text}{PRINT}")).unwrap();
    fs::write(folder.join("user.js"), r#"user_pref("browser.dom.window.dump.enabled", true);"#).unwrap();
    // It has no switch for all of its traffic in the background, so it gets no network.
    let mut command = clean_command("unshare");
    command.args(["--map-root-user", "--net"]).arg(prefix.join("bin/firefox"));
    command.env("LD_LIBRARY_PATH", prefix.join("lib")).env("HOME", folder).env("TMPDIR", folder);
    command.args(["--headless", "--no-remote", "--window-size=1280,800", "--profile"]).arg(folder);
    let ran = command
        .arg("--screenshot")
        .arg(folder.join("page.png"))
        .arg(format!("file://{}/page.html", folder.display()))
        .ok();
    let dom = ran.stdout.split_once("<dom>").and_then(|(_, rest)| rest.rsplit_once("</dom>"));
    dom.unwrap_or_else(|| panic!("Firefox did not load the page:\n{}", ran.all())).0.to_owned()
}
