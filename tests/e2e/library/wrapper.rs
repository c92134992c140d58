//! Whole nvcc calls through the real sccache.

use cuda_build::manifest::BuildRecord;
use cuda_tests::{Cuda, Headers, Sccache, Script, Spec};

use super::kernel;

/// A clean build that has only sccache to help it.
fn build(script: &Script, sccache: &Sccache) -> BuildRecord {
    let own = [("CUDA_BUILD_WRAPPER", sccache.program.as_str()), ("CUDA_BUILD_CACHE", "off"), ("CUDA_ARCHS", "80,90")];
    script
        .clean()
        .build(&sccache.variables.iter().map(|(name, value)| (*name, value.as_str())).chain(own).collect::<Vec<_>>())
}

#[test]
fn sccache_serves_whole_calls_and_is_dropped_where_it_fails() {
    let mut script = Script::new([Spec::new().dir("cuda").compile("k")]).with_headers(Headers::Few);
    let (cuda, mut sccache) = (Cuda::conda("12.9", &[]), Sccache::start(&script));
    script.cuda = cuda;
    script.write("cuda/a.cu", kernel("a", "1")).write("cuda/b.cu", kernel("b", "2"));
    let (cold, warm) = (build(&script, &sccache), build(&script, &sccache));
    for source in &warm.sources {
        let tools = source.steps.iter().map(|step| step.tool.as_str()).filter(|tool| *tool != "preprocess");
        assert_eq!(tools.collect::<Vec<_>>(), ["wrapper"]);
    }
    assert!(sccache.hits() > 0 && cold.kernels.len() == 4);
    assert_eq!(warm.kernels, cold.kernels);
    assert_eq!(script.cuda.images(&warm.files[0]), ["compute_90", "sm_80", "sm_90"]);

    // Some releases of sccache fail on such fatbins, and others pass them on.
    script.calls = vec![Spec::new().dir("cuda").compile_fatbin("k")];
    let fatbins = build(&script, &sccache);
    assert!(fatbins.files.iter().all(|file| script.cuda.images(file) == ["compute_90", "sm_80", "sm_90"]));

    sccache.variables.push(("SCCACHE_BASEDIRS", script.root.display().to_string()));
    assert!(build(&script, &sccache).report.iter().any(|line| line.contains("another checkout's files")));
    sccache.variables.pop();

    script.write("sccache.toml", "[cache");
    sccache.variables.push(("SCCACHE_CONF", script.path("sccache.toml").display().to_string()));
    let unwrapped = build(&script, &sccache);
    sccache.variables.pop();
    let warnings = unwrapped.report.iter().filter(|line| line.contains("going on without it"));
    assert_eq!((warnings.count(), &unwrapped.kernels), (1, &fatbins.kernels), "{:?}", unwrapped.report);
}
