use super::frame::split_rest;
use super::header::Header;

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

/// The line's comm, pid, tid, cpu, time, period and event.
fn fields(line: &str) -> String {
    let line = line.as_bytes();
    let it = Header::timed(line).or(Header::untimed(line)).unwrap_or_else(|| Header::bare(line));
    let ids = [it.pid, it.tid, it.cpu].map(|id| id.map(i64::from));
    let numbers = ids.into_iter().chain([it.time, it.period]);
    let numbers: Vec<_> = numbers.map(|it| it.map_or("-".into(), |it| it.to_string())).collect();
    format!("{}|{}|{}", text(it.comm), numbers.join(" "), text(it.event.unwrap_or(b"-")))
}

#[test]
fn a_thread_may_be_called_anything() {
    for comm in ["a", "FS Broker 5906", "pool [001]", "7/8", "1.5: x", "io: 3", "12", ":12", "U"] {
        let timed = format!("{comm:>16}  4321 [002] 7.000001:     250000 cycles:u: ");
        assert_eq!(fields(&timed), format!("{comm}|- 4321 2 7000001000 250000|cycles:u"));
        let untimed = format!("{comm}  4321 cycles:");
        assert_eq!(fields(&untimed), format!("{comm}|- 4321 - - -|cycles"));
    }
}

#[test]
fn any_field_may_be_missing() {
    for (line, expected) in [
        ("app 1/2 3.000000004: cycles:", "app|1 2 - 3000000004 -|cycles"),
        ("app 2 1.5: 9 a:", "app|- 2 - 1500000000 9|a"),
        ("app\t2 [001] 1.5:\t\t9 a:", "app|- 2 1 1000005000 9|a"),
        ("app     2     250000 cycles:", "app|- 2 - - 250000|cycles"),
        ("app     250000 cycles:", "app|- - - - 250000|cycles"),
        ("app 2 [001] 7 cycles:", "app|- 2 1 - 7|cycles"),
        ("app 2 [001] K     1.000000: cycles:", "app|- 2 1 1000000000 -|cycles"),
        ("app 2 2024-01-02 03:04:05.678901 1.000000: a:", "app|- 2 - 1000000000 -|a"),
        (" 1.000000:          5 raw 0x1a:", "|- - - 1000000000 5|raw 0x1a"),
        (" 1.000000:            401000 main", "|- - - 1000000000 -|-"),
        (":-1 -1/-1 [-01] 1.000000: a:", ":-1|-1 -1 - 1000000000 -|a"),
        ("app     2            401000 main", "app|- 2 - - -|-"),
    ] {
        assert_eq!(fields(line), expected, "{line}");
    }
}

#[test]
fn the_frame_is_found_among_other_fields() {
    let frame = "ffffffff81000010 f(int, char) const+0x4 (/opt/my (old) app)";
    for (before, after) in [
        ("", ""),
        ("8,0 R 4096 () 57 + 8 [fio]", ""),
        ("7ffc00001000 stack (/a)", ""),
        ("", " 0x1(/a)/0x2(/a)/P/-/-/4/"),
        ("", " =>           401000 g (/a)"),
        ("", " ABI:2    AX:0x1"),
    ] {
        let rest = format!(" {before} {frame}{after}");
        let (trace, found) = split_rest(rest.as_bytes());
        assert_eq!((text(trace), found.map(text)), (before, Some(frame)));
    }
    let trace = " skb ffff888100000000 len 5";
    assert_eq!(split_rest(trace.as_bytes()), (trace.trim().as_bytes(), None));
}
