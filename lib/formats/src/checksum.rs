//! Checksums in the messages of an Arrow stream, where other readers do not look.
//!
//! A message is a marker, a length, a flatbuffer of that length, and a body. A flatbuffer starts
//! with the distance to its root, and all its other offsets are relative, so bytes can be put in
//! after that distance which nothing points at:
//!
//! ```text
//! marker  length  root  "perfpipe"  head's hash  body's hash  rest of the flatbuffer  body
//! 0       4       8     12          20           28           36
//! ```
//!
//! Arrow's own metadata would not do: a tool that rewrites a table would copy stale checksums.
//! The head's hash covers all before the body, so the body's length is known to be right before it
//! is used. It is seeded with the one before it, so no message can be left out.

use std::io::Write;
use std::ops::Range;

use anyhow::Result;
use arrow_ipc::Message;
use twox_hash::XxHash3_64;

/// What each message starts with.
pub(crate) const MARKER: [u8; 4] = [0xff; 4];
/// The marker and the length.
pub(crate) const PREFIX: usize = 8;

const MAGIC: &[u8; 8] = b"perfpipe";
const CHECKSUMS: Range<usize> = 12..36;
const HEAD_HASH: Range<usize> = 20..28;
const BODY_HASH: Range<usize> = 28..36;

/// The state of one stream's checksums. A head is a message without its body.
#[derive(Default)]
pub(crate) struct Checksums {
    previous: u64,
}

impl Checksums {
    /// The bytes at the start of a stream that tell whether it has them.
    pub const HEAD: usize = CHECKSUMS.end;

    /// Writes complete messages, each with its checksum. `written` gets each message, and the
    /// length that its head has then.
    pub fn write(
        &mut self,
        mut messages: &[u8],
        output: &mut impl Write,
        mut written: impl FnMut(Message, usize),
    ) -> Result<()> {
        while !messages.is_empty() {
            let word = |at: usize| messages[at..at + 4].try_into().map(u32::from_le_bytes);
            let (length, root) = (word(MARKER.len())?, word(PREFIX)?);
            let (head, rest) = messages.split_at(PREFIX + length as usize);
            let message =
                arrow_ipc::root_as_message(&head[PREFIX..]).map_err(anyhow::Error::msg)?;
            let body;
            (body, messages) = rest.split_at(message.bodyLength() as usize);

            let mut new_head = MARKER.to_vec();
            new_head.extend(
                [length, root].map(|it| (it + CHECKSUMS.len() as u32).to_le_bytes()).concat(),
            );
            new_head.extend(MAGIC);
            new_head.extend([0, XxHash3_64::oneshot(body)].map(u64::to_le_bytes).concat());
            new_head.extend(&head[CHECKSUMS.start..]);
            let hash = self.next_hash(&new_head);
            new_head[HEAD_HASH].copy_from_slice(&hash);
            output.write_all(&new_head)?;
            output.write_all(body)?;
            written(message, new_head.len());
        }
        Ok(())
    }

    pub fn are_in(head: &[u8]) -> bool {
        head.get(CHECKSUMS).is_some_and(|checksum| checksum.starts_with(MAGIC))
    }

    /// Whether this is the stream's next head, as it was written.
    pub fn match_head(&mut self, head: &[u8]) -> bool {
        Self::are_in(head) && self.next_hash(head) == head[HEAD_HASH]
    }

    pub fn match_body(head: &[u8], body: &[u8]) -> bool {
        XxHash3_64::oneshot(body).to_le_bytes() == head[BODY_HASH]
    }

    fn next_hash(&mut self, head: &[u8]) -> [u8; 8] {
        for part in [&head[..HEAD_HASH.start], &head[HEAD_HASH.end..]] {
            self.previous = XxHash3_64::oneshot_with_seed(self.previous, part);
        }
        self.previous.to_le_bytes()
    }
}
