//! The flame graph, which hangs from the top of the screen.

use std::ops::Range;

use foldhash::HashMap;
use perfpipe_render::{FlameBox, Look, columns_of};
use perfpipe_table::{Unit, printable};
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};

use super::paint::Cursor;
use crate::data::flame::Flame;

const FOUND: [u8; 3] = [255, 95, 255];

#[derive(Default)]
pub struct FlameView {
    /// Indices of the boxes: the one that fills the width, and the one under the cursor.
    root: usize,
    selected: usize,
    /// For each box whether the search finds it. Empty without a search.
    found: Vec<bool>,
    rows: Cursor,
    width: u16,
}

impl FlameView {
    pub fn follow(&mut self, old: Option<&Flame>, new: Option<&Flame>) {
        let both = old.zip(new).filter(|(old, new)| old.direction == new.direction);
        [self.root, self.selected] = [self.root, self.selected]
            .map(|index| both.map_or(0, |(old, new)| new.counterpart(old, index)));
        self.found.clear();
        let Some((flame, pattern)) = new.zip(new.and_then(|it| it.pattern.as_ref())) else {
            return;
        };
        let mut mask = HashMap::default();
        for it in flame.boxes.iter() {
            let is_match = || {
                it.label.is_some()
                    && [&it.name, &it.full_name].iter().any(|name| pattern.is_match(name))
            };
            self.found.push(*mask.entry(it.label).or_insert_with(is_match));
        }
    }

    pub fn selected<'a>(&self, flame: &'a Flame) -> &'a FlameBox {
        &flame.boxes[self.selected]
    }

    /// The boxes that are at least a column wide, with their columns.
    fn visible(&self, flame: &Flame) -> Vec<(usize, Range<u16>)> {
        let root = &flame.boxes[self.root];
        let scale = f64::from(self.width) / root.weight.period.max(1) as f64;
        let column =
            |period: i64| (((period - root.start) as f64 * scale).round() as u16).min(self.width);
        let mut visible: Vec<_> = flame.outwards(self.root).map(|it| (it, 0..self.width)).collect();
        let mut pending = flame.children[self.root].clone();
        while let Some(index) = pending.pop() {
            let FlameBox { start, weight, .. } = flame.boxes[index];
            let columns = column(start)..column(start + weight.period);
            if !columns.is_empty() {
                visible.push((index, columns));
                pending.extend(&flame.children[index]);
            }
        }
        visible
    }

    /// Tells whether the key is one of its own.
    pub fn key(&mut self, key: KeyCode, flame: &Flame) -> bool {
        let (boxes, here) = (&flame.boxes, &flame.boxes[self.selected]);
        let visible: Vec<usize> = self.visible(flame).into_iter().map(|it| it.0).collect();
        let row = visible.iter().copied().filter(|&it| boxes[it].depth == here.depth);
        let widest_child = |&parent: &usize| {
            let children = visible.iter().copied().filter(|&it| boxes[it].parent == Some(parent));
            children.max_by_key(|&it| boxes[it].weight.period)
        };
        let page = self.rows.page() + 1;
        let next = match key {
            KeyCode::Up => here.parent,
            KeyCode::Down => widest_child(&self.selected),
            KeyCode::PageUp => flame.outwards(self.selected).take(page).last(),
            KeyCode::PageDown => {
                std::iter::successors(Some(self.selected), widest_child).take(page).last()
            }
            KeyCode::End => std::iter::successors(Some(self.selected), widest_child).last(),
            KeyCode::Home => Some(self.root),
            KeyCode::Left => {
                row.filter(|&it| boxes[it].start < here.start).max_by_key(|&it| boxes[it].start)
            }
            KeyCode::Right => {
                row.filter(|&it| boxes[it].start > here.start).min_by_key(|&it| boxes[it].start)
            }
            KeyCode::Char(key @ ('n' | 'N')) => {
                let mut found: Vec<usize> =
                    (0..self.found.len()).filter(|&it| self.found[it]).collect();
                found.sort_by_key(|&it| -boxes[it].weight.period);
                let ahead = if key == 'n' { 1 } else { found.len().saturating_sub(1) };
                let index = found.iter().position(|&it| it == self.selected);
                let next =
                    found.get(index.map_or(0, |index| (index + ahead) % found.len())).copied();
                if let Some(next) = next.filter(|next| !visible.contains(next)) {
                    self.root = next;
                }
                next
            }
            KeyCode::Enter => {
                self.root = self.selected;
                None
            }
            KeyCode::Esc if self.root != 0 => {
                self.root = 0;
                None
            }
            _ => return false,
        };
        self.selected = next.unwrap_or(self.selected);
        true
    }

    /// The figures and the name of the box under the cursor.
    pub fn detail(&self, flame: &Flame, unit: Option<Unit>) -> String {
        let here = self.selected(flame);
        let figures = flame.subject.figures(here.weight, flame.full_period, unit);
        format!("{figures}: {}", printable(&here.full_name))
    }

    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, flame: &Flame, look: &Look) {
        self.width = area.width;
        let visible = self.visible(flame);
        let is_shown = |index: &usize| visible.iter().any(|it| it.0 == *index);
        self.selected = flame.outwards(self.selected).find(is_shown).unwrap_or(0);
        let rows = visible.iter().map(|it| flame.boxes[it.0].depth + 1).max().unwrap_or(1);
        self.rows.at = flame.boxes[self.selected].depth;
        let window = self.rows.window(rows, area.height);
        let has_true_color =
            std::env::var("COLORTERM").is_ok_and(|it| it == "truecolor" || it == "24bit");
        for (index, columns) in visible.into_iter().filter(|_| !area.is_empty()) {
            let it = &flame.boxes[index];
            if !window.contains(&it.depth) {
                continue;
            }
            let is_found = self.found.get(index) == Some(&true);
            let style = match (index == self.selected, look.color) {
                (true, _) => Style::new().add_modifier(Modifier::REVERSED | Modifier::BOLD),
                (_, true) => {
                    let fill = color(if is_found { FOUND } else { it.color }, has_true_color);
                    Style::new().fg(Color::Indexed(16)).bg(fill)
                }
                _ if is_found => Style::new().add_modifier(Modifier::BOLD | Modifier::UNDERLINED),
                _ => Style::new(),
            };
            // Without colours, the dots tell a box from a gap.
            let (edge, filler) = if look.color { ('▏', " ") } else { ('|', "·") };
            let (name, room) = (printable(&it.name), columns.len() - 1);
            let name = fitted(&name, room);
            let text = format!("{edge}{name}{}", filler.repeat(room));
            let y = area.y + (it.depth - window.start) as u16;
            buffer.set_stringn(area.x + columns.start, y, text, columns.len(), style);
        }
    }
}

/// The name for a box this wide. It loses its outer namespaces first, and then its end.
fn fitted(name: &str, room: usize) -> String {
    let inner = name.match_indices("::").map(|(at, _)| &name[at + 2..]);
    let forms = [name].into_iter().chain(inner);
    match forms.clone().find(|it| columns_of(it) <= room) {
        Some(fitting) => fitting.to_owned(),
        None if room < 3 => String::new(),
        None => forms.last().unwrap_or(name).chars().take(room - 1).chain(['…']).collect(),
    }
}

/// The colour, or the nearest in xterm's cube of 6 by 6 by 6.
fn color([red, green, blue]: [u8; 3], is_exact: bool) -> Color {
    let level = |value: u8| (value.saturating_sub(35) / 40).min(5);
    match is_exact {
        true => Color::Rgb(red, green, blue),
        false => Color::Indexed(16 + 36 * level(red) + 6 * level(green) + level(blue)),
    }
}
