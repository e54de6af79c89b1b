//! Whole screens. After a change of design, `cargo insta review` shows what moved.

use insta::assert_snapshot;

use super::jobs::{odd_rank, stale_handle};

#[test]
fn first_finding() {
    assert_snapshot!(stale_handle("libstore.so").screen_after(80, 24, ""));
}

#[test]
fn first_finding_on_a_large_screen() {
    assert_snapshot!(stale_handle("libstore.so").screen_after(200, 50, ""));
}

#[test]
fn detail_of_a_fault() {
    assert_snapshot!(stale_handle("libstore.so").screen_after(80, 24, "j5z"));
}

#[test]
fn zoomed_to_a_dlopen() {
    assert_snapshot!(stale_handle("libstore.so").screen_after(120, 36, "kks3"));
}

#[test]
fn tree_of_libraries() {
    assert_snapshot!(stale_handle("libstore.so").screen_after(80, 24, "4"));
}

#[test]
fn folded_ranks() {
    assert_snapshot!(odd_rank().screen_after(80, 24, ""));
}

#[test]
fn help() {
    assert_snapshot!(odd_rank().screen_after(80, 24, "?"));
}

#[test]
fn wide_and_control_characters() {
    assert_snapshot!(stale_handle("図書\x1b[2J.so").screen_after(80, 24, ""));
}
