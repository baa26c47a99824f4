//! The columns `field` and `loop_vector_bits`, against programs whose answers are known.

use std::collections::BTreeSet;

use super::*;

const ARM: &str = "clang --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib";

/// The fields of each function of `lib.so`.
fn fields(rows: &[Value], sym: &str) -> String {
    let all: BTreeSet<String> = runs(of(rows, sym), "field").into_iter().collect();
    Vec::from_iter(all).join(" ")
}

fn listed(shell: &Shell, build: &str) -> Vec<Value> {
    shell.run(&format!("{build} -g -o lib.so"));
    shell.rows("pannotate -q --binary lib.so")
}

fn check_c(compiler: &str) {
    let shell = Shell::new();
    for level in 1..=3 {
        let rows = listed(&shell, &format!("{compiler} -O{level} -shared -fPIC $F/fields.c"));
        for (sym, expected) in [
            ("chase", "node.next node.payload payload.weight"),
            ("keys", "node.key table.length table.nodes"),
            ("count", "table.counts"),
            ("nested", "node.payload payload.at.y"),
            ("flexible", "blob.items"),
            ("through_void", "node.key"),
            ("global", "statistics.misses"),
            ("of_union", "boxed.value"),
            ("local", "payload.weight"),
            ("after_header", ""),
            ("by_bytes", ""),
            ("plain", ""),
            ("either", ""),
            ("direct", "arrays.middle"),
        ] {
            // One `ldp` loads two members, and has the name of the first.
            let is_second =
                |it: &&str| compiler == ARM && ["node.payload", "table.nodes"].contains(it);
            let without_seconds =
                |all: &str| Vec::from_iter(all.split(' ').filter(|it| !is_second(it))).join(" ");
            assert_eq!(
                without_seconds(&fields(&rows, sym)),
                without_seconds(expected),
                "{sym}, by {compiler} -O{level}"
            );
        }
        for sym in ["previous", "popped", "backwards"] {
            let found = fields(&rows, sym);
            assert!(!found.contains("before") && !found.contains("after"), "{compiler}: {found}");
        }
        assert!(runs(of(&rows, "greeting"), "text").concat().contains("\"hello\""), "{compiler}");
        // Arm has a packed conversion.
        for sym in ["scalar", if compiler == ARM { "scalar" } else { "converted" }] {
            assert_eq!(runs(of(&rows, sym), "loop_vector_bits"), ["0"], "{compiler} -O{level}");
        }
        for sym in ["packed", "masked"].into_iter().filter(|_| level == 3) {
            assert_eq!(runs(of(&rows, sym), "loop_vector_bits"), ["128"], "{sym}, by {compiler}");
        }
    }
}

#[test]
fn members_are_named_in_code_of_gcc() {
    check_c("gcc");
    check_c("g++ -x c++");
}

#[test]
fn members_are_named_in_code_of_clang() {
    need!(works("clang --version"), "clang");
    check_c("clang");
    check_c("clang -x c++");
}

#[test]
fn members_are_named_in_arm_code() {
    need!(works("clang --version && ld.lld --version"), "clang and lld, for aarch64");
    check_c(ARM);
}

#[test]
fn members_are_named_through_vectors_bases_and_templates() {
    let shell = Shell::new();
    for compiler in ["g++", "clang++"].into_iter().filter(|it| works(&format!("{it} --version"))) {
        for level in 1..=3 {
            let rows = listed(&shell, &format!("{compiler} -O{level} -shared -fPIC $F/fields.cc"));
            let expected = "Circle.radius vector._M_impl._M_finish vector._M_impl._M_start";
            // A packed load of the radius may begin at the member before it.
            let found = fields(&rows, "areas");
            assert_eq!(found.trim_start_matches("Circle.id "), expected, "{compiler} -O{level}");
            assert_eq!(fields(&rows, "inherited"), "Circle.id Holder.held", "{compiler} -O{level}");
        }
    }
}

#[test]
fn rust_has_its_members_and_its_loops_lead_to_its_own_lines() {
    let shell = Shell::new();
    for level in 1..=3 {
        let build =
            format!("rustc --edition 2024 --crate-type cdylib -C opt-level={level} $F/fields.rs");
        shell.run(&format!("{build} -g -o lib.so"));
        let rows = shell.rows("pannotate -q --binary lib.so -s masses -s chase");
        assert_eq!(fields(&rows, "chase"), "Node.key Node.next", "{level}");
        let masses = fields(&rows, "masses");
        assert!(masses.starts_with("Particle.mass World.particles.buf"), "{masses}");
        let loops = runs(of(&rows, "masses"), "loop_lines");
        assert!(
            !loops.is_empty() && loops.iter().all(|it| it.starts_with("fields.rs:19 (")),
            "{loops:?}"
        );
    }
}

#[test]
fn wider_vectors_show_in_the_listing_and_the_report() {
    need!(IS_X86, X86);
    let shell = Shell::new();
    shell.run("gcc -O3 -mavx2 -g -shared -fPIC $F/fields.c -o lib.so");
    let listing = shell.out("pannotate --binary lib.so -s packed -s scalar | prender");
    assert!(
        listing.contains("loop: 256-bit vectors") && listing.contains("loop: scalar"),
        "{listing}"
    );
    let report =
        "pannotate --binary lib.so -s packed | pfilter 'loop_depth > 0' | pagg -k sym,loop";
    assert_eq!(shell.cells(report, "loop_vector_bits"), ["256"]);
}

#[test]
fn a_register_with_a_piece_of_a_struct_has_that_members_name() {
    need!(IS_X86, X86);
    let shell = Shell::new();
    let source = "struct span { char *data; long length; };
                  long sum(struct span span) { long all = 0; for (long i = 0; i < span.length; i++) all += span.data[i] * i; return all; }";
    shell.write("span.c", source);
    let legends = runs(&listed(&shell, "gcc -O2 -shared -fPIC span.c"), "legend").join("; ");
    assert!(legends.contains("span.length = %") && !legends.contains("span = "), "{legends}");
}

#[test]
fn a_stack_slot_has_no_field_above_its_variables_declaration() {
    let shell = Shell::new();
    shell.write(
        "slots.cc",
        "struct Order { long price, amount; }; struct Tax { long rate, base; };
        void add(const Order &); void apply(Tax *);
        void shop(long n) {
            for (long i = 0; i < n; i++) add({i, n});
            Tax tax = {n, 2 * n};
            apply(&tax);
        }",
    );
    let rows = listed(&shell, "g++ -O2 -shared -fPIC slots.cc");
    let has_tax = |line: i64| {
        let mut own = rows.iter().filter(|it| it["line"] == line && it["sym"] == "shop(long)");
        own.any(|it| text(&it["field"]).starts_with("Tax.") || text(&it["text"]).contains("tax("))
    };
    assert_eq!([4, 5].map(has_tax), [false, true]);
}
