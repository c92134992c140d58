//! `cargo cuda bundle`

use std::collections::BTreeMap;
use std::path::PathBuf;

use cuda_build::Toolkit;
use cuda_build_toolkit::files::create_dir;
use serde_json::json;

use crate::cargo::{self, Environment, Selection};
use crate::failure::{Exit, Failure, Result};
use crate::files;
use crate::launcher::archs_origin;
use crate::shipping::{Bundle, Check};
use crate::ui::{self, Format};

/// Write a folder with the programs and NVIDIA's libraries, which starts on any machine, with or without a GPU
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cargo cuda bundle --release --archs 80,90,120 --out-dir dist")]
pub struct Args {
    /// Where the bundle goes [default: cuda-bundle/dist in the target folder]
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// A module that may lack code, named by its source file or its kernels
    #[arg(long, value_name = "GLOB")]
    except: Vec<String>,
    /// How to print the result
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    message_format: Format,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: &Args) -> Result<Exit> {
    let mut selection =
        Selection { is_bundle: true, matrix_except: Some(args.except.clone()), ..args.selection.clone() };
    // Its flags differ from those of the ordinary build, which stays fresh.
    let target_dir = selection.metadata()?.target_directory.join("cuda-bundle").into_std_path_buf();
    let folder = args.out_dir.clone().unwrap_or_else(|| target_dir.join("dist"));
    selection.compilation.target_dir = Some(target_dir.clone());
    let env = &Environment::of(&selection)?.env;
    let list = env.parsed("CUDA_ARCHS")?.ok_or_else(|| {
        Failure::bad_input("a bundle needs a list of architectures, since it is for other machines than this")
            .help("give one, as in `--archs 80,90,120`, or pin `archs` in Cargo.toml")
    })?;
    let archs = Toolkit::find_in(env)?.resolve(&list, &archs_origin(env))?;
    create_dir(&target_dir)?;
    // Another would replace a program between its build and its copy.
    let on_wait = || ui::status("Blocking", "waiting for another bundle in this target folder");
    let _lock = files::lock(&target_dir.join("bundle.lock"), on_wait)?.ok();
    let built = cargo::run_build("build", &selection, |cargo| _ = cargo.env("CARGO_BUILD_BUILD_DIR", &target_dir))?;
    let index = Bundle::gather(&selection, &built, Check::new(&archs, &args.except, &built))?
        .write(&folder, &BTreeMap::new())?;

    if args.message_format == Format::Json {
        let mut fields = json!(index);
        fields["path"] = folder.to_string_lossy().into();
        ui::json("bundle", &fields);
        return Ok(Exit::Clean);
    }
    index.files.iter().for_each(|file| outln!("{:>10}  {}", ui::bytes(file.bytes), ui::plain(&file.path)));
    let driver = index.least_driver["cuda"].as_str().map(|cuda| format!(", with a driver for CUDA {cuda} or later"));
    outln!("It starts with glibc {} or later.", index.least_glibc.unwrap_or_default());
    outln!("It was checked for the GPUs {}{}.", index.gpus.join(", "), driver.unwrap_or_default());
    ui::status("Wrote", folder.display());
    Ok(Exit::Clean)
}
