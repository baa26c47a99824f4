//! The tracing data of a recording: copies of its tracepoints' `format` files.

use super::names::default_name;
use crate::cursor::Cursor;
use crate::events::Events;
use crate::generic::TRACEPOINT;
use crate::tracepoint::Format;

/// Gives each tracepoint its format, and its name if it has none yet.
pub(super) fn add_formats(events: &mut Events, mut body: Cursor) -> Option<()> {
    body.take(10).filter(|magic| *magic == b"\x17\x08\x44tracing")?;
    let _version = c_string(&mut body)?;
    let _byte_order_and_sizes = body.take(6)?;
    for _ in ["header_page", "header_event"] {
        c_string(&mut body).and_then(|_| sized_bytes(&mut body))?;
    }
    read_system(events, "ftrace", &mut body)?;
    for _ in 0..body.u32()? {
        read_system(events, &c_string(&mut body)?.text(), &mut body)?;
    }
    Some(())
}

fn read_system(events: &mut Events, system: &str, body: &mut Cursor) -> Option<()> {
    for _ in 0..body.u32()? {
        let text = sized_bytes(body)?.text();
        let Format { name, id, .. } = Format::parse(&text);
        let events = events.list.iter_mut();
        for event in events.filter(|it| it.attr.kind == TRACEPOINT && Some(it.attr.config) == id) {
            event.format = Some(text.clone().into());
            if event.name == default_name(&event.attr) {
                event.name = format!("{system}:{name}");
            }
        }
    }
    Some(())
}

/// The bytes up to a NUL.
fn c_string<'a>(body: &mut Cursor<'a>) -> Option<Cursor<'a>> {
    let length = body.bytes.iter().position(|&byte| byte == 0)?;
    Some(Cursor::new(body.take(length as u64 + 1)?, body.endian))
}

fn sized_bytes<'a>(body: &mut Cursor<'a>) -> Option<Cursor<'a>> {
    let length = body.u64()?;
    Some(Cursor::new(body.take(length)?, body.endian))
}
