//! Types that are stored as text.

/// Stores a type as the text of its `Display`, and reads it back with `FromStr`.
#[macro_export]
macro_rules! stored_as_text {
    ($name:ty) => {
        impl ::serde::Serialize for $name {
            fn serialize<S: ::serde::Serializer>(&self, to: S) -> ::std::result::Result<S::Ok, S::Error> {
                to.serialize_str(&self.to_string())
            }
        }

        impl<'de> ::serde::Deserialize<'de> for $name {
            fn deserialize<D: ::serde::Deserializer<'de>>(from: D) -> ::std::result::Result<Self, D::Error> {
                <String as ::serde::Deserialize>::deserialize(from)?.parse().map_err(::serde::de::Error::custom)
            }
        }
    };
}

/// Declares an enum whose values are written as single words, in files and in variables.
#[macro_export]
macro_rules! keywords {
    ($(#[$meta:meta])* $vis:vis enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $vis enum $name { $($(#[$variant_meta])* $variant,)* }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)* })
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> ::std::result::Result<Self, $crate::Error> {
                $(if text.trim().eq_ignore_ascii_case($word) { return Ok(Self::$variant); })*
                Err($crate::Error::setting(format!("`{text}` is not a known value"))
                    .help(format!("use one of: {}", [$($word),*].join(", "))))
            }
        }

        $crate::stored_as_text!($name);
    };
}
