//! Wildcards for kernel names and paths.
//!
//! Only `*` and `?` are special: C++ names are full of the brackets that glob libraries reserve.

/// Whether the whole of `text` fits `pattern`, where `*` is any run of characters and `?` any one.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    let (pattern, text): (Vec<char>, Vec<char>) = (pattern.chars().collect(), text.chars().collect());
    wildcard(&pattern, &text, |&p| p == '*', |&p, &t| p == '?' || p == t)
}

/// Like [`glob_matches`], but `*` stays within one component and `**` spans any number.
/// A pattern may begin at any component, and one that fits a folder fits all below it.
pub fn path_matches(pattern: &str, path: &str) -> bool {
    let pattern: Vec<&str> = [&["**"], &components(pattern)[..], &["**"]].concat();
    pattern.len() > 2 && components_match(&pattern, path)
}

/// Like [`path_matches`], but the pattern must fit from the first component to the last.
pub fn whole_path_matches(pattern: &str, path: &str) -> bool {
    components_match(&components(pattern), path)
}

fn components(path: &str) -> Vec<&str> {
    path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect()
}

fn components_match(pattern: &[&str], path: &str) -> bool {
    wildcard(pattern, &components(path), |&p| p == "**", |p, t| glob_matches(p, t))
}

/// Backtracks only to the latest star, so the time is at worst the product of the lengths.
fn wildcard<T>(pattern: &[T], text: &[T], is_star: fn(&T) -> bool, fits: fn(&T, &T) -> bool) -> bool {
    let (mut p, mut t, mut retry) = (0, 0, None);
    while t < text.len() {
        match (pattern.get(p), retry) {
            (Some(item), _) if is_star(item) => (p, retry) = (p + 1, Some((p + 1, t))),
            (Some(item), _) if fits(item, &text[t]) => (p, t) = (p + 1, t + 1),
            (_, Some((after, from))) => (p, t, retry) = (after, from + 1, Some((after, from + 1))),
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(is_star)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names() {
        assert!(glob_matches("gemm<*, 1?>", "gemm<float [4], 16>"));
        assert!(!glob_matches("gemm", "gemm_tiled"));
        assert!(!glob_matches("*a*b", "a_b_c"));
    }

    #[test]
    fn paths() {
        for pattern in ["*_test.cu", "old", "cuda/old/*", "cuda/**/*.cu", "./old/a_test.cu"] {
            assert!(path_matches(pattern, "cuda/old/a_test.cu"), "{pattern}");
        }
        for pattern in ["cuda/*.cu", "test.cu", "ol", ""] {
            assert!(!path_matches(pattern, "cuda/old/a_test.cu"), "{pattern}");
        }
    }
}
