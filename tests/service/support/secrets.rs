//! Finds the canaries that tests put in secret values, as they are or in base64.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};

/// A value that contains one of these must never leave the service. The second can pass as a number.
const CANARIES: [&str; 2] = ["CANARY", "7351902846"];

static SPELLINGS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let encoded = CANARIES.iter().flat_map(|canary| (0..3).map(|offset| inside_base64(canary, offset)));
    encoded.chain(CANARIES.map(String::from)).collect()
});

/// The base64 characters that depend on `canary` alone, when it starts `offset` bytes into a group.
fn inside_base64(canary: &str, offset: usize) -> String {
    let (first_bit, last_bit) = (8 * offset, 8 * (offset + canary.len()));
    BASE64_STANDARD.encode(" ".repeat(offset) + canary)[first_bit.div_ceil(6)..last_bit / 6].to_owned()
}

/// The first canary in `bytes`, with the text around it.
pub fn find_secret(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    let at = SPELLINGS.iter().find_map(|spelling| text.find(spelling))?;
    Some(text[text.floor_char_boundary(at.saturating_sub(200))..text.floor_char_boundary(at + 60)].to_owned())
}

#[test]
fn a_canary_is_found_at_any_offset_in_base64() {
    for prefix in ["", "a", "ab", "abc"] {
        let encoded = |word: &str| BASE64_STANDARD.encode(format!("{prefix}{word}-tail"));
        assert!(CANARIES.iter().all(|canary| find_secret(encoded(canary).as_bytes()).is_some()));
        assert_eq!(find_secret(encoded("SPARROW").as_bytes()), None);
    }
}
