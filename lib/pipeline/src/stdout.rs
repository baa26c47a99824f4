//! Standard output, whose reader may leave.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::thread;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::context::Context;

/// A quarter more is lost to waking the other side with the default of 64 KiB.
const PIPE_SIZE: usize = 1 << 20;

/// Standard output without Rust's line buffer.
pub struct Stdout {
    pub file: File,
    context: Context,
}

impl Stdout {
    /// The context is told when the reader leaves, even if nothing is being written.
    pub fn open(context: &Context) -> Result<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        // This fails on anything but a pipe, and on a pipe over the user's quota.
        let _ = rustix::pipe::fcntl_setpipe_size(&file, PIPE_SIZE);
        let watcher = context.clone();
        thread::Builder::new().name("watch".into()).spawn(move || {
            // A poll holds the pipe open, so it must end now and then for `close` to work.
            let (stdout, moment) = (io::stdout(), Timespec { tv_sec: 0, tv_nsec: 20_000_000 });
            let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
            while !watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP) {
                let _ = poll(&mut watched, Some(&moment));
            }
            watcher.note_reader_left();
        })?;
        Ok(Self { file, context: context.clone() })
    }

    /// Lets the next program see the end of its input while this process lives on.
    pub fn close() -> Result<()> {
        Ok(rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?)
    }

    pub fn metadata() -> io::Result<Metadata> {
        File::from(io::stdout().as_fd().try_clone_to_owned()?).metadata()
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect_err(|error| {
            if error.kind() == io::ErrorKind::BrokenPipe {
                self.context.note_reader_left();
            }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
