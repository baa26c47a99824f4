//! Reads fields in a recording's byte order. Every read is checked: `None` means too few bytes.

use std::borrow::Cow;

use perfpipe_binary::escape_path;

/// The byte order of a recording, against this machine's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Endian {
    #[default]
    Native,
    Swapped,
}

impl Endian {
    pub fn is_big(self) -> bool {
        cfg!(target_endian = "big") == (self == Endian::Native)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub endian: Endian,
}

macro_rules! integers {
    ($($name:ident)*) => {$(
        #[inline]
        pub fn $name(&mut self) -> Option<$name> {
            let (bytes, rest) = self.bytes.split_first_chunk()?;
            self.bytes = rest;
            let value = $name::from_ne_bytes(*bytes);
            Some(if self.endian == Endian::Native { value } else { value.swap_bytes() })
        }
    )*};
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self { bytes, endian }
    }

    integers!(u16 u32 i32 u64);

    #[inline]
    pub fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        self.bytes.split_off(..usize::try_from(length).ok()?)
    }

    #[inline]
    pub fn words(&mut self, count: u64) -> Option<Words<'a>> {
        Some(Words { words: self.take(count.checked_mul(8)?)?.as_chunks().0, endian: self.endian })
    }

    /// The rest, up to its first NUL.
    pub fn text(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.until_nul())
    }

    /// Like [`Self::text`], but no byte is lost.
    pub fn path(self) -> Cow<'a, str> {
        escape_path(self.until_nul())
    }

    fn until_nul(self) -> &'a [u8] {
        self.bytes.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// A string behind its padded length, as a file's header has them.
    pub fn counted_text(&mut self) -> Option<Cow<'a, str>> {
        let length = self.u32()?;
        Some(Cursor::new(self.take(length.into())?, self.endian).text())
    }
}

/// An array of 64-bit words inside a record.
#[derive(Clone, Copy, Default)]
pub struct Words<'a> {
    words: &'a [[u8; 8]],
    endian: Endian,
}

impl<'a> Words<'a> {
    /// Words in this machine's byte order.
    pub fn native(words: &'a [[u8; 8]]) -> Self {
        Self { words, endian: Endian::Native }
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = u64> + 'a {
        self.words.iter().map(move |&bytes| match self.endian {
            Endian::Native => u64::from_ne_bytes(bytes),
            Endian::Swapped => u64::from_ne_bytes(bytes).swap_bytes(),
        })
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<u64> {
        self.skip(index).iter().next()
    }

    /// The first so many.
    #[inline]
    pub fn take(self, count: usize) -> Self {
        Self { words: self.words.get(..count).unwrap_or(self.words), ..self }
    }

    /// All but the first so many.
    #[inline]
    pub fn skip(self, count: usize) -> Self {
        Self { words: self.words.get(count..).unwrap_or_default(), ..self }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.words.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.words.is_empty()
    }
}
