//! Which of NVIDIA's libraries may be given to others, and under which text.

use std::path::{Path, PathBuf};
use std::process::Command;

use cuda_build_toolkit::files::children;
use cuda_build_toolkit::late::link_name;

use crate::failure::{Failure, Result};
use crate::process;

/// Those of Attachment A of the CUDA Toolkit's licence, without the driver's. The NPP libraries are there too.
const OF_TOOLKIT: &str = "cublas cublasLt cudart cufft cufftw cufile cufile_rdma cupti curand cusolver cusparse nvJitLink \
                          nvToolsExt nvblas nvjpeg nvrtc nvrtc-builtins nvtx3interop nvvm";
/// How the names start of those whose own licences allow it.
const ADD_ONS: [&str; 3] = ["cudnn", "cutensor", "nccl"];

/// The licence of the library `soname` at `path`, with a name for its copy.
pub fn of(soname: &str, path: &Path) -> Result<(String, PathBuf)> {
    let name = link_name(soname).unwrap_or(soname);
    let add_on = ADD_ONS.into_iter().find(|start| name.starts_with(start));
    if add_on.is_none() && !OF_TOOLKIT.split_whitespace().any(|known| known == name) && !name.starts_with("npp") {
        return Err(Failure::bad_input(format!("NVIDIA's licence does not list {soname} as redistributable"))
            .help("build without the crate or feature that uses it, or have your users install it"));
    }
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let file = real.file_name().unwrap_or_default().to_string_lossy();
    let lists_it = |list: &Path| std::fs::read_to_string(list).ok().filter(|text| text.contains(&format!("/{file}")));
    let of_wheel = |folder: &Path| {
        let info = children(folder).into_iter().find(|it| lists_it(&it.join("RECORD")).is_some())?;
        text_in(&info.join("licenses")).or_else(|| text_in(&info))
    };
    let of_conda = |folder: &Path| {
        let record = children(&folder.join("conda-meta")).iter().find_map(|path| lists_it(path))?;
        let record: serde_json::Value = serde_json::from_str(&record).ok()?;
        text_in(&Path::new(record["extracted_package_dir"].as_str()?).join("info/licenses"))
    };
    // At the top of a toolkit is the toolkit's, whatever was copied into it.
    let at_top = |folder: &Path| text_in(folder).filter(|_| add_on.is_none() || !folder.join("bin/nvcc").exists());
    let of_debian = || {
        let owner = process::stdout_of(Command::new("dpkg-query").arg("--search").arg(&real)).ok()?;
        Some(Path::new("/usr/share/doc").join(owner.split(':').next()?).join("copyright")).filter(|it| it.is_file())
    };
    let near = |folder: &Path| of_wheel(folder).or_else(|| of_conda(folder)).or_else(|| at_top(folder));
    let text = real.ancestors().skip(1).take(4).find_map(near).or_else(of_debian).ok_or_else(|| {
        Failure::unavailable(format!("the licence of {} was not found", real.display()))
            .help("put it beside that file as LICENSE, or use a toolkit from `cargo cuda setup`")
    })?;
    Ok((add_on.unwrap_or(name).to_owned(), text))
}

fn text_in(folder: &Path) -> Option<PathBuf> {
    let is_text = |name: &str| name.starts_with("licen") || name.contains("eula");
    children(folder)
        .into_iter()
        .find(|it| it.is_file() && is_text(&it.file_name().unwrap_or_default().to_string_lossy().to_lowercase()))
}
