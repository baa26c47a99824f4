//! A tracepoint's `format` file, which says where its fields lie in a sample's raw data.

mod declaration;
mod print_format;

use self::declaration::Declaration;
use crate::cursor::{Cursor, Endian};

#[derive(Clone, Debug, Default)]
pub struct Format {
    pub name: String,
    /// The `config` of its events.
    pub id: Option<u64>,
    /// Without those that every tracepoint has.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub content: Content,
    offset: usize,
    extent: Extent,
    /// The bytes of a number as it is stored, and as it is declared: the arguments of a system
    /// call take a whole register each.
    width: usize,
    declared_width: usize,
    signed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Number(Notation),
    Numbers(Notation),
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notation {
    Decimal,
    /// An unsigned word that the kernel prints in hexadecimal.
    Hexadecimal,
    Pointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Extent {
    Fixed(usize),
    /// An array without a length, which takes the rest.
    Rest,
    /// The field holds the length, and the offset from the start of the data.
    Located,
    /// The same, but from the end of the field.
    Relative,
}

impl Format {
    /// Lines that make no sense are passed over.
    pub fn parse(text: &str) -> Self {
        let (layout, print_format) = text.split_once("\nprint fmt:").unwrap_or((text, ""));
        let hexadecimal = print_format::hexadecimal_fields(print_format);
        let mut format = Self::default();
        for (key, value) in layout.lines().filter_map(|line| line.trim().split_once(':')) {
            match key {
                "name" => format.name = value.trim().to_owned(),
                "ID" => format.id = value.trim().parse().ok(),
                "field" | "field special" => {
                    let field = Field::parse(value, &hexadecimal);
                    format.fields.extend(field.filter(|it| !it.name.starts_with("common_")));
                }
                _ => {}
            }
        }
        format
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The field that holds a system call's number.
    pub fn syscall_number(&self) -> Option<&Field> {
        matches!(&*self.name, "sys_enter" | "sys_exit").then(|| self.field("id"))?
    }
}

impl Field {
    /// Reads `char comm[16]; offset:8; size:16; signed:0;`.
    fn parse(line: &str, hexadecimal: &[&str]) -> Option<Self> {
        let (declaration, properties) = line.split_once(';')?;
        let property = |key: &str| {
            let value = properties.split(';').find_map(|it| it.trim().strip_prefix(key))?;
            value.parse::<u16>().ok().map(usize::from)
        };
        let declared = Declaration::parse(declaration)?;
        let (offset, size) = (property("offset:")?, property("size:")?);
        let extent = match declared.location {
            Some("__rel_loc") => Extent::Relative,
            Some(_) => Extent::Located,
            None if size == 0 => Extent::Rest,
            None => Extent::Fixed(size),
        };
        let is_word = |width: &usize| [1, 2, 4, 8].contains(width);
        let is_scalar = !declared.is_array && extent == Extent::Fixed(size) && is_word(&size);
        let width = match (extent, declared.length) {
            _ if is_scalar => Some(size),
            (Extent::Fixed(_), Some(length)) => size.checked_div(length),
            _ => declared.width(),
        };
        // A structure is given as its bytes.
        let width = width.filter(is_word).unwrap_or(1);
        let notation = match () {
            () if declared.is_pointer => Notation::Pointer,
            () if declared.is_unsigned_word() && hexadecimal.contains(&declared.name) => {
                Notation::Hexadecimal
            }
            () => Notation::Decimal,
        };
        let content = match () {
            () if is_scalar => Content::Number(notation),
            () if declared.is_character() => Content::Text,
            () => Content::Numbers(notation),
        };
        // For a system call's arguments the sign that the kernel gives can be wrong.
        let signed = declared.is_signed().unwrap_or(property("signed:") == Some(1));
        let declared_width = declared.width().map_or(width, |declared| declared.min(width));
        let name = declared.name.to_owned();
        Some(Self { name, content, offset, extent, width, declared_width, signed })
    }

    /// `None` if they lie outside the data.
    fn bytes<'a>(&self, raw: Cursor<'a>) -> Option<Cursor<'a>> {
        let rest = Cursor { bytes: raw.bytes.get(self.offset..)?, ..raw };
        let bytes = match self.extent {
            Extent::Fixed(size) => rest.bytes.get(..size)?,
            Extent::Rest => rest.bytes,
            Extent::Located | Extent::Relative => {
                let location = { rest }.u32()? as usize;
                let base = if self.extent == Extent::Relative { self.offset + 4 } else { 0 };
                raw.bytes.get(base + (location & 0xffff)..)?.get(..location >> 16)?
            }
        };
        Some(Cursor { bytes, ..raw })
    }

    pub fn text<'a>(&self, raw: Cursor<'a>) -> Option<std::borrow::Cow<'a, str>> {
        Some(self.bytes(raw)?.text())
    }

    /// An unsigned 64-bit number keeps its bits.
    pub fn numbers<'a>(&'a self, raw: Cursor<'a>) -> Option<impl Iterator<Item = i64> + 'a> {
        let numbers = self.bytes(raw)?.bytes.chunks_exact(self.width);
        Some(numbers.map(move |bytes| self.widen(bytes, raw.endian)))
    }

    #[inline]
    pub fn number(&self, raw: Cursor) -> Option<i64> {
        self.numbers(raw)?.next()
    }

    fn widen(&self, bytes: &[u8], endian: Endian) -> i64 {
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        let number = match endian.is_big() {
            true => bytes.iter().fold(0, append),
            false => bytes.iter().rev().fold(0, append),
        };
        let spare = 64 - 8 * self.declared_width;
        if self.signed {
            (number << spare) as i64 >> spare
        } else {
            (number << spare >> spare) as i64
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(line: &str) -> Field {
        Field::parse(line, &["flags"]).unwrap()
    }

    fn numbers(line: &str, raw: &[u8]) -> Option<Vec<i64>> {
        let endian = if cfg!(target_endian = "big") { Endian::Swapped } else { Endian::Native };
        field(line).numbers(Cursor::new(raw, endian)).map(Iterator::collect)
    }

    #[test]
    fn numbers_have_their_size_and_sign() {
        let raw = [0x9c, 0xff, 0xff, 0xff, 0, 0, 0, 0];
        let cases: [(&str, &[i64]); 8] = [
            ("s8 a; offset:0; size:1; signed:1;", &[-100]),
            ("unsigned short a; offset:0; size:2; signed:0;", &[0xff9c]),
            ("some_t a; offset:0; size:4; signed:1;", &[-100]),
            ("int dfd; offset:0; size:8; signed:0;", &[-100]),
            ("long a; offset:0; size:8; signed:1;", &[0xffff_ff9c]),
            ("short a[2]; offset:0; size:4; signed:1;", &[-100, -1]),
            ("__u8 a[sizeof(struct b)]; offset:3; size:2; signed:0;", &[255, 0]),
            ("struct odd a; offset:2; size:3; signed:0;", &[255, 255, 0]),
        ];
        for (line, expected) in cases {
            assert_eq!(numbers(line, &raw).unwrap(), expected, "{line}");
        }
        assert_eq!(numbers("int a; offset:6; size:4; signed:1;", &raw), None);
    }

    #[test]
    fn located_arrays_stay_inside_the_data() {
        let raw = [0, 0, 6, 0, 2, 0, 7, 8, 0, 0, 0, 0, 9, 10];
        let at = |kind: &str, raw| numbers(&format!("{kind} u8[] a; offset:2; size:4;"), raw);
        assert_eq!(at("__data_loc", &raw), Some(vec![7, 8]));
        assert_eq!(at("__rel_loc", &raw), Some(vec![9, 10]));
        assert_eq!(at("__rel_loc", &raw[..13]), None);
    }

    #[test]
    fn declarations_decide_the_content() {
        for (declaration, size, content) in [
            ("const char * name", 8, Content::Number(Notation::Pointer)),
            ("void *p[2]", 16, Content::Numbers(Notation::Pointer)),
            ("unsigned long flags", 8, Content::Number(Notation::Hexadecimal)),
            ("unsigned int flags", 4, Content::Number(Notation::Decimal)),
            ("unsigned long pages", 8, Content::Number(Notation::Decimal)),
            ("char comm[TASK_COMM_LEN]", 16, Content::Text),
            ("__data_loc char[] name", 4, Content::Text),
            ("char buf[]", 0, Content::Text),
            ("char letter", 1, Content::Number(Notation::Decimal)),
        ] {
            let field = field(&format!("{declaration}; offset:8; size:{size}; signed:0;"));
            assert_eq!(field.content, content, "{declaration}");
        }
    }
}
