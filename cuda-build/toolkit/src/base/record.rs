//! `Serialize` and `Deserialize` without `serde_derive`, which would double this crate's compile time.

pub use serde_core as serde;

/// A JSON object.
pub type Object = serde_json::Map<String, serde_json::Value>;

/// Declares a struct that is stored as a JSON object.
///
/// Unknown keys are ignored and a missing `Option` is `None`, so a format can gain optional fields.
#[macro_export]
macro_rules! record {
    ($(#[$meta:meta])* $vis:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $type:ty,)*
    }) => {
        $(#[$meta])*
        $vis struct $name { $($(#[$field_meta])* $field_vis $field: $type,)* }

        impl $crate::record::serde::Serialize for $name {
            fn serialize<S: $crate::record::serde::Serializer>(&self, to: S) -> ::std::result::Result<S::Ok, S::Error> {
                use $crate::record::serde::ser::SerializeMap;
                let mut map = to.serialize_map(None)?;
                $(map.serialize_entry(stringify!($field), &self.$field)?;)*
                map.end()
            }
        }

        impl<'de> $crate::record::serde::Deserialize<'de> for $name {
            fn deserialize<D: $crate::record::serde::Deserializer<'de>>(from: D) -> ::std::result::Result<Self, D::Error> {
                let mut map = <$crate::record::Object as $crate::record::serde::Deserialize>::deserialize(from)?;
                let mut build = || Ok(Self { $($field: $crate::record::take_field(&mut map, stringify!($field))?,)* });
                build().map_err(<D::Error as $crate::record::serde::de::Error>::custom::<String>)
            }
        }
    };
}

/// Stores a type as the text of its `Display`, and reads it back with `FromStr`.
#[macro_export]
macro_rules! stored_as_text {
    ($name:ty) => {
        impl $crate::record::serde::Serialize for $name {
            fn serialize<S: $crate::record::serde::Serializer>(&self, to: S) -> ::std::result::Result<S::Ok, S::Error> {
                to.serialize_str(&self.to_string())
            }
        }

        impl<'de> $crate::record::serde::Deserialize<'de> for $name {
            fn deserialize<D: $crate::record::serde::Deserializer<'de>>(
                from: D,
            ) -> ::std::result::Result<Self, D::Error> {
                <String as $crate::record::serde::Deserialize>::deserialize(from)?
                    .parse()
                    .map_err($crate::record::serde::de::Error::custom)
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

        stored_as_text!($name);
    };
}

/// Removes one field from an object and converts it.
pub fn take_field<T: serde::de::DeserializeOwned>(map: &mut Object, name: &str) -> Result<T, String> {
    T::deserialize(map.remove(name).unwrap_or_default()).map_err(|error| format!("field `{name}`: {error}"))
}
