//! Decompresses parts of objects, within a limit: a few bytes can stand for gigabytes.

use std::io::{self, Read, Write};

use object::elf::{CompressionType, ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD};

/// Symbols and DWARF shrink to a fifth or so.
const BEST_RATIO: usize = 200;
const ALWAYS_ALLOWED: usize = 64 << 20;

fn limit_for(packed: &[u8]) -> usize {
    packed.len().saturating_mul(BEST_RATIO).max(ALWAYS_ALLOWED)
}

/// A section that claims to unpack to `size` bytes.
pub fn section(format: CompressionType, size: u64, packed: &[u8]) -> Option<Vec<u8>> {
    let size = usize::try_from(size).ok().filter(|&size| size <= limit_for(packed))?;
    // Reserving touches no memory, so a false claim costs nothing.
    let mut content = Vec::with_capacity(size);
    match format {
        ELFCOMPRESS_ZLIB => flate2::bufread::ZlibDecoder::new(packed)
            .take(size as u64)
            .read_to_end(&mut content)
            .ok()?,
        ELFCOMPRESS_ZSTD => {
            zstd::bulk::Decompressor::new().ok()?.decompress_to_buffer(packed, &mut content).ok()?
        }
        _ => return None,
    };
    (content.len() == size).then_some(content)
}

/// A file that is compressed with xz, zstd or gzip.
pub fn file(mut packed: &[u8]) -> Option<Vec<u8>> {
    let mut output = Bounded { bytes: Vec::new(), limit: limit_for(packed) };
    match packed {
        [0xfd, b'7', b'z', ..] if xz_size(packed)? <= output.limit => {
            lzma_rs::xz_decompress(&mut packed, &mut output).ok()?
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => zstd::stream::copy_decode(packed, &mut output).ok()?,
        [0x1f, 0x8b, ..] => {
            io::copy(&mut flate2::bufread::GzDecoder::new(packed), &mut output).map(drop).ok()?
        }
        _ => return None,
    }
    Some(output.bytes)
}

/// The sum of the sizes of the LZMA2 chunks. The decoder holds a whole block before it writes any.
fn xz_size(packed: &[u8]) -> Option<usize> {
    const STREAM_HEADER: usize = 12;
    let byte = |at: usize| packed.get(at).map(|&byte| usize::from(byte));
    let size = |at: usize| Some((byte(at)? << 8 | byte(at + 1)?) + 1);
    let checksum = match byte(7)? & 15 {
        0 => 0,
        kind => 4 << ((kind - 1) / 3),
    };
    let (mut at, mut total) = (STREAM_HEADER, 0);
    // A block starts with the length of its header, and the index that follows them all with 0.
    while let words @ 1.. = byte(at)? {
        at += (words + 1) * 4;
        while let control @ 1.. = byte(at)? {
            let (unpacked, length) = match control {
                ..0x80 => (size(at + 1)?, 3 + size(at + 1)?),
                _ => {
                    let header = if control >= 0xc0 { 6 } else { 5 };
                    (((control & 0x1f) << 16) + size(at + 1)?, header + size(at + 3)?)
                }
            };
            (total, at) = (total + unpacked, at + length);
        }
        at = (at + 1).next_multiple_of(4) + checksum;
    }
    Some(total)
}

struct Bounded {
    bytes: Vec<u8>,
    limit: usize,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
