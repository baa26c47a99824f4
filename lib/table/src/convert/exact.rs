//! Arrow's casts that lose nothing.

use anyhow::Result;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;

/// Arrow's own cast, failing where it would give a null.
pub fn strictly(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, data_type, &CastOptions { safe: false, ..Default::default() })?)
}

/// The same bits under another type.
pub(super) fn retyped(array: &ArrayRef, data_type: DataType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(data_type).build()?))
}
