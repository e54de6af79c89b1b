//! Holds the stored types to what has been released: `released.json` has every field and variant in its place.

use std::collections::BTreeMap;

use serde_reflection::{ContainerFormat, Tracer, TracerConfig};

use super::Item;
use crate::event::*;
use crate::tables::FrameKind;

type Shapes = BTreeMap<String, ContainerFormat>;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/trace/released.json");

fn shapes() -> Shapes {
    let mut tracer = Tracer::new(TracerConfig::default());
    macro_rules! explore {
        ($($name:ty),*) => { $(tracer.trace_simple_type::<$name>().unwrap();)* };
    }
    explore!(
        AccessKind, Region, Wait, ForkPhase, Callback, Action, Ending, Gap, Call, FrameKind, EventKind, Item
    );
    tracer.registry().expect("every stored enum is listed here")
}

#[test]
fn nothing_that_was_released_has_changed_or_moved() {
    let shapes = shapes();
    let released: Shapes = serde_json::from_slice(&std::fs::read(RELEASED).unwrap()).unwrap();
    for (name, old) in &released {
        match (old, &shapes[name]) {
            (ContainerFormat::Enum(old), ContainerFormat::Enum(new)) => {
                old.iter().for_each(|(number, variant)| assert_eq!(new.get(number), Some(variant), "{name}"))
            }
            (old, new) => assert_eq!(new, old, "{name}"),
        }
    }
    if std::env::var_os("LDTRACE_FREEZE_FORMAT").is_some() {
        let line = |(name, shape)| format!("\"{name}\": {}", serde_json::to_string(shape).unwrap());
        let lines: Vec<_> = shapes.iter().map(line).collect();
        std::fs::write(RELEASED, format!("{{\n{}\n}}\n", lines.join(",\n"))).unwrap();
    }
}
