use super::{column, json, mpi_hello, plugin_host, record, text};
use crate::support::{Scratch, TRACE};

#[test]
fn tells_how_a_library_came_which_copy_lost_and_who_closed_it() {
    let scratch = plugin_host();
    record(&scratch, TRACE, &[("LD_LIBRARY_PATH", "missing:two")], &["./host", "./libplug.so"]);
    let story = &json(&scratch, &["why", TRACE, "libdep"])["libraries"][0];
    assert_eq!(column(&scratch, &story["chain"], "name"), ["host", "libplug.so", "libdep.so"]);
    assert_eq!(column(&scratch, &story["chain"], "by"), ["null", "main (host)", "libplug.so"]);
    assert_eq!(column(&scratch, &story["shadowed"], "path"), ["one/libdep.so"]);
    assert_eq!(column(&scratch, &story["life"], "by"), ["close_plugin (host)"]);
    let shown = text(&scratch, &["why", TRACE, "libdep"]);
    for line in [
        "missing/libdep.so, from LD_LIBRARY_PATH: No such file",
        "two/libdep.so, from LD_LIBRARY_PATH: found",
        "from the RUNPATH of libplug.so: another build",
        "dlopen(NOW)",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
}

#[test]
fn answers_for_a_library_that_was_not_found() {
    let scratch = plugin_host();
    scratch.sh("gcc open_each.c -Wl,--no-as-needed ./libplug.so -o linked; rm one/libdep.so");
    for job in [&["./host", "./libplug.so"][..], &["./linked"]] {
        scratch.trace(job);
        let story = &json(&scratch, &["why", TRACE, "libdep.so"])["libraries"][0];
        assert!(story["path"].is_null() && story["error"].is_string(), "{story:#}");
        assert_eq!(column(&scratch, &story["chain"], "name")[1..], ["libplug.so", "libdep.so"]);
        let rules = column(&scratch, &story["tried"], "rule");
        assert_eq!([&rules[0], rules.last().unwrap()], ["the RUNPATH of libplug.so", "the system's folders"]);
    }
}

#[test]
fn a_global_load_takes_a_symbol_over() {
    let scratch = plugin_host();
    scratch.sh("gcc -shared -fPIC -DVALUE=3 dep.c -o libother.so");
    for (first, printed, provider) in
        [("./libother.so", "1\n", "one/libdep.so"), ("+./libother.so", "3\n", "libother.so")]
    {
        assert_eq!(scratch.trace(&["./host", first, "./libplug.so"]).stdout, printed);
        let story = &json(&scratch, &["why", TRACE, "value"])["symbols"][0];
        assert_eq!(column(&scratch, &story["definers"], "path"), ["libother.so", "one/libdep.so"]);
        assert_eq!(column(&scratch, &story["bindings"], "provider"), [provider]);
    }
    let lookups = &json(&scratch, &["why", TRACE, "entry"])["symbols"][0]["lookups"];
    assert_eq!(column(&scratch, lookups, "provider"), ["null", "libplug.so"]);

    scratch.sh("rm libother.so");
    let shown = text(&scratch, &["why", TRACE, "value"]);
    assert!(
        shown.contains("unless an unread or unseen file defines it") && shown.contains("unread: libother.so"),
        "{shown}"
    );
}

#[test]
fn names_may_be_partial_or_demangled_and_a_miss_gets_near_ones() {
    let scratch = plugin_host();
    scratch.write(
        "mesh.cpp",
        "namespace mesh { int refine(int n) { return n; } int refine_all() { return 1; } }",
    );
    scratch.sh("g++ -shared -fPIC mesh.cpp -o libmesh.so");
    scratch.trace(&["./host", "./libmesh.so"]);
    for (name, expected) in
        [("mesh::refine(int)", "mesh::refine"), ("refine", "mesh::refine"), ("fine_al", "mesh::refine_all")]
    {
        assert_eq!(
            column(&scratch, &json(&scratch, &["why", TRACE, name])["symbols"], "demangled"),
            [expected]
        );
    }
    for (name, near) in [("libmseh.so", "libmesh.so"), ("mesh::refnie", "mesh::refine"), ("dlopne", "dlopen")]
    {
        assert_eq!(json(&scratch, &["why", TRACE, name])["near_names"][0], near);
    }
    assert_eq!(json(&scratch, &["why", "./libmesh.so"])["libraries"][0]["name"], "libmesh.so");
}

#[test]
fn the_tree_has_dlopens_and_folds_repeated_ones() {
    let scratch = plugin_host();
    scratch.sh("cp libplug.so \"$(printf 'lib\\033[2J.so')\"");
    scratch.trace(&["./host", "./libplug.so", "./libplug.so", "./lib\x1b[2J.so", "libabsent.so"]);
    let shown = text(&scratch, &["why", TRACE]).replace(scratch.path().to_str().unwrap(), "");
    let expected = "├─ /libplug.so  [dlopen(NOW) by main (host)]  [2 times]  [unloaded]\n│  └─ /one/libdep.so  [2 times]";
    assert!(shown.contains(expected) && shown.contains(r"lib\u{1b}[2J.so"), "{shown}");
    assert!(shown.contains("└─ libabsent.so  [dlopen(NOW) by main (host)]  [failed: "), "{shown}");
}

#[test]
fn a_python_extension_leads_back_to_its_import_line() {
    let scratch = Scratch::new();
    scratch.write("app.py", "import sys\nimport _ctypes\n").trace(&["/usr/bin/python3", "app.py"]);
    assert_eq!(json(&scratch, &["why", TRACE, "ffi"])["libraries"][0]["chain"][1]["by"], "app.py:2");
}

#[test]
fn ranks_that_agree_get_one_answer() {
    let scratch = mpi_hello();
    scratch.trace(&["mpirun.openmpi", "-n", "2", "./hello.openmpi"]);
    for (options, ranks) in [(&[][..], "[0,1]"), (&["--rank", "1"], "[1]")] {
        let why = json(&scratch, &[&["why", TRACE, "libmpi.so"], options].concat());
        assert_eq!(column(&scratch, &why["libraries"], "ranks"), [ranks]);
    }
    for command in ["why", "profile"] {
        let outcome = scratch.ldtrace(&[command, "--rank", "7", TRACE]);
        assert_eq!((&*outcome.ending(), &*outcome.stderr), ("exit 2", "ldtrace: the trace has no rank 7\n"));
    }
}

#[test]
fn a_name_may_come_first_or_be_that_of_a_folder() {
    let scratch = plugin_host();
    scratch.trace(&["./host", "./libplug.so"]);
    scratch.sh("mkdir plug");
    for arguments in [&["why", "plug"][..], &["why", "plug", TRACE]] {
        assert!(text(&scratch, arguments).starts_with("libplug.so is "));
    }
    assert!(text(&scratch, &["why", "("]).starts_with("No library or symbol"));
}

#[test]
fn a_load_that_fails_in_one_process_is_not_told_of_the_others() {
    let scratch = plugin_host();
    scratch.write("late.c", "int extra(void); int entry(void) { return VALUE; }");
    scratch.sh(
        "gcc -shared -fPIC -DVALUE=0 late.c -o liblate.so; gcc -shared -fPIC -DVALUE='extra()' late.c -o new",
    );
    scratch.trace(&["sh", "-c", "./host ./liblate.so; mv new liblate.so; ./host ./liblate.so"]);
    let shown = text(&scratch, &["why", TRACE]);
    assert_eq!(shown.matches("failed: ./liblate.so: undefined symbol").count(), 1, "{shown}");
}
