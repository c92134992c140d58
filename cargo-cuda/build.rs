//! Compiles the libraries in `src/hooks`, which the program carries. They are loaded only on Linux.

use std::env::var;
use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    for name in ["launches", "nvrtc"] {
        let (source, library) = (format!("src/hooks/{name}.c"), Path::new(&var("OUT_DIR")?).join(format!("{name}.so")));
        println!("cargo:rerun-if-changed={source}");
        if var("CARGO_CFG_TARGET_OS")? != "linux" {
            std::fs::write(library, "")?;
            continue;
        }
        let mut compiler = cc::Build::new().opt_level(1).debug(false).warnings(false).try_get_compiler()?.to_command();
        if !compiler.args(["-shared", "-pthread", &source, "-ldl", "-o"]).arg(library).status()?.success() {
            return Err(format!("{source} did not compile").into());
        }
    }
    Ok(())
}
