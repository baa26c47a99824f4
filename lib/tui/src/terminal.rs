//! Takes the terminal over, draws on it, and gives it back as it was.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

/// Switch to and from the alternate screen, with its cursor and its wrapping of lines.
const ENTER: &[u8] = b"\x1b[?1049h";
const LEAVE: &[u8] = b"\x1b[0m\x1b[r\x1b[?7h\x1b[?1049l\x1b[?25h";

/// Undoes what other programs' output may have set: a style, a character set, a cursor, wrapping.
const RESET: &[u8] = b"\x1b[0m\x0f\x1b(B\x1b[?25l\x1b[?7l";

/// The terminal that keys come from and the screen goes to. Dropping it restores it.
pub struct Terminal {
    keys: File,
    out: File,
    /// The modes to go back to, while it is taken over.
    modes: Option<Termios>,
    /// What the screen has, unless something else may have written to it.
    shown: Option<Buffer>,
    is_closed: Arc<AtomicBool>,
}

pub type LastResort = Box<dyn Fn() + Send + Sync>;

impl Terminal {
    /// This process's terminal, if standard output is one that can show a screen.
    pub fn find() -> Option<Self> {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        if !io::stdout().is_terminal() || is_dumb {
            return None;
        }
        // The choice that crossterm makes to read keys.
        let keys = match io::stdin().is_terminal() {
            true => io::stdin().as_fd().try_clone_to_owned().ok()?.into(),
            false => File::options().read(true).write(true).open("/dev/tty").ok()?,
        };
        let out = io::stdout().as_fd().try_clone_to_owned().ok()?.into();
        Some(Self { keys, out, modes: None, shown: None, is_closed: Arc::default() })
    }

    /// Takes it over. Doing so again mends what other programs did to its modes and its screen.
    pub(crate) fn enter(&mut self) -> io::Result<()> {
        if self.is_closed.load(Ordering::SeqCst) {
            return Ok(());
        }
        let mut modes = match &self.modes {
            Some(modes) => modes.clone(),
            None => {
                // In the background this stops the process, before it reads another job's modes.
                rustix::termios::tcdrain(&self.keys)?;
                let modes = tcgetattr(&self.keys)?;
                self.out.write_all(ENTER)?;
                self.modes.insert(modes).clone()
            }
        };
        modes.make_raw();
        self.shown = None;
        Ok(tcsetattr(&self.keys, OptionalActions::Now, &modes)?)
    }

    /// Once it has been taken over: a function that gives it back for good, and allocates nothing.
    pub(crate) fn last_resort(&self) -> io::Result<LastResort> {
        let (keys, out, modes) =
            (self.keys.try_clone()?, self.out.try_clone()?, self.modes.clone());
        let (ours, nowhere) =
            (self.out.as_raw_fd(), File::options().write(true).open("/dev/null")?);
        let is_closed = Arc::clone(&self.is_closed);
        Ok(Box::new(move || {
            let Some(modes) = modes.as_ref().filter(|_| !is_closed.swap(true, Ordering::SeqCst))
            else {
                return;
            };
            // SAFETY: `ours` is open until `is_closed` is set. Another thread may be drawing on it.
            unsafe { libc::dup2(nowhere.as_raw_fd(), ours) };
            drop((&out).write_all(LEAVE));
            tcsetattr(&keys, OptionalActions::Now, modes).ok();
        }))
    }

    /// Nothing can be done about a terminal that has gone.
    pub(crate) fn leave(&mut self) {
        if let Some(modes) = self.modes.take() {
            drop(self.out.write_all(LEAVE));
            tcsetattr(&self.keys, OptionalActions::Now, &modes).ok();
        }
    }

    /// Stops this process, or its whole pipeline, until the shell continues it.
    pub(crate) fn suspend(&mut self, whole_group: bool) -> io::Result<()> {
        self.leave();
        // SIGSTOP would need no change of handler, but also stops a job that no shell can continue.
        // SAFETY: all zeros is the default action, and the old one is put back as it was.
        unsafe {
            let (usual, mut ours): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            libc::sigaction(libc::SIGTSTP, &raw const usual, &raw mut ours);
            libc::kill(if whole_group { 0 } else { libc::getpid() }, libc::SIGTSTP);
            libc::sigaction(libc::SIGTSTP, &raw const ours, std::ptr::null_mut());
        }
        self.enter()
    }

    pub(crate) fn draw(&mut self, paint: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        let size = tcgetwinsize(&self.out).ok().filter(|it| it.ws_col > 0 && it.ws_row > 0);
        let (width, height) = size.map_or((80, 24), |it| (it.ws_col, it.ws_row));
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
        paint(&mut buffer);
        let mut bytes = Vec::new();
        // Writing over every cell does not flicker, as clearing them first would.
        let shown = self.shown.take().filter(|it| it.area == buffer.area).unwrap_or_else(|| {
            bytes.extend(RESET);
            Buffer::filled(buffer.area, Cell::new("\u{fffe}"))
        });
        let changes = shown.diff(&buffer);
        if !changes.is_empty() {
            CrosstermBackend::new(&mut bytes).draw(changes.into_iter())?;
        }
        if !bytes.is_empty() && height > 2 {
            // Below the region that scrolls, other programs' output spoils only the last line.
            write!(bytes, "\x1b[1;{}r\x1b[{height};1H", height - 1)?;
        }
        self.shown = Some(buffer);
        self.out.write_all(&bytes)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.leave();
        self.is_closed.store(true, Ordering::SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    use rustix::termios::LocalModes;

    use super::*;

    #[test]
    fn a_panic_while_drawing_restores_the_terminal() {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
        let mut master = File::from(openpt(flags).unwrap());
        unlockpt(&master).unwrap();
        let peer = || File::from(ioctl_tiocgptpeer(&master, flags).unwrap());
        let (watched, keys, out) = (peer(), peer(), peer());
        let echoes = || tcgetattr(&watched).unwrap().local_modes.contains(LocalModes::ECHO);
        let panic = catch_unwind(AssertUnwindSafe(|| {
            let mut terminal =
                Terminal { keys, out, modes: None, shown: None, is_closed: Arc::default() };
            terminal.enter().unwrap();
            terminal.draw(|_| std::panic::resume_unwind(Box::new(echoes())))
        }));
        assert_eq!(panic.unwrap_err().downcast_ref(), Some(&false));
        assert!(echoes());
        let mut written = vec![0; ENTER.len() + LEAVE.len()];
        master.read_exact(&mut written).unwrap();
        assert_eq!(written, [ENTER, LEAVE].concat());
    }
}
