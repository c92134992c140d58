//! Suggestions for a name that was not found.

/// The most names to suggest.
const MAX_SUGGESTIONS: usize = 8;

/// The candidates that are most like `wanted`, best first.
pub fn near_names(wanted: &str, candidates: impl IntoIterator<Item = String>) -> Vec<String> {
    let wanted = wanted.to_lowercase().replace(['*', '?'], "");
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let template = candidate.split('<').next().unwrap_or(&candidate);
        let bare = template.rsplit("::").next().unwrap_or(template);
        let bonus = if template.contains(&wanted) { 1.0 } else { 0.0 };
        bonus + strsim::jaro_winkler(&wanted, bare).max(strsim::jaro_winkler(&wanted, template))
    };
    let mut scored: Vec<_> = candidates.into_iter().map(|name| (likeness(&name), name)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    scored.dedup_by(|a, b| a.1 == b.1);
    scored.into_iter().map(|(_, name)| name).take(MAX_SUGGESTIONS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_likeliest_name_comes_first() {
        let first = |wanted| near_names(wanted, ["add", "ns::matmul_tiled<16>", "reduce"].map(String::from)).remove(0);
        assert_eq!(
            ["matmul_tield", "tiled", "Redcue*"].map(first),
            ["ns::matmul_tiled<16>", "ns::matmul_tiled<16>", "reduce"]
        );
    }
}
