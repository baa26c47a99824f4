//! Runs a shell line on a terminal of its own, types keys, and waits for what the screen shows.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, ioctl_tiocsctty, kill_process_group, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::support::*;

pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const RIGHT: &str = "\x1b[C";
pub const LEFT: &str = "\x1b[D";
/// As terminals spell it when nothing may be taken for the start of another key.
pub const ESC: &str = "\x1b[27u";

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Pty {
    master: File,
    shell: Child,
    parser: vt100::Parser,
    /// All that was written to the terminal.
    pub bytes: Vec<u8>,
}

fn squeezed(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Pty {
    /// On 80 by 24. The shell then prints the line's status, and stays until this is dropped.
    pub fn start(shell: &Shell, line: &str) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(openpt(flags).unwrap());
        unlockpt(&master).unwrap();
        tcsetwinsize(&master, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let peer = || ioctl_tiocgptpeer(&master, flags).unwrap();
        let binaries = Path::new(env!("CARGO_BIN_EXE_pview")).parent().unwrap();
        let mut command = Command::new("bash");
        command
            .args(["-o", "pipefail", "-c", &format!("{line}\necho \"status $?.\"; read")])
            .current_dir(shell.path("."))
            .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
            .env("XDG_CACHE_HOME", shell.path("cache"))
            .env("XDG_CONFIG_HOME", shell.path("config"))
            .env("TERM", "xterm-256color")
            .env_remove("DEBUGINFOD_URLS")
            .env_remove("NO_COLOR")
            .stdin(peer())
            .stdout(peer())
            .stderr(peer());
        let take_terminal = || Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?);
        // SAFETY: it makes two system calls, which are safe after a fork.
        let shell = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();
        Self { master, shell, parser: vt100::Parser::default(), bytes: Vec::new() }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.parser.screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&self.master, size).unwrap();
        self
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    /// Each with single spaces.
    pub fn lines(&self) -> Vec<String> {
        self.screen().rows(0, self.screen().size().1.get()).map(|row| squeezed(&row)).collect()
    }

    pub fn has(&self, text: &str) -> bool {
        self.lines().join("\n").contains(text)
    }

    /// The text of the view that is in reverse video.
    pub fn selected(&self) -> String {
        let (rows, columns) = self.screen().size();
        let places =
            (2..rows.get() - 1).flat_map(|row| (0..columns.get()).map(move |column| (row, column)));
        let cells = places.filter_map(|(row, column)| self.screen().cell(row, column));
        let texts = cells
            .filter(|cell| cell.inverse())
            .map(|it| if it.has_contents() { it.contents() } else { " " });
        squeezed(&texts.collect::<String>())
    }

    /// Reads until the condition holds and nothing more is on its way.
    #[track_caller]
    pub fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) -> &mut Self {
        let (began, moment) = (Instant::now(), Timespec { tv_sec: 0, tv_nsec: 10_000_000 });
        loop {
            let mut chunk = [0; 1 << 16];
            let is_ready =
                poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&moment)) == Ok(1);
            let length = if is_ready { self.master.read(&mut chunk).unwrap_or(0) } else { 0 };
            self.parser.process(&chunk[..length]);
            self.bytes.extend(&chunk[..length]);
            if length == 0 && holds(self) {
                return self;
            }
            assert!(began.elapsed() < PATIENCE, "waited for {what}:\n{}", self.screen().contents());
        }
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.until(text, |it| it.has(text))
    }

    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        self.until(&format!("no {text}"), |it| !it.has(text))
    }

    #[track_caller]
    pub fn selects(&mut self, text: &str) -> &mut Self {
        self.until(&format!("the cursor on {text}"), |it| it.selected().contains(text))
    }

    #[track_caller]
    pub fn assert_restored(&mut self) {
        let modes = tcgetattr(&self.master).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG));
        assert!(!self.screen().alternate_screen() && !self.screen().hide_cursor());
    }

    /// Waits for the whole line to end, with the terminal as it was.
    #[track_caller]
    pub fn ends_with(&mut self, status: i32) -> &mut Self {
        self.until("the end", |it| {
            it.lines().iter().any(|line| line.contains("status ") && line.ends_with('.'))
        });
        assert!(self.has(&format!("status {status}.")), "{}", self.screen().contents());
        self.assert_restored();
        self
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.shell), Signal::KILL).ok();
        self.shell.wait().ok();
    }
}
