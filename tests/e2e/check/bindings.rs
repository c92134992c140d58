//! A check has the bindings that a build has.

use cuda_tests::{Project, Run, Spec};

const SOURCE: &str = r#"struct Params { int n = 4; };
extern "C" __global__ void step(Params params, float* x) { *x = params.n; }
template <class T> __global__ void scale(T* x) { *x *= 2; }
extern "C" int answer(int x) { return x; }
"#;
const MAIN: &str = r#"mod f { include!(concat!(env!("OUT_DIR"), "/f.rs")); }
mod l { include!(concat!(env!("OUT_DIR"), "/l.rs")); }
fn main() {
    let _ = (f::step::IMAGE, f::Params::default().n, f::scale::select::<f32>(), l::step::function(), l::scale_f32::function());
    unsafe { l::answer(1) };
}"#;

#[test]
fn a_program_that_uses_its_bindings_passes_and_their_copy_holds() {
    let spec = Spec::new().dir("cuda").archs("80").instantiate("scale<{float}>");
    let calls = [spec.bindings_copy("f.json").compile_fatbin("f"), spec.bindings_copy("l.json").compile("l")];
    let project = Project::new("").with_prebuilt_script(&calls);
    project.write("cuda/k.cu", SOURCE).write("src/main.rs", MAIN);
    project.cargo("build").env("CUDA_BUILD_BINDINGS", "update").ok();
    project.check("").ok();
    project.write("cuda/k.cu", SOURCE.replace("int n = 4", "int m = 4").replace(".n", ".m"));
    project.check("").env("CUDA_BUILD_BINDINGS", "update").exits(101).says("no field `n`");
}
