//! The values of the column `call_targets`.

use serde::{Deserialize, Serialize};

/// A function that was sampled below a call, with the weight of it and its callees.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallTarget {
    pub sym: String,
    pub dso: Option<String>,
    pub count: i64,
    pub period: i64,
}

impl CallTarget {
    /// `None` if there are none.
    pub fn write(targets: &[Self]) -> Option<String> {
        serde_json::to_string(targets).ok().filter(|_| !targets.is_empty())
    }

    /// Other text has none.
    pub fn read(cell: &str) -> Vec<Self> {
        serde_json::from_str(cell).unwrap_or_default()
    }
}
