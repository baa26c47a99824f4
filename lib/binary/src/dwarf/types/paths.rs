//! Finds the way from a type, through its members and elements, to what lies at an offset.

use super::layout::{Layouts, OPEN_ENDED, Shape, TypeId};

/// How many members one search may enter. Unions multiply the ways.
const MAX_STEPS: u32 = 256;

/// Where a pointer leads: `offset` bytes into an object, plus any multiple of `stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pointee {
    /// The type of the object, or of the elements of an array.
    pub object: TypeId,
    /// In bytes.
    pub offset: i64,
    /// 0 if the offset is exact.
    pub stride: u32,
}

#[derive(Clone, Copy)]
struct Step {
    /// The member's index, or `None` for the root and for an element of an array.
    member: Option<usize>,
    to: TypeId,
    /// Within that type.
    offset: u64,
}

/// It ends at a number or a pointer, or at a union that does not tell which member is meant.
pub struct Path(Vec<Step>);

struct Search<'l, 'a> {
    layouts: &'l mut Layouts<'a>,
    size: u64,
    steps_left: u32,
}

impl Search<'_, '_> {
    /// The steps from the last to this one. `None` in padding.
    fn descend(&mut self, step: Step) -> Option<Vec<Step>> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        let mut steps = match self.layouts.get(step.to).shape {
            Shape::Scalar | Shape::Pointer => Vec::new(),
            Shape::Array(to) => {
                let offset = step.offset.checked_rem(self.layouts.get(to).size)?;
                self.descend(Step { member: None, to, offset })?
            }
            Shape::Record => {
                let mut ways = Vec::new();
                for index in self.layouts.members_of(step.to) {
                    let member = self.layouts.members[index];
                    let offset =
                        step.offset.checked_sub(member.offset).filter(|&it| it < member.size);
                    let next =
                        offset.map(|offset| Step { member: Some(index), to: member.of, offset });
                    ways.extend(next.and_then(|next| self.descend(next)));
                }
                if ways.len() > 1 {
                    ways.retain(|it| {
                        it[0].offset == 0 && self.layouts.get(it[0].to).size == self.size
                    });
                    if ways.len() != 1 {
                        ways = vec![Vec::new()];
                    }
                }
                ways.pop()?
            }
        };
        steps.push(step);
        Some(steps)
    }
}

/// Whether a record on the way has an array after the member that the way takes.
fn has_later_array(layouts: &mut Layouts<'_>, steps: &[Step]) -> bool {
    steps.windows(2).any(|pair| {
        let Some(taken) = pair[1].member else { return false };
        let mut later = layouts.members_of(pair[0].to).filter(|&it| it > taken);
        later.any(|it| matches!(layouts.get(layouts.members[it].of).shape, Shape::Array(_)))
    })
}

impl Path {
    /// For an access of `size` bytes. `None` unless every address that `at` stands for has the same path.
    pub fn find(layouts: &mut Layouts<'_>, at: Pointee, size: u64) -> Option<Self> {
        let (whole, shape) = (layouts.get(at.object).size, layouts.get(at.object).shape);
        let last = (shape == Shape::Record).then(|| layouts.members_of(at.object).last()).flatten();
        let is_open_ended = last.is_some_and(|it| layouts.members[it].size == OPEN_ENDED);
        let stride = u64::from(at.stride);
        let steps_over_objects = stride.checked_rem(whole)? == 0 && !is_open_ended;
        // Beyond a record may lie the next of an array, or the rest of a type that it was cast from.
        let is_in_array =
            shape != Shape::Record || steps_over_objects && at.offset.unsigned_abs() < stride;
        let offset = if is_in_array { at.offset.rem_euclid(whole as i64) } else { at.offset };
        let root = Step { member: None, to: at.object, offset: offset.try_into().ok()? };
        let mut steps = Search { layouts, size, steps_left: MAX_STEPS }.descend(root)?;
        steps.reverse();
        let explains_stride = |step: &Step| {
            let element = layouts.get(step.to);
            step.member.is_none()
                && (element.shape == Shape::Scalar || stride % element.size.max(1) == 0)
        };
        if stride == 0 || steps_over_objects {
            return Some(Self(steps));
        }
        let array = steps[1..].iter().position(explains_stride)?;
        // A compiler folds the constant of `later[i - 1]` into the offset, which then lies in `earlier`.
        let is_first_element = steps[array].offset < layouts.get(steps[array + 1].to).size;
        (is_first_element || !has_later_array(layouts, &steps[..=array])).then_some(Self(steps))
    }

    /// Whether an object of this type starts there.
    pub fn starts(&self, object: TypeId) -> bool {
        self.0.iter().any(|it| it.offset == 0 && it.to == object)
    }

    /// What the pointer at its end leads to.
    pub fn target(&self, layouts: &mut Layouts<'_>) -> Option<TypeId> {
        let last = self.0.last().filter(|it| it.offset == 0)?.to;
        (layouts.get(last).shape == Shape::Pointer).then_some(())?;
        // Rust's vectors hold a pointer to bytes, and have the type of their elements further out.
        let is_vector =
            |it: &&Step| layouts.get(it.to).name.is_some_and(|it| it.starts_with(b"RawVec<"));
        match self.0.iter().find(is_vector) {
            Some(vector) => layouts.first_argument(vector.to),
            None => layouts.target(last),
        }
    }

    /// `Type.member`, from the innermost record that is an element of an array, or else the outermost.
    pub fn field(&self, layouts: &Layouts<'_>, size: u64) -> Option<String> {
        let is_root = |it: &Step| it.member.is_none() && layouts.get(it.to).shape == Shape::Record;
        let root = self.0.iter().rposition(is_root)?;
        let name = layouts.get(self.0[root].to).name?.to_string_lossy();
        let name = name.split_once('<').map_or(&*name, |it| it.0);
        let members = self.members(layouts, root, size);
        (!members.is_empty()).then(|| format!("{name}{members}"))
    }

    /// `.outer.inner` from a step on. It ends with the first member that `size` bytes cover, which
    /// leaves out the insides of wrappers.
    pub fn members(&self, layouts: &Layouts<'_>, first: usize, size: u64) -> String {
        let mut text = String::new();
        for member in self.0[first..].iter().filter_map(|it| Some(layouts.members[it.member?])) {
            let Some(name) = member.name else { continue };
            let name = name.to_string_lossy();
            // Rust's tuples have the members `__0` and `__1`.
            let number = name.strip_prefix("__").filter(|it| it.parse::<u16>().is_ok());
            text.extend([".", number.unwrap_or(&name)]);
            if member.size <= size {
                break;
            }
        }
        text
    }
}
