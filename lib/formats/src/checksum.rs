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
//! Arrow's own metadata would not do: a tool that rewrites a table copies it, stale as it then is.
//! The head's hash covers all before the body, so the body's length is known to be right before it
//! is used. It is seeded with the one before it, so no message can be left out.

use std::io::Write;
use std::ops::Range;

use anyhow::Result;
use twox_hash::XxHash3_64;

/// What each message starts with.
pub(crate) const MARKER: [u8; 4] = [0xff; 4];
/// The marker and the length.
pub(crate) const PREFIX: usize = 8;

const MAGIC: &[u8; 8] = b"perfpipe";
const SEAL: Range<usize> = 12..36;
const HEAD_HASH: Range<usize> = 20..28;
const BODY_HASH: Range<usize> = 28..36;

/// The state of one stream's checksums. A head is a message without its body.
#[derive(Default)]
pub(crate) struct Seals {
    previous: u64,
}

impl Seals {
    /// Writes whole messages, each with its seal.
    pub fn write(&mut self, mut messages: &[u8], output: &mut impl Write) -> Result<()> {
        while !messages.is_empty() {
            let word = |at: usize| messages[at..at + 4].try_into().map(u32::from_le_bytes);
            let (length, root) = (word(MARKER.len())?, word(PREFIX)?);
            let (head, rest) = messages.split_at(PREFIX + length as usize);
            let message =
                arrow_ipc::root_as_message(&head[PREFIX..]).map_err(anyhow::Error::msg)?;
            let body;
            (body, messages) = rest.split_at(message.bodyLength() as usize);

            let mut sealed = MARKER.to_vec();
            sealed.extend([length, root].map(|it| (it + SEAL.len() as u32).to_le_bytes()).concat());
            sealed.extend(MAGIC);
            sealed.extend([0, XxHash3_64::oneshot(body)].map(u64::to_le_bytes).concat());
            sealed.extend(&head[SEAL.start..]);
            let hash = self.next_hash(&sealed);
            sealed[HEAD_HASH].copy_from_slice(&hash);
            output.write_all(&sealed)?;
            output.write_all(body)?;
        }
        Ok(())
    }

    pub fn is_sealed(head: &[u8]) -> bool {
        head.get(SEAL).is_some_and(|seal| seal.starts_with(MAGIC))
    }

    /// Whether this is the stream's next head, as it was written.
    pub fn holds_for_head(&mut self, head: &[u8]) -> bool {
        Self::is_sealed(head) && self.next_hash(head) == head[HEAD_HASH]
    }

    pub fn holds_for_body(head: &[u8], body: &[u8]) -> bool {
        XxHash3_64::oneshot(body).to_le_bytes() == head[BODY_HASH]
    }

    fn next_hash(&mut self, head: &[u8]) -> [u8; 8] {
        for part in [&head[..HEAD_HASH.start], &head[HEAD_HASH.end..]] {
            self.previous = XxHash3_64::oneshot_with_seed(self.previous, part);
        }
        self.previous.to_le_bytes()
    }
}
