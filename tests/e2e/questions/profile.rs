use serde_json::Value;

use super::{column, json, record, text};
use crate::support::{Scratch, TRACE};

fn slow_plugin() -> Scratch {
    let scratch = Scratch::with(&["tests/programs/open_each.c", "tests/programs/slow_constructor.c"]);
    scratch.sh("gcc -shared -fPIC slow_constructor.c -o libslow.so; gcc open_each.c -o host");
    scratch
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {list:#}"))
}

fn check_sums(scratch: &Scratch) {
    let profile = json(scratch, &["profile", TRACE]);
    let sum = |list: &str, field: &str| {
        profile[list].as_array().unwrap().iter().map(|it| number(&it[field])).sum::<u64>()
    };
    let phase = |name| number(&named(&profile["phases"], name)["self_ns"]);
    assert_eq!(sum("phases", "self_ns"), number(&profile["total_ns"]));
    assert_eq!(
        [sum("constructors", "self_ns"), sum("libraries", "constructors_ns")],
        [phase("constructors"); 2]
    );
    assert_eq!(sum("libraries", "search_ns"), phase("search"));
    assert_eq!(sum("libraries", "mapping_ns"), phase("mapping and relocation"));
    let folded = text(scratch, &["profile", "--folded", TRACE]);
    let times = folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap());
    assert_eq!(times.sum::<u64>(), number(&profile["total_ns"]));
}

/// It is held to the constructor's own clock, which a busy machine slows alike.
#[test]
fn a_planted_constructor_gets_its_time() {
    let scratch = slow_plugin();
    let took: u64 = scratch.trace(&["./host", "./libslow.so"]).stdout.trim().parse().unwrap();
    let profile = json(&scratch, &["profile", TRACE]);
    let told = number(&named(&profile["constructors"], "warm_tables")["self_ns"]);
    assert!(told.abs_diff(took) < 5_000_000 && took >= 50_000_000, "{told} and {took}");
    assert!(
        text(&scratch, &["profile", "--folded", TRACE])
            .contains("host;load libslow.so;warm_tables (libslow.so) ")
    );
    assert!(
        text(&scratch, &["profile", TRACE]).lines().any(|it| it.contains('█') && it.contains("warm_tables"))
    );
    check_sums(&scratch);
}

#[test]
fn time_is_rolled_up_by_python_import() {
    let scratch = slow_plugin();
    scratch.write("inner.py", "import ctypes\nctypes.CDLL('./libslow.so')").write("outer.py", "import inner");
    scratch.trace(&["/usr/bin/python3", "-c", "import outer, numpy"]);
    let imports = &json(&scratch, &["profile", TRACE])["imports"];
    let [outer, inner] = ["outer.py", "inner.py"].map(|name| named(imports, name));
    assert!(number(&inner["self_ns"]) >= 50_000_000 && outer["total_ns"] == inner["total_ns"], "{imports:#}");
    assert!(
        number(&named(imports, "numpy")["total_ns"]) >= number(&named(imports, "numpy.core")["total_ns"])
    );
    check_sums(&scratch);
}

#[test]
fn the_slowest_rank_is_named_and_probes_are_counted() {
    let scratch = slow_plugin();
    scratch.sh("mkdir empty");
    record(
        &scratch,
        TRACE,
        &[("LD_LIBRARY_PATH", "empty")],
        &["mpirun.mpich", "-n", "3", "./host", "./libslow.so"],
    );
    assert!(text(&scratch, &["profile", TRACE]).contains("The slowest of 3 ranks is rank 1"));
    let profile = json(&scratch, &["profile", "--rank", "2", TRACE]);
    let failed = scratch.events(&["--event", "search", "--rank", "2", "--library", "empty/"]).len() as u64;
    let probes = &profile["failed_probes"];
    assert_eq!((number(&profile["rank"]), column(&scratch, probes, "directory")), (2, vec!["empty".into()]));
    assert_eq!([number(&probes[0]["count"]), number(&probes[0]["count_in_all_ranks"])], [failed, 3 * failed]);
    check_sums(&scratch);
}

#[test]
fn a_library_whose_dlopen_never_returned_has_one_row() {
    let scratch = super::plugin_host();
    scratch.write("fatal.c", "__attribute__((constructor)) static void start(void) { __builtin_trap(); }");
    scratch.sh("gcc -shared -fPIC fatal.c -o libfatal.so");
    scratch.trace(&["./host", "./libfatal.so"]);
    let names = column(&scratch, &json(&scratch, &["profile", TRACE])["libraries"], "name");
    assert_eq!(names.iter().filter(|name| name.ends_with("libfatal.so")).count(), 1, "{names:?}");
}
