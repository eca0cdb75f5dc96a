//! Any text is a path or is refused, and a path that is printed reads back as itself.

#![no_main]

use kubeplan_fuzz::object::Path;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(path) = text.parse::<Path>() else { return };
    assert_eq!(path.to_string().parse::<Path>().ok(), Some(path));
});
