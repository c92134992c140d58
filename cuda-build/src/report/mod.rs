//! What a build says: its kernels' resource usage, the verdict on its budgets, the compilers' messages, and its errors.

mod budgets;
mod failure;
mod generated;
mod lines;
pub(crate) mod machine;
pub(crate) mod messages;
mod targets;

pub(crate) use budgets::check_budgets;
pub(crate) use failure::explain;
pub(crate) use generated::drop_foreign_warnings;
pub use lines::kernel_lines;

#[cfg(test)]
fn kernel(name: &str, arch: u32, registers: u32, spill: u32) -> cuda_build_formats::usage::Kernel {
    let log = format!(
        "ptxas info : Compiling entry function '{name}' for 'sm_{arch}'\nptxas info : Function properties for {name}\n\
         {spill} bytes stack frame, {spill} bytes spill stores, {spill} bytes spill loads\nptxas info : Used {registers} registers"
    );
    cuda_build_formats::usage::parse_ptxas(&log).remove(0)
}
