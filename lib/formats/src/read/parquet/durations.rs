//! Parquet has no durations. Its writers store an int64, and the unit in metadata of their own.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::FileMetaData;
use serde_json::Value;

const SPARK_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

/// The columns, with the types of those that Arrow's or Spark's metadata calls durations.
pub(super) fn restore(fields: &Fields, file: &FileMetaData) -> Fields {
    let arrow = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata()).ok();
    let spark = file.key_value_metadata().into_iter().flatten().find(|it| it.key == SPARK_KEY);
    let spark = spark.and_then(|it| serde_json::from_str::<Value>(it.value.as_ref()?).ok());
    let unit = |name: &str| {
        let of_arrow = || match arrow.as_ref()?.field_with_name(name).ok()?.data_type() {
            DataType::Duration(unit) => Some(*unit),
            _ => None,
        };
        let of_spark = || {
            let field =
                spark.as_ref()?["fields"].as_array()?.iter().find(|it| it["name"] == name)?;
            field["type"].as_str()?.starts_with("interval ").then_some(TimeUnit::Microsecond)
        };
        of_arrow().or_else(of_spark)
    };
    let restored = |field: &FieldRef| match unit(field.name()) {
        Some(unit) if *field.data_type() == DataType::Int64 => {
            Arc::new(Field::clone(field).with_data_type(DataType::Duration(unit)))
        }
        _ => field.clone(),
    };
    fields.iter().map(restored).collect()
}
