//! Web pages, as a real browser sees them.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::Run;

/// The page after its script has run. It is opened in an empty folder, and must refer to no other file.
pub fn in_browser(page: &Path) -> String {
    let text = std::fs::read_to_string(page).unwrap();
    assert!(["src=", "href=\"http", "url(", "@import", "<link"].iter().all(|reference| !text.contains(reference)));

    let mut command = Command::new(crate::program(&["chromium", "chromium-browser", "google-chrome"]));
    command.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    command.args(["--disable-component-update", "--disable-sync", "--window-size=1280,800", "--dump-dom"]);
    // Chromium's sandbox refuses to start for root.
    command.args((Command::new("id").arg("-u").ok().stdout.trim() == "0").then_some("--no-sandbox"));
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("page.html"), text).unwrap();
    command.arg(format!("--user-data-dir={}", folder.path().join("browser").display()));
    command.arg(folder.path().join("page.html")).ok().stdout
}
