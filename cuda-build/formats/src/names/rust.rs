//! Names of C++ as the bindings spell them.

/// The words of C++'s arithmetic types.
pub const ARITHMETIC: [&str; 9] = ["signed", "unsigned", "char", "short", "int", "long", "__int128", "float", "double"];

/// How a demangler writes a namespace that has no name.
pub const ANONYMOUS: &str = "(anonymous namespace)::";

/// Splits `a::b<c::d>::e` into `a`, `b<c::d>` and `e`.
pub fn segments(name: &str) -> Vec<&str> {
    let (mut parts, mut depth, mut start) = (Vec::new(), 0, 0);
    for (at, c) in name.char_indices() {
        match c {
            '<' | '(' | '{' => depth += 1,
            '>' | ')' | '}' => depth -= 1,
            ':' if depth == 0 && at >= start && name[at..].starts_with("::") => {
                parts.push(&name[start..at]);
                start = at + 2;
            }
            _ => {}
        }
    }
    parts.push(&name[start..]);
    parts
}

/// Libraries hide their version, and the list of architectures, in inline namespaces.
pub fn is_hidden_namespace(name: &str) -> bool {
    name.starts_with("__") || name.starts_with("_V") || name.contains("_SM_") || name.starts_with("(anonymous")
}

/// One identifier for any C++ name or list of types: `ns::Vec<unsigned long, 4>` gives `ns_Vec_u64_4`.
/// It is the same for a demangler's spelling and for a compiler's.
pub fn joined(name: &str) -> String {
    let text = name.replace(ANONYMOUS, "").replace('*', " ptr ").replace('&', " ref ").replace('-', " neg");
    let (mut words, mut arithmetic, mut rest) = (Vec::new(), Vec::new(), text.as_str());
    while !rest.is_empty() {
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
        let (word, after) = rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()));
        let gap;
        (gap, rest) = after.split_at(after.find(is_in_word).unwrap_or(after.len()));
        let is_arithmetic = ARITHMETIC.contains(&word);
        arithmetic.extend(is_arithmetic.then_some(word));
        if !arithmetic.is_empty() && (!is_arithmetic || gap != " " || rest.is_empty()) {
            // The type of a literal, as in `(unsigned int)4`, adds nothing.
            let is_cast = is_arithmetic && gap == ")" && rest.starts_with(char::is_numeric);
            words.extend((!is_cast).then(|| arithmetic_name(&arithmetic)));
            arithmetic.clear();
        }
        if word.starts_with(char::is_numeric) {
            words.push(word.trim_end_matches(['u', 'l']).to_owned());
        } else if !(is_arithmetic || word.is_empty() || (gap == "::" && is_hidden_namespace(word))) {
            // CUDA's own names for `__half` and `__nv_bfloat16` have no underscores.
            let is_cudas = word.starts_with("__half") || word.starts_with("__nv_");
            words.push(word[if is_cudas { 2 } else { 0 }..].to_owned());
        }
    }
    words.join("_")
}

/// Such as `u64` for the words `unsigned` and `long`.
pub fn arithmetic_name(words: &[&str]) -> String {
    let has = |word| words.contains(&word);
    let bits = [("char", 8), ("short", 16), ("long", 64), ("__int128", 128)].into_iter().find(|(word, _)| has(word));
    match words {
        ["char"] => "char".to_owned(),
        ["float"] => "f32".to_owned(),
        _ if has("double") => "f64".to_owned(),
        _ => format!("{}{}", if has("unsigned") { 'u' } else { 'i' }, bits.map_or(32, |(_, bits)| bits)),
    }
}

/// The path of a kernel or variable, unless it shares that with another or has an enumerator in it.
pub fn path(name: &str, identifier: impl Fn(&str) -> String) -> String {
    let mut path = segments(name);
    let last = path.pop();
    path.retain(|namespace| !namespace.is_empty() && !is_hidden_namespace(namespace));
    Vec::from_iter(path.into_iter().chain(last).map(identifier)).join("::")
}

/// The parts of `text` between the commas that are in no bracket, up to `end`, and what follows that.
pub fn list(text: &str, end: char) -> Option<(Vec<&str>, &str)> {
    let (mut parts, mut start, mut open) = (Vec::new(), 0, Vec::new());
    for (at, c) in text.char_indices() {
        match (c, open.last()) {
            (_, None) if c == ',' || c == end => {
                parts.extend(Some(text[start..at].trim()).filter(|part| !part.is_empty()));
                start = at + 1;
                if c == end {
                    return Some((parts, &text[start..]));
                }
            }
            ('(' | '{', _) => open.push(c),
            // In parentheses it may compare, and twice it shifts.
            ('<', last) if last != Some(&'(') && !text[..at].ends_with('<') && !text[at..].starts_with("<<") => {
                open.push(c)
            }
            (')', Some('(')) | ('}', Some('{')) | ('>', Some('<')) => _ = open.pop(),
            _ => {}
        }
    }
    None
}
