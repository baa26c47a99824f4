//! Turns a listing of instructions into one of source lines.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use perfpipe_table::intern::NONE;

use super::gutter::Loops;
use super::model::{Instruction, Listing};

impl Listing {
    /// Each function as the lines of its own source, with the weights and loops of their instructions.
    pub fn into_source_lines(mut self) -> Self {
        let (language, mut line_of) = (self.strings.intern("native"), HashMap::default());
        for index in 0..self.functions.len() {
            let code = std::mem::take(&mut self.functions[index].instructions);
            self.functions[index].instructions = match code.first() {
                Some(first) if first.is_source() => code,
                _ => self.lines(&code, language, &mut line_of),
            };
        }
        let moved = |(id, event)| (line_of.get(&id).copied().unwrap_or(id), event);
        for sums in [&mut self.weights, &mut self.callees] {
            for (key, weight) in std::mem::take(sums) {
                *sums.entry(moved(key)).or_default() += weight;
            }
        }
        for (key, targets) in std::mem::take(&mut self.call_targets) {
            self.call_targets.entry(moved(key)).or_default().extend(targets);
        }
        self
    }

    /// A line is drawn in the heaviest of the loops that have its instructions. `line_of` gets the
    /// id of each instruction's line.
    fn lines(
        &self,
        code: &[Instruction],
        language: u32,
        line_of: &mut HashMap<u32, u32>,
    ) -> Vec<Instruction> {
        let (loops, mut periods) = (Loops::new(code), HashMap::<_, i64>::default());
        let mut by_line = BTreeMap::<_, Vec<&Instruction>>::new();
        for it in code {
            let events = 0..self.events.len();
            let weights = events.flat_map(|event| [self.weight(it, event), self.callee(it, event)]);
            let period = periods.entry(it.in_loop).or_default();
            *period = weights.fold(*period, |sum, it| sum.saturating_add(it.period));
            let (file, line) = it.own_line();
            by_line.entry(line.map(|line| (file, line))).or_default().push(it);
        }
        let mut lines: Vec<Instruction> = Vec::new();
        for all in by_line.into_values() {
            let rank = |it: &&&Instruction| {
                (it.in_loop.is_some(), periods[&it.in_loop], loops.nest(it).len())
            };
            let Some(&&chosen) = all.iter().max_by_key(rank) else { continue };
            line_of.extend(all.iter().map(|it| (it.id, chosen.id)));
            let ((file, line), source) =
                (chosen.own_line(), chosen.inlined_at.map_or(chosen.source, |it| it.2));
            let (address, offset, target, block, inlined_at) = Default::default();
            let [label, flow, target_sym, legend, field] = [NONE; 5];
            lines.push(Instruction {
                file,
                line,
                source,
                language,
                address,
                offset,
                target,
                block,
                inlined_at,
                label,
                flow,
                target_sym,
                legend,
                field,
                ..chosen
            });
        }
        lines.sort_by_key(|it| it.line.is_none());
        let drawn: HashSet<u64> = lines.iter().filter_map(|it| it.in_loop).collect();
        let mut headed = HashSet::default();
        for line in &mut lines {
            line.loop_parent = loops.outwards(line.loop_parent).find(|it| drawn.contains(it));
            line.offset = line.in_loop.filter(|&it| headed.insert(it));
        }
        lines
    }
}
