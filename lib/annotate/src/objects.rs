//! Opens the code of the objects that were sampled.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use foldhash::HashMap;
use perfpipe_binary::{Detail, FileId, Finder, Location, Miss, ObjectCode, ObjectId, ObjectKind};
use perfpipe_flow::Architecture;
use perfpipe_table::columns::{BUILD_ID, DSO, DSO_PATH, FILE_ID};
use perfpipe_table::view::Text;
use perfpipe_table::{RecordBatch, RowSet};
use rayon::prelude::*;

use crate::code_fault::CodeFault;

/// Code that can be decoded.
#[derive(Clone)]
pub(crate) struct DecodableCode {
    pub code: Arc<ObjectCode>,
    pub architecture: Architecture,
}

impl DecodableCode {
    fn new(code: ObjectCode) -> Result<Self, CodeFault> {
        Ok(Self { architecture: CodeFault::check_architecture(&code)?, code: code.into() })
    }
}

/// One build of one object, under however many paths it was sampled.
pub(crate) struct Object {
    pub dso: Option<String>,
    pub build_id: Option<String>,
    pub decodable: Result<DecodableCode, CodeFault>,
    ids: Vec<ObjectId>,
}

pub(crate) struct ObjectCache {
    pub finder: Finder,
    opened: HashMap<Vec<ObjectId>, Result<DecodableCode, CodeFault>>,
}

impl ObjectCache {
    pub fn new(finder: Finder) -> Self {
        Self { finder, opened: HashMap::default() }
    }

    pub fn at(&self, path: &Path) -> Result<Object> {
        let decodable = DecodableCode::new(self.finder.code_at(path)?)
            .map_err(|fault| anyhow!("{fault}; only {} are decoded", Architecture::all_names()))?;
        let real = path.canonicalize()?;
        Ok(Object {
            dso: real.file_name().map(|name| name.to_string_lossy().into_owned()),
            build_id: decodable.code.build_id().map(str::to_owned),
            decodable: Ok(decodable),
            ids: Vec::new(),
        })
    }

    /// The objects of a table of frames, and for each row the index of its own. With `only`, those
    /// of other names are not opened.
    pub fn of(
        &mut self,
        frames: &RecordBatch,
        only: Option<&str>,
    ) -> Result<(Vec<Object>, Vec<usize>)> {
        let mut identities = RowSet::new([DSO, DSO_PATH, BUILD_ID, FILE_ID])?;
        let identity_of_row = identities.intern(frames)?;
        let identities = identities.to_batch();
        let (mut objects, mut indexes) = (Vec::new(), HashMap::default());
        let mut object_of_identity = Vec::new();
        for row in 0..identities.num_rows() {
            let text = |name| Text::new(&identities, name).get(row);
            let (path, build_id) = (text(DSO_PATH), text(BUILD_ID).map(str::to_ascii_lowercase));
            let id = path.map(|path| ObjectId::from_cells(path, text(BUILD_ID), text(FILE_ID)));
            let id = id.transpose().context("column `file_id`; keep it as the source wrote it")?;
            let dso = text(DSO).or_else(|| path?.rsplit('/').next());
            let file_id = id.as_ref().and_then(|it| it.file_id.clone());
            let fingerprint = file_id.filter(|it| matches!(it, FileId::Elf(_)));
            let key =
                (dso, build_id.clone(), fingerprint, id.clone().filter(|_| build_id.is_none()));
            let index = *indexes.entry(key).or_insert_with(|| {
                let (dso, decodable) = (dso.map(str::to_owned), Err(CodeFault::Unmapped));
                objects.push(Object { dso, build_id, decodable, ids: Vec::new() });
                objects.len() - 1
            });
            objects[index].ids.extend(id.filter(|_| only.is_none() || only == dso));
            object_of_identity.push(index);
        }
        self.open(&mut objects);
        let of_row = identity_of_row.iter().map(|&it| object_of_identity[it as usize]).collect();
        Ok((objects, of_row))
    }

    fn open(&mut self, objects: &mut [Object]) {
        // A jitdump grows as long as its process runs.
        self.opened.retain(|ids, _| ids.iter().all(|id| id.kind() != ObjectKind::Jit));
        let ids = objects.iter().map(|object| object.ids.clone());
        let new: Vec<_> = ids.filter(|ids| !self.opened.contains_key(ids)).collect();
        let open = |ids: &Vec<ObjectId>| {
            let first =
                perfpipe_runtimes::code(&self.finder, ids.first().ok_or(CodeFault::Unmapped)?);
            let other = |miss: Miss| {
                ids[1..]
                    .iter()
                    .find_map(|id| perfpipe_runtimes::code(&self.finder, id).ok())
                    .ok_or(miss)
            };
            DecodableCode::new(first.or_else(other).map_err(CodeFault::Miss)?)
        };
        let opened: Vec<_> = new.par_iter().map(open).collect();
        self.opened.extend(new.into_iter().zip(opened));
        objects.iter_mut().for_each(|object| object.decodable = self.opened[&object.ids].clone());
    }

    /// What `psym` would say about these offsets. Names may be available where code is not.
    pub fn names(&self, object: &Object, dso_offsets: &[u64]) -> Option<Vec<Location>> {
        let detail = Detail { lines: true, inlines: true, demangle: true, symbols_only: false };
        let mut names = object
            .ids
            .iter()
            .find_map(|id| perfpipe_runtimes::names(&self.finder, id, detail).ok())?;
        Some(names.lookup_all(dso_offsets))
    }
}
