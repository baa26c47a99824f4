//! The brackets that mark a function's loops.

use foldhash::HashMap;

use super::line::Line;
use super::model::Instruction;

/// Deeper loops share the bracket of the fifth.
const DEEPEST: usize = 5;

/// The characters that a listing is drawn with.
pub(super) struct Glyphs {
    pub up: char,
    pub down: char,
    /// A jump through a table or a register.
    pub anywhere: char,
    pub out: char,
    pub back: char,
    pub fold: &'static str,
    first: char,
    within: char,
    /// Where a loop's body breaks off, or is taken up again.
    broken: char,
    last: char,
    across: char,
}

pub(super) const UNICODE: Glyphs = Glyphs {
    up: '↑',
    down: '↓',
    anywhere: '↕',
    out: '→',
    back: '←',
    fold: "⋯",
    first: '┌',
    within: '│',
    broken: '┆',
    last: '└',
    across: '─',
};

pub(super) const ASCII: Glyphs = Glyphs {
    up: '^',
    down: 'v',
    anywhere: '*',
    out: '>',
    back: '<',
    fold: "...",
    first: ',',
    within: '|',
    broken: ':',
    last: '`',
    across: '-',
};

/// The loops of one function, each known by the offset of its header.
pub(super) struct Loops {
    /// The loops around the body of each, outermost first and itself last.
    nests: HashMap<u64, Vec<u64>>,
    /// The positions of the first and the last instruction of each loop that has a bracket.
    spans: HashMap<u64, (usize, usize)>,
    pub parents: HashMap<u64, Option<u64>>,
    /// The columns that brackets take.
    depth: usize,
}

impl Loops {
    pub fn new(code: &[Instruction]) -> Self {
        let pairs = code.iter().filter_map(|it| Some((it.in_loop?, it.loop_parent)));
        let parents: HashMap<u64, Option<u64>> = pairs.collect();
        let mut loops =
            Self { nests: HashMap::default(), spans: HashMap::default(), parents, depth: 0 };
        for &header in loops.parents.keys() {
            let mut nest: Vec<u64> = loops.outwards(Some(header)).collect();
            nest.reverse();
            nest.truncate(DEEPEST);
            nest.shrink_to_fit();
            loops.depth = loops.depth.max(nest.len());
            loops.nests.insert(header, nest);
        }
        for (position, instruction) in code.iter().enumerate() {
            for &header in instruction.in_loop.iter().flat_map(|it| &loops.nests[it]) {
                loops.spans.entry(header).or_insert((position, position)).1 = position;
            }
        }
        loops
    }

    /// A loop and those around it. It ends even if a table has loops that hold each other.
    pub fn outwards(&self, innermost: Option<u64>) -> impl Iterator<Item = u64> {
        std::iter::successors(innermost, |header| *self.parents.get(header)?)
            .take(self.parents.len() + 1)
    }

    /// The loops whose brackets an instruction is in, outermost first.
    pub fn nest(&self, instruction: &Instruction) -> &[u64] {
        instruction.in_loop.map_or(&[], |header| &self.nests[&header])
    }

    /// The positions of the ends of a loop's bracket.
    pub fn span(&self, header: u64) -> (usize, usize) {
        self.spans[&header]
    }

    /// The gutter of a line that only lies between instructions of these loops.
    pub fn passing(&self, nest: &[u64], glyphs: &Glyphs) -> String {
        let column = |depth| if depth < nest.len() { glyphs.within } else { ' ' };
        (0..self.width()).map(column).collect()
    }

    /// The gutter of an instruction, whose neighbours share the first `shared` of its loops.
    pub fn beside(
        &self,
        code: &[Instruction],
        position: usize,
        shared: [usize; 2],
        glyphs: &Glyphs,
    ) -> String {
        let (instruction, mut filler) = (&code[position], ' ');
        let nest = self.nest(instruction);
        let mut column = |depth: usize| match nest.get(depth).map(|header| self.spans[header]) {
            Some((first, last)) if position == first || position == last => {
                filler = glyphs.across;
                match (position == first, position == last) {
                    (true, true) => glyphs.across,
                    (true, false) => glyphs.first,
                    _ => glyphs.last,
                }
            }
            Some(_) if shared.iter().any(|&shared| shared <= depth) => glyphs.broken,
            Some(_) => glyphs.within,
            None if depth == self.depth && is_header(instruction) => glyphs.out,
            None => filler,
        };
        (0..self.width()).map(&mut column).collect()
    }

    /// One more than the brackets take, for the arrow at a header.
    fn width(&self) -> usize {
        if self.depth == 0 { 0 } else { self.depth + 1 }
    }
}

/// The line's gutter with the bracket of this loop alone, or with none.
pub fn gutter_of(line: &Line, header: Option<u64>) -> String {
    let depth = line.loops.iter().position(|&it| Some(it) == header);
    let own = depth.and_then(|depth| line.gutter.chars().nth(depth)).unwrap_or(' ');
    let corners = |it: &&Glyphs| [it.first, it.last, it.across].contains(&own);
    let filler = [&UNICODE, &ASCII].into_iter().find(corners).map_or(' ', |it| it.across);
    let is_entry = line.is_header && depth.is_some() && line.loops.last().copied() == header;
    let column = |(at, glyph): (usize, char)| match depth {
        _ if is_entry && at + 1 == line.gutter.chars().count() => glyph,
        Some(depth) if at == depth => own,
        Some(depth) if at > depth => filler,
        _ => ' ',
    };
    line.gutter.chars().enumerate().map(column).collect()
}

pub(super) fn is_header(instruction: &Instruction) -> bool {
    instruction.in_loop.is_some() && instruction.in_loop == instruction.offset
}

/// The loops that both nests begin with.
pub(super) fn shared_prefix<'a>(a: &'a [u64], b: &[u64]) -> &'a [u64] {
    &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()]
}
