//! Reads a pprof profile a field at a time, so that a damaged or oversized one is refused before
//! it is in memory.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use perfpipe_table::limits::{DEEPEST_STACK, LARGEST_PART};
use prost::Message;

use crate::proto::Profile;

const DAMAGED: &str =
    "not a perf.data file, and as pprof it is truncated or damaged; copy it again";
const UNREADABLE: &str = "it is truncated or damaged; copy it again";

/// The low bits of a field's key say what follows it.
const KIND: u64 = 7;
const NUMBER: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH: u64 = 2;
const FIXED_32: u64 = 5;

/// About what a sample or a location takes in memory, however few bytes encode it.
const SMALLEST_FIELD: u64 = 64;

/// Room for the deepest stack. Decoding takes up to twelve times as much.
const LONGEST_FIELD: u64 = 16 * DEEPEST_STACK as u64;

/// Whether a profile can start with this byte.
pub(super) fn is_first_key(byte: u8) -> bool {
    (8..128).contains(&byte) && [NUMBER, LENGTH].contains(&(u64::from(byte) & KIND))
}

pub(super) fn read(input: impl Read) -> Result<Profile> {
    let mut input = BufReader::with_capacity(64 << 10, input);
    let (mut profile, mut field, mut size) = (Profile::default(), Vec::new(), 0);
    while !input.fill_buf().context(UNREADABLE)?.is_empty() {
        field.clear();
        let length = match number(&mut input, &mut field)? & KIND {
            NUMBER => number(&mut input, &mut field).map(|_| 0)?,
            LENGTH => number(&mut input, &mut field)?,
            FIXED_64 => 8,
            FIXED_32 => 4,
            _ => 0,
        };
        ensure!(length <= LONGEST_FIELD, DAMAGED);
        size += length.max(SMALLEST_FIELD);
        ensure!(
            size <= LARGEST_PART,
            "it unpacks to more than the limit of {} GiB; thin it out with pprof",
            LARGEST_PART >> 30
        );
        input.by_ref().take(length).read_to_end(&mut field).context(UNREADABLE)?;
        profile.merge(field.as_slice()).ok().context(DAMAGED)?;
    }
    ensure!(!profile.string_table.is_empty(), DAMAGED);
    Ok(profile)
}

/// Reads a varint, and adds its bytes to the field's.
fn number(input: &mut impl BufRead, field: &mut Vec<u8>) -> Result<u64> {
    const LONGEST: usize = 10;
    let start = field.len();
    for byte in input.bytes().take(LONGEST) {
        field.push(byte.context(UNREADABLE)?);
        if field.last() < Some(&0x80) {
            break;
        }
    }
    prost::decode_length_delimiter(&field[start..]).ok().map(|it| it as u64).context(DAMAGED)
}
