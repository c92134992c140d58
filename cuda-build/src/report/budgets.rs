//! Holding kernels to their budgets.

use cuda_build_formats::names::{ShortNames, kernel_matches};
use cuda_build_formats::usage::Kernel;
use cuda_build_toolkit::{Error, ErrorKind, Result};

use crate::settings::Budget;

/// Fails if a limit is passed. Otherwise returns a warning for each budget that had nothing to check.
pub(crate) fn check_budgets(budgets: &[Budget], kernels: &[Kernel]) -> Result<Vec<String>> {
    let (mut excesses, mut warnings) = (Vec::new(), Vec::new());
    let names = ShortNames::new(kernels.iter().filter(|_| !budgets.is_empty()).map(|kernel| &kernel.name));
    for budget in budgets {
        let applies = |kernel: &&Kernel| budget.kernel.as_ref().is_none_or(|glob| kernel_matches(glob, &kernel.symbol));
        let concerned: Vec<&Kernel> = kernels.iter().filter(applies).collect();
        warnings.extend(concerned.is_empty().then(|| match &budget.kernel {
            Some(glob) if !kernels.is_empty() => {
                format!("the budget for `{glob}` was not checked: no kernel has such a name")
            }
            _ => "a budget was not checked: the build has no kernel in machine code".to_owned(),
        }));
        for kernel in concerned {
            let (name, arch) = (names.get(&kernel.name), kernel.arch);
            if budget.spill_bytes.is_some() && kernel.spill_store_bytes.is_none() {
                warnings.push(format!("the spills of {name} on {arch} were not checked: they are unknown"));
            }
            let limits = [
                (kernel.registers, budget.registers, "registers"),
                (kernel.shared_bytes, budget.shared_bytes, "bytes of shared memory"),
                (kernel.spill_bytes(), budget.spill_bytes, "bytes of spills"),
                (kernel.stack_bytes, budget.stack_bytes, "bytes of stack"),
            ];
            for (used, limit, what) in limits {
                let over = limit.filter(|limit| used > *limit);
                excesses.extend(over.map(|limit| format!("{name} on {arch}: {used} {what}, and the limit is {limit}")));
            }
        }
    }
    if excesses.is_empty() {
        return Ok(warnings);
    }
    Err(Error::new(ErrorKind::Budget, "kernels are over budget")
        .note(excesses.join("\n"))
        .help("tune the kernels, or raise the limits of `budget(…)` in build.rs"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::kernel;

    #[test]
    fn a_limit_may_be_reached_but_not_passed() {
        let kernels = [kernel("gemm", 80, 128, 0), kernel("gemm", 90, 129, 0), kernel("other", 90, 200, 0)];
        let error = check_budgets(&[Budget::new().kernel("gem*").registers(128)], &kernels).unwrap_err().to_string();
        assert_eq!(error.lines().nth(1), Some("  gemm on sm_90: 129 registers, and the limit is 128"));
        assert_eq!(error.lines().count(), 3);
        let mut unknown = kernel("opaque", 80, 32, 0);
        unknown.spill_store_bytes = None;
        assert!(check_budgets(&[Budget::new().spill_bytes(0)], &[unknown]).unwrap()[0].contains("were not checked"));
        let warnings = check_budgets(&[Budget::new().kernel("typo").registers(1)], &kernels).unwrap();
        assert_eq!(warnings, ["the budget for `typo` was not checked: no kernel has such a name"]);
    }
}
