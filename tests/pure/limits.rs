//! Each limit refuses what is past it, says what it is, and lets through what is within it.

use kubeplan::{manifest::Limits, model::Code};

use crate::support::{config_map, config_map_json, gzip, issues, manifests, names, read_within, refused_with, tar};

/// The limit that the body is over.
#[track_caller]
fn passed(body: impl AsRef<[u8]>, limits: Limits) -> usize {
    let error = read_within(body, limits).err().expect("the body should be refused");
    assert_eq!(error.code(), Code::TooLarge, "{error:?}");
    error.0.limit.unwrap()
}

#[test]
fn the_defaults_are_well_above_real_use() {
    let limits = Limits::default();
    assert!(limits.bytes >= 64 << 20 && limits.objects >= 20_000);
}

#[test]
fn size_counts_as_sent_and_as_unpacked() {
    let body = config_map("a") + &"\n".repeat(2000);
    for form in [gzip(body.as_bytes()), body.clone().into()] {
        assert!(read_within(&form, Limits { bytes: body.len(), objects: 1 }).is_ok());
        assert_eq!(passed(&form, Limits { bytes: body.len() - 1, objects: 1 }), body.len() - 1);
    }
}

#[test]
fn a_gzip_bomb_is_not_unpacked_to_its_end() {
    let mut bomb = gzip(&vec![b' '; 1 << 20]).repeat(1000);
    // Whoever read this far would call the archive damaged.
    bomb.truncate(bomb.len() - 4);
    assert_eq!(passed(&bomb, Limits { bytes: bomb.len(), objects: 1 }), bomb.len());
}

#[test]
fn objects_are_counted_in_every_form() {
    let limits = Limits { objects: 3, ..Limits::default() };
    let forms = |count: usize| -> [Vec<u8>; 5] {
        let (yaml, json) = (vec![config_map("a"); count], vec![config_map_json("a").to_string(); count]);
        let list = format!(r#"{{"kind": "List", "items": [{}]}}"#, json.join(","));
        let archive = tar(&[("a.yaml", &yaml[0]), ("b.yaml", &yaml[1..].join("---\n"))]);
        [yaml.join("---\n").into(), json.concat().into(), format!("---\n{list}").into(), list.into(), archive]
    };
    for (within, past) in forms(3).into_iter().zip(forms(4)) {
        assert_eq!(read_within(within, limits).unwrap().documents.len(), 3);
        assert_eq!(passed(past, limits), 3);
    }
}

#[test]
fn floods_of_empty_or_broken_parts_are_refused() {
    let limits = Limits { objects: 3, ..Limits::default() };
    let array = format!("[{}null]", "null,".repeat(40));
    for body in ["---\n".repeat(40), "{} ".repeat(40), "- ~\n".repeat(40), array, "---\na: b: c\n".repeat(4)] {
        assert_eq!(passed(body, limits), 3);
    }
}

#[test]
fn a_name_of_any_length_is_not_compared_with_the_known_ones() {
    let long = "Deployment".repeat(100_000);
    assert_eq!(kubeplan::manifest::nearest(&long, [long.as_str()]), None);
    assert!(issues(format!("apiVersion: v1\nkind: {long}\nmetadata: {{name: a}}"))[0].message.contains("this long"));
}

fn nested(depth: usize) -> [String; 3] {
    let brackets = format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    [
        format!(r#"{{"apiVersion": "v1", "kind": "T", "metadata": {{"name": "a"}}, "spec": {brackets}}}"#),
        format!("{}spec: {brackets}", config_map("a")),
        format!("{}spec:\n{}[]", config_map("a"), "- ".repeat(depth - 1)),
    ]
}

#[test]
fn nesting_is_limited_to_what_can_be_read_back() {
    for body in nested(99) {
        assert!(manifests(body)[0]["spec"].is_array());
    }
    for body in [nested(101), nested(100_000)].concat() {
        assert_eq!(passed(body, Limits::default()), 100);
    }
}

#[test]
fn aliases_cannot_add_up_to_deeper_nesting() {
    let (open, close) = ("[".repeat(60), "]".repeat(60));
    assert_eq!(passed(format!("a: &a {open}{close}\nb: {open}*a{close}\n"), Limits::default()), 100);
}

#[test]
fn json_hidden_in_a_string_is_never_expanded() {
    let object = |key: &str| {
        format!(r#"{{"apiVersion": "v1", "kind": "T", "metadata": {{"name": "a"}}, "spec": {{"{key}" : "[[1]]"}}}}"#)
    };
    for key in ["$serde_json::private::RawValue", r"\u0024serde_json::private::RawValue"] {
        for body in [object(key), format!("[{}]", object(key)), format!("---\n{}", object(key))] {
            refused_with(body, "reserves");
        }
    }
}

#[test]
fn an_alias_bomb_is_refused() {
    let levels = (1..10).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    assert_eq!(passed(format!("a0: &a0 0\n{}", levels.collect::<String>()), Limits::default()), 1_000_000);
    let long_text = format!("a: &a {}\nb: [{}]\n", "x".repeat(100_000), "*a,".repeat(1000));
    assert_eq!(passed(long_text, Limits::default()), 64 << 20);
}

#[test]
fn values_are_limited_for_each_object_and_not_for_a_list() {
    let object = |values: usize| {
        let spec = "0,".repeat(values);
        format!(r#"{{"apiVersion": "v1", "kind": "T", "metadata": {{"name": "a"}}, "spec": [{spec}0]}}"#)
    };
    assert_eq!(passed(object(1_000_000), Limits::default()), 1_000_000);
    let list = format!(r#"{{"items": [{}], "kind": "List"}}"#, vec![object(260_000); 4].join(","));
    assert_eq!(names(list).len(), 4);
}
