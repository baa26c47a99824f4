//! Reads the body of a message, which is nearly all of a stream's bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Chain, Cursor};

use arrow_buffer::Buffer;

/// The most memory that is reserved for a body before its bytes have arrived.
const MOST_RESERVED: usize = 64 << 20;

/// The bytes that told the format, and the rest of the input.
pub(super) type Bytes = BufReader<Chain<Cursor<Vec<u8>>, File>>;

/// `None` if the input ends first.
pub(super) fn read_body(bytes: &mut Bytes, length: usize) -> io::Result<Option<Buffer>> {
    let mut body = Vec::with_capacity(length.min(MOST_RESERVED));
    let buffered = bytes.buffer().len().min(length);
    body.extend_from_slice(&bytes.buffer()[..buffered]);
    bytes.consume(buffered);
    // The rest goes from the kernel straight into memory that has not been initialized, in reads
    // as large as the input allows. The cursor was used up by the message's prefix.
    let file = bytes.get_ref().get_ref().1;
    while body.len() < length {
        if body.len() == body.capacity() {
            body.reserve_exact(body.len().min(length - body.len()));
        }
        let room = (length - body.len()).min(body.capacity() - body.len());
        let read = rustix::io::retry_on_intr(|| {
            rustix::io::read(file, &mut body.spare_capacity_mut()[..room]).map(|it| it.0.len())
        })?;
        if read == 0 {
            return Ok(None);
        }
        // SAFETY: `read` has initialized that many bytes of the spare capacity.
        unsafe { body.set_len(body.len() + read) };
    }
    Ok(Some(body.into()))
}
