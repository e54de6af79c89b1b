//! Prints figures beside their targets.

pub fn heading(section: &str) {
    println!("\n### {section}\n\n| work | figure | target | beside it |\n|---|---|---|---|");
}

/// `figure` must be at most `limit`, as both are printed.
pub fn judged(work: &str, figure: f64, limit: f64, unit: &str, beside: &str) {
    let decimals = if unit.starts_with('x') { 2 } else { 0 };
    let shown = format!("{figure:.decimals$}");
    let verdict = if shown.parse().is_ok_and(|shown: f64| shown <= limit) { "" } else { ", **missed**" };
    println!("| {work} | {shown}{unit} | {limit:.decimals$}{verdict} | {beside} |");
}

pub fn time(seconds: f64) -> String {
    match seconds {
        ..0.001 => format!("{:.2} ms", 1e3 * seconds),
        ..0.01 => format!("{:.1} ms", 1e3 * seconds),
        ..1.0 => format!("{:.0} ms", 1e3 * seconds),
        _ => format!("{seconds:.1} s"),
    }
}
