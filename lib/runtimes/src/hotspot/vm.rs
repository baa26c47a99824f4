//! A JVM whose structures have been found: it steps out of its frames, and names them.

use std::rc::Rc;

use perfpipe_unwind::{AddressKind, StepError, Unwinder};

use super::blob::{Blob, Compiled, Kind};
use super::code_cache::CodeCache;
use super::methods::Methods;
use super::partial::{Pushed, pushed};
use crate::frame::{Frame, NativeFrame, SourceFrame};
use crate::memory::Memory;
use crate::runtime::Stepped;

const IS_ARM: bool = cfg!(target_arch = "aarch64");

/// How far below its frame pointer an interpreted frame has its caller's stack pointer, its method,
/// and the address of its bytecode.
const SENDER_SP: u64 = 8;
const METHOD: u64 = 24;
const BYTECODE: u64 = if IS_ARM { 72 } else { 64 };

/// The DWARF numbers of the registers in which the interpreter has that address, in which it gets
/// its caller's stack pointer, and in which it holds the return address while it builds a frame.
const BYTECODE_REGISTER: u8 = if IS_ARM { 22 } else { 13 };
const SENDER_SP_REGISTER: u8 = if IS_ARM { 19 } else { 13 };
const RETURN_REGISTER: u8 = if IS_ARM { 30 } else { 0 };

/// No frame of the interpreter or of a stub is larger.
const MAX_FRAME: u64 = 64 << 10;

/// The context of an interpreted frame is its method's address, with the index of its bytecode in the
/// bits from here on.
const INDEX_BIT: u32 = 48;

/// The registers of a caller.
#[derive(Clone, Copy)]
struct Sender {
    pc: u64,
    sp: u64,
    fp: u64,
}

type Found = Result<Sender, StepError>;

pub struct Vm {
    pub code: CodeCache,
    pub methods: Methods,
    pub major: u32,
    /// Where the stub through which C++ calls Java is returned to.
    pub call_stub: u64,
}

impl Vm {
    pub fn step(
        &mut self,
        memory: &Memory,
        unwinder: &mut Unwinder,
        kind: AddressKind,
        now: u64,
    ) -> Option<Stepped> {
        let mut context = 0;
        let sender = self
            .code
            .contains(unwinder.pc())
            .then(|| self.sender(memory, unwinder, kind, now, &mut context))?;
        Some(Stepped { context, result: sender.map(|it| unwinder.move_to(it.pc, it.sp, it.fp)) })
    }

    fn sender(
        &mut self,
        memory: &Memory,
        unwinder: &Unwinder,
        kind: AddressKind,
        now: u64,
        context: &mut u64,
    ) -> Found {
        let pc = unwinder.pc();
        let blob =
            self.code.find(memory, pc.wrapping_sub(kind as u64), now).ok_or(StepError::Invalid)?;
        let sender = match &blob.kind {
            _ if pc == self.call_stub => return by_frame_pointer(unwinder),
            Kind::Interpreter => self.interpreted(memory, unwinder, kind, now, context),
            _ if kind == AddressKind::Exact => {
                return self.interrupted(memory, unwinder, &blob, now);
            }
            Kind::Compiled(method) => {
                *context = original_pc(unwinder, method).unwrap_or(0);
                after(unwinder, whole(&blob))
            }
            Kind::Stubs if blob.frame_size == 0 => by_frame_pointer(unwinder),
            Kind::Stubs => after(unwinder, whole(&blob)),
        }?;
        let is_outwards = sender.sp > unwinder.stack_pointer() || kind == AddressKind::Exact;
        (is_outwards && self.is_returned_to(memory, sender.pc, now))
            .then_some(sender)
            .ok_or(StepError::Invalid)
    }

    fn is_returned_to(&mut self, memory: &Memory, address: u64, now: u64) -> bool {
        let has_call = |blob: Rc<Blob>| match &blob.kind {
            Kind::Compiled(method) => method.calls_before(address) || method.has_site(address),
            Kind::Interpreter | Kind::Stubs => true,
        };
        let inside = address.wrapping_sub(1);
        self.code.find(memory, inside, now).is_some_and(has_call)
            || self.code.read_again(memory, inside, now).is_some_and(has_call)
    }

    fn interpreted(
        &mut self,
        memory: &Memory,
        unwinder: &Unwinder,
        kind: AddressKind,
        now: u64,
        context: &mut u64,
    ) -> Found {
        let (sp, fp) =
            (unwinder.stack_pointer(), unwinder.frame_pointer().ok_or(StepError::Invalid)?);
        let register = |number| unwinder.register(number).filter(|_| kind == AddressKind::Exact);
        let slot = |distance| unwinder.try_read(fp.wrapping_sub(distance));
        let is_entering =
            |it: &u64| it.wrapping_sub(sp) < MAX_FRAME && !(IS_ARM && (sp..*it).contains(&fp));
        if let Some(sender_sp) = register(SENDER_SP_REGISTER).filter(is_entering) {
            let found = match (sp..sender_sp).contains(&fp) {
                true => vec![by_frame_pointer(unwinder)],
                false => vec![
                    after(unwinder, Pushed::NOTHING),
                    after(unwinder, Pushed::FRAME_POINTER),
                    in_register(unwinder),
                ],
            };
            return self
                .first_valid(memory, unwinder, found, now)
                .map(|it| Sender { sp: sender_sp, ..it });
        }
        let address = slot(METHOD)?;
        let method = self.methods.at(memory, address, now).filter(|_| address >> INDEX_BIT == 0);
        let bytecode = &method.as_ref().ok_or(StepError::Invalid)?.bytecode;
        // The frame has the bytecode only as of its last call. A native method has none.
        let current = [register(BYTECODE_REGISTER), slot(BYTECODE).ok()]
            .into_iter()
            .flatten()
            .find(|it| bytecode.contains(it));
        *context = address | current.map_or(0, |it| it - bytecode.start) << INDEX_BIT;
        Ok(Sender { sp: slot(SENDER_SP)?, ..by_frame_pointer(unwinder)? })
    }

    /// Code that was interrupted may have any part of its frame. The likeliest is tried first.
    fn interrupted(
        &mut self,
        memory: &Memory,
        unwinder: &Unwinder,
        blob: &Blob,
        now: u64,
    ) -> Found {
        let (pc, with) = (unwinder.pc(), |pushed| after(unwinder, pushed));
        let is_near = |fp: u64| fp.wrapping_sub(unwinder.stack_pointer()) < MAX_FRAME;
        let by_pointer =
            unwinder.frame_pointer().is_some_and(is_near).then(|| by_frame_pointer(unwinder));
        let frameless = [Pushed::NOTHING, Pushed::FRAME_POINTER].map(with);
        let Kind::Compiled(method) = &blob.kind else {
            let is_whole = blob.frame_size > 0 && blob.frame_complete.is_none_or(|it| pc >= it);
            let found = is_whole.then(|| with(whole(blob))).into_iter().chain(frameless);
            let saved = (1..=6).map(|words| with(Pushed { bytes: 8 * words, ..Pushed::NOTHING }));
            // C1's check of a subtype also has two arguments on the stack.
            let with_arguments =
                saved.clone().map(|it| it.map(|it| Sender { sp: it.sp + 16, ..it }));
            let found = found.chain(by_pointer).chain(saved).chain(with_arguments);
            return self.first_valid(memory, unwinder, found, now);
        };
        let likeliest = with(pushed(blob, method, pc).unwrap_or(whole(blob)));
        if likeliest.as_ref().is_err_and(|it| *it == StepError::EndOfCopy) {
            return likeliest;
        }
        // Slow paths push a few more words.
        let larger = (1..=4)
            .map(|words| with(Pushed { bytes: whole(blob).bytes + 8 * words, ..whole(blob) }));
        self.first_valid(
            memory,
            unwinder,
            [likeliest].into_iter().chain(frameless).chain(larger),
            now,
        )
    }

    /// The first sender that leads on. A stack is full of return addresses that earlier calls have
    /// left, but few of those are followed by more frames that fit.
    fn first_valid(
        &mut self,
        memory: &Memory,
        unwinder: &Unwinder,
        found: impl IntoIterator<Item = Found>,
        now: u64,
    ) -> Found {
        const TRIAL_STEPS: usize = 4;
        let mut leads_on = |mut sender: Sender| {
            let mut trial = unwinder.clone();
            for step in 0..TRIAL_STEPS {
                if sender.pc == self.call_stub {
                    break;
                } else if step == 0 && !self.is_returned_to(memory, sender.pc, now) {
                    return false;
                }
                trial.move_to(sender.pc, sender.sp, sender.fp);
                match self.sender(memory, &trial, AddressKind::Return, now, &mut 0) {
                    Ok(next) => sender = next,
                    Err(error) => return error == StepError::EndOfCopy,
                }
            }
            true
        };
        let mut error = StepError::Invalid;
        for sender in found {
            match sender {
                Ok(sender) if leads_on(sender) => return Ok(sender),
                Err(StepError::EndOfCopy) => error = StepError::EndOfCopy,
                _ => {}
            }
        }
        Err(error)
    }

    /// Appends what a frame of generated code ran. `is_unwound` says that its caller is known.
    pub fn name(
        &mut self,
        memory: &Memory,
        frame: NativeFrame,
        is_unwound: bool,
        now: u64,
        out: &mut Vec<Frame>,
    ) {
        let Some(blob) = self.code.find(memory, frame.offset, now) else {
            return out.push(Frame::Native(frame));
        };
        let before = out.len();
        match &blob.kind {
            Kind::Interpreter if frame.context != 0 => {
                let method = self.methods.at(memory, frame.context & ((1 << INDEX_BIT) - 1), now);
                out.extend(
                    method.map(|it| {
                        Frame::Source(it.frame(Some((frame.context >> INDEX_BIT) as u32)))
                    }),
                );
            }
            Kind::Compiled(method) => {
                let address = frame.context.checked_sub(1).unwrap_or(frame.offset);
                let frames = method.frames(address, (memory, &mut self.methods, self.major), now);
                out.extend(frames.iter().cloned().map(Frame::Source));
            }
            // It was building or leaving a frame, so the time is the caller's.
            Kind::Interpreter if is_unwound => return,
            Kind::Stubs if frame.offset + 1 == self.call_stub && before > 0 => return,
            _ => {}
        }
        if out.len() == before {
            out.push(Frame::Source(SourceFrame::new(blob.stub.clone(), None)));
        }
    }
}

fn whole(blob: &Blob) -> Pushed {
    Pushed { bytes: blob.frame_size.saturating_sub(8), has_frame_pointer: true }
}

fn after(unwinder: &Unwinder, pushed: Pushed) -> Found {
    if IS_ARM && pushed.bytes == 0 {
        return in_register(unwinder);
    }
    let slot = unwinder.stack_pointer().wrapping_add(pushed.bytes);
    let fp = match pushed.has_frame_pointer {
        true => unwinder.try_read(slot.wrapping_sub(8))?,
        false => unwinder.frame_pointer().unwrap_or(0),
    };
    Ok(Sender { pc: unwinder.try_read(slot)?, sp: slot.wrapping_add(8), fp })
}

fn in_register(unwinder: &Unwinder) -> Found {
    let pc = unwinder.register(RETURN_REGISTER).ok_or(StepError::Invalid)?;
    Ok(Sender { pc, sp: unwinder.stack_pointer(), fp: unwinder.frame_pointer().unwrap_or(0) })
}

fn by_frame_pointer(unwinder: &Unwinder) -> Found {
    let record = unwinder.frame_pointer().ok_or(StepError::Invalid)?;
    // The stub that checks a method on entry pushes a -1 before its frame pointer.
    let has_cookie = unwinder.read(record.wrapping_add(8)) == Some(u64::MAX);
    let slot = record.wrapping_add(if has_cookie { 16 } else { 8 });
    Ok(Sender {
        pc: unwinder.try_read(slot)?,
        sp: slot.wrapping_add(8),
        fp: unwinder.try_read(record)?,
    })
}

/// Where a frame would have been returned to, if its method has been deoptimized.
fn original_pc(unwinder: &Unwinder, method: &Compiled) -> Option<u64> {
    let is_replaced = method.deopt_handlers.contains(&unwinder.pc());
    is_replaced.then(|| unwinder.read(unwinder.stack_pointer().wrapping_add(method.original_pc)))?
}
