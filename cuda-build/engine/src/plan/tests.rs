//! The planner on dry runs of CUDA 13.2. `UPDATE_EXPECT=1` renews the snapshots.

use expect_test::expect;
use proptest::prelude::*;

use super::action::Step;
use super::{Goal, plan};
use crate::nvcc::dry_run::DryRun;

const LIBRARY: &str = include_str!("dry_runs/library.txt");
const FATBIN: &str = include_str!("dry_runs/fatbin.txt");
const PTX: &str = include_str!("dry_runs/ptx.txt");

fn steps(dry_run: &str, extension: &str) -> Result<Vec<Step>, String> {
    let goal = Goal { scratch: "/scratch", output: &format!("/scratch/output.{extension}"), can_join: true };
    plan(&goal, &DryRun::parse(dry_run)?.commands)
}

/// A line for each step: what it waits for, what it reads and what it writes.
fn shown(dry_run: &str, extension: &str) -> String {
    let steps = steps(dry_run, extension).unwrap();
    let line = |(at, step): (usize, &Step)| {
        let (name, inputs) = match step {
            Step::Run(it) if it.unless_equal.is_some() => (format!("maybe {}", it.tool), &it.inputs),
            Step::Run(it) => (it.tool.to_string(), &it.inputs),
            Step::Own { inputs, .. } => ("own".to_owned(), inputs),
        };
        format!(
            "{at} {name} after {:?}: {} -> {}\n",
            step.after(&steps[..at]),
            inputs.join(" "),
            step.writes().join(" ")
        )
    };
    steps.iter().enumerate().map(line).collect::<String>().replace("/scratch/", "")
}

#[test]
fn a_librarys_passes_wait_for_the_name_that_cudafe_makes() {
    expect![[r#"
        0 cudafe after {}: k.cpp4.ii -> k.compute_90.cudafe1.cpp k.module_id
        1 cicc after {0}: k.compute_80.cpp1.ii k.module_id -> k.compute_80.ptx k.compute_80.cudafe1.stub.c
        2 ptxas after {1}: k.compute_80.ptx -> k.compute_80.cubin
        3 cicc after {0}: k.compute_90.cpp1.ii k.module_id -> k.compute_90.ptx k.compute_90.cudafe1.stub.c
        4 ptxas after {3}: k.compute_90.ptx -> k.compute_90.sm_90.cubin
        5 fatbinary after {2, 3, 4}: k.compute_80.cubin k.compute_90.sm_90.cubin k.compute_90.ptx -> k.fatbin.c
        6 host-compiler after {0, 3, 5}: k.compute_90.cudafe1.cpp k.compute_90.cudafe1.stub.c k.fatbin.c -> output.o
    "#]]
    .assert_eq(&shown(LIBRARY, "o"));
}

#[test]
fn a_fatbins_passes_start_at_once_and_are_packed_apart() {
    expect![[r#"
        0 cicc after {}: k.compute_90.cpp1.ii -> k.compute_90.ptx k.compute_90.cudafe1.stub.c pass-2.module_id
        1 cicc after {}: k.compute_80.cpp1.ii -> k.compute_80.ptx k.compute_80.cudafe1.stub.c pass-4.module_id
        2 maybe cicc after {0, 1}: k.compute_80.cpp1.ii pass-2.module_id -> k.compute_80.ptx k.compute_80.cudafe1.stub.c
        3 ptxas after {2}: k.compute_80.ptx -> k.compute_80.cubin
        4 ptxas after {0}: k.compute_90.ptx -> k.compute_90.sm_90.cubin
        5 fatbinary after {3}: k.compute_80.cubin -> image-0.fatbin
        6 fatbinary after {4}: k.compute_90.sm_90.cubin -> image-1.fatbin
        7 fatbinary after {0}: k.compute_90.ptx -> image-2.fatbin
        8 own after {5, 6, 7}: image-0.fatbin image-1.fatbin image-2.fatbin -> output.fatbin
    "#]]
    .assert_eq(&shown(FATBIN, "fatbin"));
}

#[test]
fn ptx_is_one_step() {
    expect![[r#"
        0 cicc after {}: k.cpp1.ii -> output.ptx
    "#]]
    .assert_eq(&shown(PTX, "ptx"));
}

#[test]
fn anything_new_is_refused_by_name() {
    for (old, new, reason) in [
        ("-ftz=0 -prec_div=1 -prec_sqrt=1 -fmad=1 --i", "--read-profile=x --i", "`--read-profile=x` of cicc"),
        ("sm_80 -m64", "sm_80 extra.ptx", "the inputs of ptxas"),
        ("sm_80 -m64  --generate-line-info", "sm_80 -m64 --maxrregcount", "the inputs of ptxas"),
        ("file=/scratch/k.compute_80.cubin", "file=/elsewhere/k.cubin", "the inputs of fatbinary"),
        ("#$ fatbinary", "#$ unheard-of a\n#$ fatbinary", "`unheard-of`"),
        ("compute_80.cubin\" \n", "compute_80.cubin\" > log\n", "is not understood"),
        ("--gen_module_id_file", "", "the order"),
        ("output.fatbin", "other.fatbin", "the order"),
    ] {
        let error = steps(&FATBIN.replace(old, new), "fatbin").err().unwrap_or_else(|| panic!("{new} is accepted"));
        assert!(error.contains(reason), "{error}");
    }
}

proptest! {
    #![proptest_config(crate::seeded::config())]

    #[test]
    fn what_is_accepted_reads_only_its_own_files(at in 0..LIBRARY.len(), cut in 0..30usize, noise in "[ -~\n]{0,6}") {
        let text = format!("{}{noise}{}", &LIBRARY[..at], &LIBRARY[LIBRARY.len().min(at + cut)..]);
        let steps = steps(&text, "o").unwrap_or_default();
        for (at, step) in steps.iter().enumerate() {
            let is_made = |file: &&String| text.contains(&format!("-o \"{file}")) || steps[..at].iter().any(|it| it.writes().contains(file));
            prop_assert!(step.reads().iter().all(is_made));
        }
    }
}
