//! The C declaration of a tracepoint's field.

pub(super) struct Declaration<'a> {
    pub name: &'a str,
    /// `__data_loc` or `__rel_loc`.
    pub location: Option<&'a str>,
    pub is_pointer: bool,
    pub is_array: bool,
    /// An array's length, unless it is an expression.
    pub length: Option<usize>,
    /// The type, or that of an array's elements, without qualifiers.
    base: String,
}

impl<'a> Declaration<'a> {
    /// The brackets follow the name, or in a located array the type.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (before, length, after) = match text.split_once('[') {
            Some((before, rest)) => rest.rsplit_once(']').map(|it| (before, Some(it.0), it.1))?,
            None => (text, None, ""),
        };
        let words = [before, after].into_iter().flat_map(|part| part.split([' ', '\t', '*']));
        let is_noise = |word: &&str| ["", "const", "volatile", "__user"].contains(word);
        let mut words: Vec<&str> = words.filter(|word| !is_noise(word)).collect();
        let name = words.pop()?;
        let is_located = words.first().is_some_and(|it| ["__data_loc", "__rel_loc"].contains(it));
        Some(Self {
            name,
            location: is_located.then(|| words.remove(0)),
            is_pointer: before.contains('*'),
            is_array: length.is_some(),
            length: length.and_then(|length| length.parse().ok()),
            base: words.join(" "),
        })
    }

    /// The bytes and the sign of a well-known type. A `long` is taken to have 64 bits.
    fn integer(&self) -> Option<(usize, bool)> {
        Some(match self.base.trim_start_matches('_') {
            _ if self.is_pointer => (8, false),
            "s8" | "int8_t" | "signed char" => (1, true),
            "u8" | "uint8_t" | "unsigned char" | "bool" => (1, false),
            "s16" | "int16_t" | "short" => (2, true),
            "u16" | "uint16_t" | "unsigned short" | "umode_t" => (2, false),
            "s32" | "int32_t" | "int" | "pid_t" | "clockid_t" | "key_t" | "mqd_t" => (4, true),
            "u32" | "uint32_t" | "unsigned int" | "unsigned" | "uid_t" | "gid_t" => (4, false),
            "s64" | "int64_t" | "long" | "long long" | "off_t" | "loff_t" | "ssize_t" => (8, true),
            "size_t" | "cpumask_t" => (8, false),
            _ if self.is_unsigned_word() => (8, false),
            _ => return None,
        })
    }

    pub fn width(&self) -> Option<usize> {
        Some(self.integer()?.0)
    }

    pub fn is_signed(&self) -> Option<bool> {
        Some(self.integer()?.1)
    }

    pub fn is_unsigned_word(&self) -> bool {
        const WORDS: [&str; 8] = [
            "unsigned long",
            "unsigned long long",
            "u64",
            "uint64_t",
            "ulong",
            "uintptr_t",
            "phys_addr_t",
            "dma_addr_t",
        ];
        WORDS.contains(&self.base.trim_start_matches('_'))
    }

    pub fn is_character(&self) -> bool {
        self.base == "char" && !self.is_pointer
    }
}
