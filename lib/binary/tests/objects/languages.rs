//! The names of C++, Rust and Go.

use perfpipe_binary::Detail;

use crate::support::*;

#[test]
fn cpp_names_are_full() {
    require!("g++");
    let folder = Folder::with_shapes();
    let mangled = "_ZN6shapes4Grid4fillEPKcj";
    let offset = folder.offset("shapes", mangled);
    for (demangle, expected) in
        [(true, folder.sh(&format!("c++filt {mangled}")).trim()), (false, mangled)]
    {
        let location = folder.names("shapes", Detail { demangle, ..FULL }).lookup(offset);
        assert_eq!(symbol_name(&location), Some(expected));
        assert_eq!(location.frames.last().unwrap().function.as_deref(), Some(expected));
    }
}

#[test]
fn both_rust_manglings_and_clones() {
    require!("gcc");
    let cases = [
        ("_ZN5words5count17h0123456789abcdefE", "words::count", "words::count"),
        ("_ZN5words4main17h0123456789abcdefE.llvm.123", "words::main", "words::main"),
        ("_RNvCs1234_5words5count", "words::count", "words::count"),
        ("work.isra.0", "work.isra.0", "work"),
        ("_Z4worki.cold", "work(int) [clone .cold]", "work(int)"),
    ];
    let folder = Folder::new();
    let define = |(index, (raw, ..)): (usize, &(&str, &str, &str))| {
        format!("int f{index}(void) __asm__(\"{raw}\"); int f{index}(void) {{ return {index}; }}\n")
    };
    std::fs::write(folder.path("named.c"), String::from_iter(cases.iter().enumerate().map(define)))
        .unwrap();
    folder.sh("gcc -g -shared named.c -o named.so");
    let mut names = folder.names("named.so", FULL);
    for (raw, symbol, function) in cases {
        let location = names.lookup(folder.offset("named.so", raw));
        assert_eq!(
            (symbol_name(&location), location.frames[0].function.as_deref()),
            (Some(symbol), Some(function))
        );
    }
}

#[test]
fn go_with_and_without_symbols() {
    require!("go");
    let folder = Folder::new();
    let source = "package main\n//go:noinline\nfunc hot() int { return 7 }\nfunc main() { println(hot()) }\n";
    std::fs::write(folder.path("main.go"), source).unwrap();
    folder.sh(
        "CGO_ENABLED=0 GOCACHE=$PWD/cache go build -o program main.go; strip program -o stripped",
    );
    let location = folder.names("program", FULL).lookup(folder.offset("program", "main.hot"));
    assert_eq!((symbol_name(&location), location.frames[0].line), (Some("main.hot"), Some(3)));

    let (mut names, segments) = (folder.names("stripped", FULL), folder.segments("stripped"));
    for name in ["main.hot", "main.main", "runtime.mallocgc"] {
        assert_eq!(
            symbol_name(&names.lookup(segments.offset(folder.symbol("program", name).address))),
            Some(name)
        );
    }
    assert!(!names.is_stripped());
}

#[test]
fn hard_cpp_names_agree_with_binutils_and_a_bomb_stays_mangled() {
    require!("g++", "c++filt");
    let hard = [
        "_Z3runIJEEvDpOT_",
        "_ZN5SizedILm64EE3getEv",
        "_ZThn8_N4Work4doneEi",
        "_ZZN3Env4exitEiENKUlvE_clEv",
        "_Z51a_b_c_d_e_f_g_h_i_j_k_l_m_n_o_p_q_r_s_t_u_v_w_x_y_zI6SquareENSt9enable_ifIXsrSt10is_base_ofI5ShapeT_E5valueEvE4typeERKS4_",
    ];
    // Each parameter is a pair of the one before it.
    let doublings =
        "123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars().map(|last| format!("S_IS{last}_S{last}_E"));
    let bomb = format!("_Z1f1PIiiES_IS0_S0_E{}", String::from_iter(doublings));
    let folder = Folder::new();
    let define = |name: &str| format!(".text\n{name}: nop\n.size {name}, 1\n");
    std::fs::write(folder.path("hard.s"), hard.map(define).concat() + &define(&bomb)).unwrap();
    folder.sh("gcc -shared -nostdlib hard.s -o hard.so");
    let mut names = folder.names("hard.so", SYMBOLS);
    for name in hard {
        let expected = folder.sh(&format!("c++filt {name}"));
        assert_eq!(
            symbol_name(&names.lookup(folder.offset("hard.so", name))),
            Some(expected.trim())
        );
    }
    assert_eq!(symbol_name(&names.lookup(folder.offset("hard.so", &bomb))), Some(&*bomb));
}
