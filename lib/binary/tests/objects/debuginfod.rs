//! The debuginfod client, against elfutils' server and against bad ones, all on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use perfpipe_binary::{Debuginfod, Finder, Miss, Search, Stores};

use crate::support::*;

fn client(folder: &Folder, port: Option<u16>, timeout: Duration) -> Finder {
    let debuginfod = Debuginfod {
        urls: Vec::from_iter(port.map(|port| format!("http://127.0.0.1:{port}/"))),
        cache: folder.path("client"),
        timeout: Some(timeout),
        retry_limit: 2,
        ..Debuginfod::default()
    };
    Finder::with_stores(
        Search::default(),
        Stores { debuginfod: Some(debuginfod), ..Stores::default() },
    )
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

const TIMEOUT: Duration = Duration::from_secs(10);

#[test]
fn fetches_the_object_and_its_debug_file() {
    require!("gcc", "debuginfod");
    let folder = Folder::with_hot("");
    let sample = folder.sample();
    folder.sh("mkdir served; objcopy --only-keep-debug hot served/hot.debug; strip hot -o served/hot; rm hot");
    let port = listen().1;
    let mut command = Command::new("debuginfod");
    command.args(["-F", "-d", ":memory:", "-p", &port.to_string()]).arg(folder.path("served"));
    let server = Server(
        command
            .env_remove("DEBUGINFOD_URLS")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );

    // The server answers before it has scanned its folder, and a miss is remembered.
    let started = Instant::now();
    while !client(&folder, Some(port), TIMEOUT)
        .names(&sample.0, FULL)
        .is_ok_and(|names| !names.is_stripped())
    {
        assert!(started.elapsed() < 2 * TIMEOUT, "the server never had the files");
        folder.sh("rm -rf client");
        std::thread::sleep(Duration::from_millis(100));
    }
    drop(server);
    assert_fully_named(&client(&folder, None, TIMEOUT), &sample);
    assert!(folder.path("client").join(sample.0.build_id.unwrap()).join("debuginfo").is_file());
}

#[test]
fn a_silent_server_costs_one_time_out() {
    require!("gcc");
    let folder = Folder::with_hot("-s");
    let (listener, port) = listen();
    let finder = client(&folder, Some(port), Duration::from_millis(200));
    for _ in 0..3 {
        assert!(finder.names(&folder.id("hot"), FULL).unwrap().is_stripped());
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn another_build_from_a_server_is_refused() {
    require!("gcc");
    let folder = Folder::with_hot("");
    let id = folder.id("hot");
    folder.sh("gcc -O0 hot.c -o other; rm hot");
    let (body, (listener, port)) = (std::fs::read(folder.path("other")).unwrap(), listen());
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let request = Vec::from_iter(
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()),
        );
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
        stream.write_all(&body).unwrap();
        request
    });
    assert_eq!(client(&folder, Some(port), TIMEOUT).names(&id, FULL).err(), Some(Miss::NotFound));
    assert_eq!(
        server.join().unwrap()[0],
        format!("GET /buildid/{}/executable HTTP/1.1", id.build_id.unwrap())
    );
    assert_eq!(folder.sh("find client -type f"), "");
}
