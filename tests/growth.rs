//! Cost follows the rows of a recording, not its batches or its events.

use crate::support::*;

const TIME: &str = "GNU time";

fn peak_kilobytes(shell: &Shell, line: &str) -> u64 {
    shell.out(&format!("env time -f %M -o peak {line} && cat peak")).trim().parse().unwrap()
}

#[test]
fn tiny_batches_cost_what_their_rows_cost() {
    need!(works("env time -f %M true"), TIME);
    let shell = Shell::with_rows(&[sample("main work leaf", 1, 7)]);
    shell.run(
        "pfilter '' in | cat > slow; for _ in $(seq 13); do cat slow slow > twice; mv twice slow; done
         pfilter '' slow --to jsonl | pfilter '' -o packed",
    );
    for name in ["out.parquet", "out.arrow"] {
        // Through a pipe, the batches come as a live recording's do.
        let [slow, packed] = ["slow", "packed"].map(|input| {
            let peak = peak_kilobytes(&shell, &format!("pfilter '' -o {name} < <(cat {input})"));
            assert_eq!(sum(&shell.rows(&format!("pagg {name}")), "count"), 1 << 13);
            (peak, shell.path(name).metadata().unwrap().len())
        });
        assert!(slow.0 < packed.0 + 30_000 && slow.1 < 4 * packed.1, "{name}: {slow:?} {packed:?}");
    }
}

#[test]
fn a_page_of_many_events_costs_what_its_rows_cost() {
    need!(works("env time -f %M true"), TIME);
    let [few, many] = [3, 300].map(|events| {
        let row = |index: i64| {
            let mut row = sample(&format!("main f{index}"), 1, 1);
            (row["event"], row["time"]) = (format!("e{}", index % events).into(), index.into());
            row
        };
        let shell = Shell::with_rows(&(0..20_000).map(row).collect::<Vec<_>>());
        peak_kilobytes(&shell, "prender in -o page.html")
    });
    assert!(many < 2 * few, "{many} kB, and {few} kB with 3 events");
}

#[test]
fn children_share_the_mappings_of_their_parent() {
    need!(can_sample(), SAMPLING);
    need!(works("env time -f %M true"), TIME);
    let shell = Shell::new();
    shell.build("cc -O1 -o mappings $F/mappings.c");
    let [few, many] = [10, 2000].map(|children| {
        peak_kilobytes(
            &shell,
            &format!("psample -e cpu-clock -o out -- ./mappings 6000 {children}"),
        )
    });
    assert!(many < few + 30_000, "{many} kB, and {few} kB with 10 children");
}
