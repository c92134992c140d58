
impl cudaError {
    /// It as an error, unless it is `cudaSuccess`.
    pub fn result(self) -> ::core::result::Result<(), Self> {
        if self.0 == 0 { ::core::result::Result::Ok(()) } else { ::core::result::Result::Err(self) }
    }
}

impl ::core::fmt::Display for cudaError {
    fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
        ::core::fmt::Debug::fmt(self, f)
    }
}

impl ::core::error::Error for cudaError {}
