//! What cicc's front end finds in a whole source. The groups together must give just that.

use cuda_build_formats::bytes::find;

use super::{MOST_GROUPS, OrWhole, line_end};

/// Every group parses all the headers again. A byte of device code costs about as much as this many of theirs.
const HEADER_BYTES_PER_CODE_BYTE: usize = 64;
/// Starting cicc costs about as much as this many.
const START_BYTES: usize = 500_000;

pub(crate) struct Contents {
    /// The symbols of the kernels, with each instance of a template.
    pub(super) kernels: Vec<String>,
    /// The variables that the host can name.
    pub(super) registered: Vec<String>,
    /// Those, and the constants of functions.
    pub(super) variables: Vec<String>,
    /// The size of the device code, with its templates expanded.
    code_bytes: usize,
}

impl Contents {
    /// `stub` is the host code that registers the module, and `lowered` the device code written as C.
    pub(crate) fn read(stub: &[u8], lowered: &[u8]) -> OrWhole<Self> {
        let (mut kernels, mut registered) = (Vec::new(), Vec::new());
        for statement in String::from_utf8_lossy(stub).split(';') {
            if statement.contains("__cudaRegisterEntry(") {
                kernels.extend(statement.rsplit(", ").nth(1).map(str::to_owned));
            } else if let Some((_, rest)) = statement.split_once(", __shadow_var(") {
                registered.extend(rest.split(',').next().map(str::to_owned));
            }
        }

        let (mut variables, mut at) = (registered.clone(), 0);
        while let Some(found) = find(&lowered[at..], b"\nstatic ") {
            let start = at + found + 1;
            at = line_end(lowered, start);
            let line = &lowered[start..at];
            let line = String::from_utf8_lossy(&line[..find(line, b" = ").unwrap_or(line.len())]);
            let Some((name, is_constant)) = variable(&line) else { continue };
            if variables.iter().any(|known| known == name) {
                continue;
            }
            // cicc takes a variable that the host cannot name for constant, unless it sees a write.
            if !is_constant && (name.starts_with("_Z") || name.starts_with("__T")) {
                return Err("a function of it has a `static` variable");
            }
            variables.push(name.to_owned());
        }

        let (mut code_bytes, mut at) = (lowered.len(), 0);
        while let Some(found) = find(&lowered[at..], b"\n#") {
            let start = at + found;
            at = line_end(lowered, start + 1);
            code_bytes -= at - start;
        }
        Ok(Self { kernels, registered, variables, code_bytes })
    }

    /// How many groups are worth making of a text of this length. It is a power of two, so that edits seldom change it.
    pub(super) fn groups(&self, text_bytes: usize) -> OrWhole<usize> {
        let by_size = self.code_bytes.saturating_mul(HEADER_BYTES_PER_CODE_BYTE) / (text_bytes + START_BYTES);
        // Unrolling makes short kernels costly too, and no size shows that.
        let by_count = usize::min(self.kernels.len() / 4, 4);
        match by_size.max(by_count).min(self.kernels.len()).min(16) {
            0 | 1 => Err("it is small"),
            16.. if self.kernels.len() >= 4 * MOST_GROUPS => Ok(MOST_GROUPS),
            groups => Ok(1 << groups.ilog2()),
        }
    }

    /// How many kernels are instances of a template with this name.
    pub(super) fn instances(&self, name: &[u8]) -> usize {
        let mangled = format!("{}{}I", name.len(), String::from_utf8_lossy(name));
        self.kernels.iter().filter(|symbol| symbol.contains(&mangled)).count()
    }
}

/// The name that a line such as `static  __device__  __var_used__ const int table[4];` declares, and whether device code
/// cannot write to it. Shared memory belongs to one kernel, and does not count.
fn variable(line: &str) -> Option<(&str, bool)> {
    let (space, declaration) = line.split_once("__var_used__").filter(|(space, _)| !space.contains("__shared__"))?;
    // What stands before a star is said of the thing that it points to. The name ends where a bracket opens or closes.
    let declaration = declaration.split(['[', ';']).next()?;
    let declaration = declaration.split(")(").next()?.rsplit('*').next()?;
    let mut words = declaration.split([' ', ')']).filter(|word| !word.is_empty() && !word.starts_with("__attribute__"));
    let name = words.next_back()?;
    Some((name, space.contains("__constant__") || words.any(|word| word == "const")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From CUDA 13.2.
    const STUB: &str = "{ __cudaRegisterEntry(__T1, ((void ( *)(int *, int))tk<int, 3> ), _Z2tkIiLi3EEvPT_i, 256); \
                        __cudaRegisterVariable(__T1, __shadow_var(_Z2tvIiE,(::tv<int> )), 0, 4UL, 0, 0); }";

    #[test]
    fn a_variable_that_only_device_code_can_write_is_refused() {
        for (declaration, is_safe) in [
            ("int _Z2tvIiE = 4", true),
            ("const int _ZZ1fE1v[4] = {1,5,2,7}", true),
            ("const char *const _ZZ1fE1v", true),
            ("__attribute__((aligned(16))) const int _ZZ1fE1v[4]", true),
            ("int _ZZ1fE1v", false),
            ("const char *_ZZ1fE1v = ((const char *)\"a\")", false),
            ("const int (*_ZZ1fE1v)[4]", false),
            ("int (*_ZZ1fE1v)(const int, char *const)", false),
            ("int _ZZ1fE1v __attribute__((aligned(16)))", false),
            ("int __T3[2]", false),
        ] {
            let lowered = format!("\nstatic  __device__  __var_used__ {declaration};\n");
            assert_eq!(Contents::read(STUB.as_bytes(), lowered.as_bytes()).is_ok(), is_safe, "{declaration}");
        }
        let contents = Contents::read(STUB.as_bytes(), b"\nstatic  __shared__  __var_used__ int _ZZ1fE1v;").unwrap();
        assert_eq!((contents.instances(b"tk"), contents.variables), (1, vec!["_Z2tvIiE".to_owned()]));
    }
}
