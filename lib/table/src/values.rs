//! The cells of any column.

use std::ops::Deref;

use anyhow::Result;
use arrow_array::ArrayRef;

use crate::json::to_text;
use crate::scalar::Scalars;

/// Like [`Scalars`], and a list or a structure reads as its JSON.
pub struct Values(Scalars);

impl Values {
    pub fn new(name: &str, array: &ArrayRef) -> Result<Self> {
        let text = array.data_type().is_nested().then(|| to_text(array)).transpose()?;
        Scalars::new(name, text.as_ref().unwrap_or(array)).map(Self)
    }
}

impl Deref for Values {
    type Target = Scalars;

    fn deref(&self) -> &Scalars {
        &self.0
    }
}
