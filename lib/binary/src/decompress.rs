//! Decompresses parts of objects, within a limit: a few bytes can expand to gigabytes.

use std::io::{self, Read, Write};

use object::elf::{CompressionType, ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD};

/// Symbols and DWARF shrink to a fifth or so.
const MAX_RATIO: usize = 200;
const ALWAYS_ALLOWED: usize = 64 << 20;
/// Beyond this size, the buffer grows with the real output. A sparse file can claim more memory
/// than the machine has, and allocating that would end the process.
const MAX_PREALLOCATION: usize = 256 << 20;

fn limit_for(compressed: &[u8]) -> usize {
    compressed.len().saturating_mul(MAX_RATIO).max(ALWAYS_ALLOWED)
}

/// A section that claims to decompress to `size` bytes.
pub fn section(format: CompressionType, size: u64, compressed: &[u8]) -> Option<Vec<u8>> {
    let size = usize::try_from(size).ok().filter(|&size| size <= limit_for(compressed))?;
    let mut content = Vec::with_capacity(size.min(MAX_PREALLOCATION));
    let mut read = |from: &mut dyn Read| from.take(size as u64).read_to_end(&mut content).ok();
    match format {
        ELFCOMPRESS_ZLIB if size > MAX_PREALLOCATION => {
            read(&mut flate2::bufread::ZlibDecoder::new(compressed))?
        }
        // One call needs neither a zeroed buffer nor a copy of the last 32 KiB after each piece.
        ELFCOMPRESS_ZLIB => {
            let mut decoder = flate2::Decompress::new(true);
            decoder
                .decompress_vec(compressed, &mut content, flate2::FlushDecompress::Finish)
                .ok()?;
            content.len()
        }
        ELFCOMPRESS_ZSTD if size > MAX_PREALLOCATION => {
            read(&mut zstd::Decoder::with_buffer(compressed).ok()?)?
        }
        ELFCOMPRESS_ZSTD => zstd::bulk::Decompressor::new()
            .ok()?
            .decompress_to_buffer(compressed, &mut content)
            .ok()?,
        _ => return None,
    };
    (content.len() == size).then_some(content)
}

/// A file that is compressed with xz, zstd or gzip.
pub fn file(mut compressed: &[u8]) -> Option<Vec<u8>> {
    let mut output = LimitedWriter { bytes: Vec::new(), limit: limit_for(compressed) };
    match compressed {
        [0xfd, b'7', b'z', ..] if xz_size(compressed)? <= output.limit => {
            lzma_rs::xz_decompress(&mut compressed, &mut output).ok()?
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => zstd::stream::copy_decode(compressed, &mut output).ok()?,
        [0x1f, 0x8b, ..] => io::copy(&mut flate2::bufread::GzDecoder::new(compressed), &mut output)
            .map(drop)
            .ok()?,
        _ => return None,
    }
    Some(output.bytes)
}

/// The sum of the sizes of the LZMA2 chunks. The decoder holds a whole block before it writes any.
fn xz_size(compressed: &[u8]) -> Option<usize> {
    const STREAM_HEADER: usize = 12;
    let byte = |at: usize| compressed.get(at).map(|&byte| usize::from(byte));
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
            let (decompressed, length) = match control {
                ..0x80 => (size(at + 1)?, 3 + size(at + 1)?),
                _ => {
                    let header = if control >= 0xc0 { 6 } else { 5 };
                    (((control & 0x1f) << 16) + size(at + 1)?, header + size(at + 3)?)
                }
            };
            (total, at) = (total + decompressed, at + length);
        }
        at = (at + 1).next_multiple_of(4) + checksum;
    }
    Some(total)
}

struct LimitedWriter {
    bytes: Vec<u8>,
    limit: usize,
}

impl Write for LimitedWriter {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_beyond_the_machines_memory_is_only_damage() {
        let hole = vec![0; 1 << 30];
        for format in [ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD] {
            assert_eq!(section(format, limit_for(&hole) as u64, &hole), None);
        }
    }

    #[test]
    fn a_section_larger_than_the_preallocation_is_decompressed() {
        let noise = (0..1u32 << 19).flat_map(|it| it.wrapping_mul(0x9e37_79b9).to_be_bytes());
        let start: Vec<u8> = noise.collect();
        let size = (MAX_PREALLOCATION + 1) as u64;
        let compressed = zstd::encode_all(start.chain(io::repeat(7)).take(size), 1).unwrap();
        let content = section(ELFCOMPRESS_ZSTD, size, &compressed).unwrap();
        assert!(content.starts_with(&start) && content.ends_with(&[7; 99]));
    }
}
