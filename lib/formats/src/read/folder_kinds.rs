//! Finds a result that was written into the folder of recordings that it was made from.

use anyhow::{Result, bail};

use super::input::Input;
use perfpipe_table::columns::{IP, is_result};

/// The first recording and the first result among the files of one folder.
#[derive(Default)]
pub struct FolderKinds([Option<Input>; 2]);

impl FolderKinds {
    pub fn add<S: AsRef<str>>(&mut self, file: &Input, columns: &[S]) -> Result<()> {
        let names = || columns.iter().map(S::as_ref);
        let is_result = is_result(names());
        if is_result || names().any(|name| name == IP) {
            self.0[usize::from(is_result)].get_or_insert_with(|| file.clone());
        }
        if let [Some(_), Some(result)] = &self.0 {
            bail!(
                "{result} is a result among recordings, whose samples it may count again; move it \
                 out of the folder, or name each file to add them all"
            );
        }
        Ok(())
    }
}
