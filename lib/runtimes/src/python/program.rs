//! The BPF program that copies the sampled thread's frames. `threads.rs` does the same from outside.

use super::layout::{Layout, MAX_FRAME_SIZE};
use super::raw::{CODE_MASK, FACTOR, MAX_FRAMES, MAX_THREADS, RECORD_SIZE};
use crate::bpf::assembler::Operation::{Add, And, Move, Multiply, Or, ShiftLeft};
use crate::bpf::assembler::Test::{AtLeast, Equal, NotEqual};
use crate::bpf::assembler::*;
use crate::bpf::{BUFFER_SIZE, Capturer, ENTRY_ADDRESS, ENTRY_DEVICE, ENTRY_INODE, IDS};

/// Places on the program's stack.
const CONTEXT: i16 = -16;
/// The thread's id in the process's own namespace.
const OWN_ID: i16 = -24;
const WORD: i16 = -32;
const THREAD: i16 = -40;
const IDENTITY: i16 = -72;
const FRAME: i16 = IDENTITY - MAX_FRAME_SIZE as i16;

/// The record that is being built.
const BUFFER: Register = R9;

const END: usize = (1 + MAX_FRAMES) * RECORD_SIZE;
const _: () = assert!(END <= BUFFER_SIZE);

pub fn assemble(layout: &Layout, capturer: &Capturer) -> Vec<u8> {
    let mut code = Assembler::default();
    let [same_namespace, walk, done] = [(); 3].map(|()| code.label());
    code.store(8, FP, CONTEXT, R1);
    capturer.find_process(&mut code, done);
    code.load(8, R7, R0, ENTRY_ADDRESS).load(8, R1, FP, IDS).store(8, FP, OWN_ID, R1);
    code.load(8, R1, R0, ENTRY_DEVICE).load(8, R2, R0, ENTRY_INODE);
    code.jump_if(R2, Equal, 0, same_namespace).address(R3, FP, OWN_ID.into());
    code.with_constant(Move, R4, 8).call(Helper::IdsInNamespace).jump_if(R0, NotEqual, 0, done);

    code.place(same_namespace).with_constant(Move, R6, 0).store(8, FP, WORD, R6);
    code.look_up(&capturer.buffer, WORD).jump_if(R0, Equal, 0, done).copy(BUFFER, R0);
    code.store(8, BUFFER, 0, R7).store(8, BUFFER, 8, R6);
    find_thread(&mut code, layout, capturer, walk);
    code.place(walk);
    copy_frames(&mut code, layout);

    const THIS_CPU: u64 = 0xffff_ffff;
    code.store(8, BUFFER, 16, R8).load(8, R1, FP, CONTEXT).map(R2, &capturer.outputs);
    code.set(R3, THIS_CPU).copy(R4, BUFFER).copy(R5, R6).call(Helper::PerfEventOutput);
    code.place(done).keep_sample();
    code.finish()
}

/// Reads a word of the process, or 0.
fn read(code: &mut Assembler, to: Register, base: Register, offset: u64) {
    code.read_user(WORD, 8, base, offset).load(8, to, FP, WORD);
}

/// Takes `_PyRuntime` in R7, and goes to `found` with the thread's frame in R8, which may be 0.
fn find_thread(code: &mut Assembler, layout: &Layout, capturer: &Capturer, found: Label) {
    let [search, next, is_thread, other, none] = [(); 5].map(|()| code.label());
    // The state that served last time nearly always does again.
    code.look_up(&capturer.threads, IDS).jump_if(R0, Equal, 0, search).load(8, R8, R0, 0);
    current_frame(code, layout, search);
    code.copy(R8, R0).jump(found);

    // R7 is the next interpreter, R8 a thread state, and R6 counts.
    code.place(search);
    read(code, R7, R7, layout.interpreters);
    code.with_constant(Move, R8, 0);
    code.place(next).with_constant(Add, R6, 1).jump_if(R6, AtLeast, MAX_THREADS as i32, none);
    code.jump_if(R8, NotEqual, 0, is_thread).jump_if(R7, Equal, 0, none);
    read(code, R8, R7, layout.threads);
    read(code, R7, R7, layout.next_interpreter);
    code.jump(next).place(is_thread);
    current_frame(code, layout, other);
    code.store(8, FP, THREAD, R8).copy(R8, R0).map(R1, &capturer.threads);
    code.address(R2, FP, IDS.into()).address(R3, FP, THREAD.into()).with_constant(Move, R4, 0);
    code.call(Helper::MapUpdate).jump(found).place(other);
    read(code, R8, R8, layout.next_thread);
    code.jump(next).place(none).with_constant(Move, R8, 0);
}

/// Takes a thread state in R8, and gives its frame in R0. It goes to `other` if the state is another
/// thread's, or runs nothing.
fn current_frame(code: &mut Assembler, layout: &Layout, other: Label) {
    read(code, R0, R8, layout.thread_id.field);
    if let Some(offset) = layout.thread_id.in_pthread {
        read(code, R0, R0, offset);
    }
    code.load(4, R0, FP, WORD).load(4, R1, FP, OWN_ID).jump_if_different(R0, R1, other);
    code.copy(R0, R8);
    if let Some(offset) = layout.cframe {
        read(code, R0, R8, offset);
        code.store(8, BUFFER, 8, R0);
    }
    read(code, R0, R0, layout.current_frame);
    code.jump_if(R0, Equal, 0, other);
}

/// Takes the innermost frame in R8, where it leaves the first that it has not read. R6 is then the
/// size of the record.
fn copy_frames(code: &mut Assembler, layout: &Layout) {
    let [next, end] = [(); 2].map(|()| code.label());
    let field = |offset: u64| FRAME + offset as i16;
    code.with_constant(Move, R6, RECORD_SIZE as i32);
    code.place(next).jump_if(R8, Equal, 0, end).jump_if(R6, AtLeast, END as i32, end);
    code.read_user(FRAME, layout.frame_size(), R8, 0).jump_if(R0, NotEqual, 0, end);
    code.copy(R7, BUFFER).with_register(Add, R7, R6).store(8, R7, 0, R8);
    code.load(layout.instruction_size(), R0, FP, field(layout.instruction)).store(8, R7, 16, R0);
    code.load(8, R0, FP, field(layout.code)).with_constant(And, R0, CODE_MASK).store(8, R7, 8, R0);

    code.read_user(IDENTITY, 32, R0, layout.identity()).load(8, R0, FP, IDENTITY);
    for word in 1..4 {
        code.with_constant(Multiply, R0, FACTOR).load(8, R1, FP, IDENTITY + 8 * word);
        code.with_register(Add, R0, R1);
    }
    code.with_constant(ShiftLeft, R0, 8);
    if let Some(marker) = layout.marker {
        code.load(1, R1, FP, field(marker)).with_register(Or, R0, R1);
    }
    code.store(8, R7, 24, R0).load(8, R8, FP, field(layout.previous));
    code.with_constant(Add, R6, RECORD_SIZE as i32).jump(next).place(end);
}
