//! A body that cannot be read gets its cause, its remedy and its line, and none of its text back.

use kubeplan::{
    manifest::{Finding, Flaw, Limits},
    model::Code,
};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::{
    generate::seeded,
    support::{accepted, config_map, config_map_json, issues, path, read_within, refused_with},
};

#[test]
fn an_empty_body_points_to_destroy() {
    for body in ["", " \n", "---\n# nothing\n", "[]", "{}", "kind: List\nitems: []\n"] {
        refused_with(body, "destroy=true");
    }
}

#[test]
fn a_body_flattened_by_curl_names_the_right_flag() {
    for start in ["", "---\n", "# the shop\n"] {
        refused_with(format!("{start}{}", config_map("a")).replace('\n', ""), "lost its line breaks");
    }
    refused_with("manifests/app.yaml", "--data-binary @FILE");
}

#[test]
fn an_unrendered_template_is_named_as_one() {
    for (template, line) in [
        (config_map("{{ .Release.Name }}"), 3),
        (format!("{}data:\n  a: {{{{ .Values.a }}}}-b\n", config_map("a")), 5),
        (format!("{}data:\n  {{{{- toYaml .Values.data | nindent 2 }}}}\n", config_map("a")), 5),
        (format!("{{{{- if .Values.on }}}}\n{}{{{{- end }}}}\n", config_map("a")), 1),
    ] {
        assert_eq!(refused_with(&template, "unrendered Helm template").line, Some(line), "{template}");
    }
}

#[test]
fn what_copying_from_a_page_brings_along_is_named() {
    assert_eq!(refused_with(format!("```yaml\n{}```\n", config_map("a")), "code fence").line, Some(1));
    assert_eq!(refused_with(config_map("a").replacen(' ', "\u{a0}", 1), "no-break space").line, Some(1));
}

#[test]
fn a_kustomization_or_a_chart_file_names_the_command() {
    refused_with("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", "kubectl kustomize");
    refused_with("apiVersion: v2\nname: web\nversion: 1.0.0\n", "helm template");
}

#[test]
fn text_in_another_encoding_is_refused_at_its_line() {
    assert_eq!(refused_with([config_map("a").as_bytes(), b"data: {a: gr\xf6\xdfe}"].concat(), "UTF-8").line, Some(4));
    refused_with(config_map("a").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), "byte order mark");
}

#[test]
fn an_object_needs_a_usable_identity() {
    refused_with("kind: T\nmetadata: {name: a}\n", "apiVersion is missing");
    refused_with("apiVersion: v1\nkind: Job\nmetadata: {generateName: a-}\n", "Give it a metadata.name");
    refused_with(config_map("2024"), "Put quotes around it");
    refused_with(config_map("../secrets/a"), "cannot be");
}

#[test]
fn a_lone_dash_in_brackets_gets_its_remedy() {
    refused_with(format!("{}args: [-f, -]\n", config_map("a")), "needs quotes");
}

#[test]
fn every_faulty_document_is_reported_at_its_line() {
    let documents = [config_map("a") + "data: a: b\n", config_map("b"), config_map("7"), "a:\n  b: .inf\n".to_owned()];
    for line_end in ["\n", "\r\n"] {
        let body = documents.join("---\n").replace('\n', line_end);
        assert_eq!(issues(body).iter().map(|issue| issue.line).collect::<Vec<_>>(), [4, 12, 15].map(Some));
    }
}

#[test]
fn faults_in_json_have_lines_too() {
    let good = config_map_json("a");
    assert_eq!(refused_with(format!("{good}\n{{\n\"kind\": \"T\"\n\"a\": 1}}"), "not valid JSON").line, Some(4));
    assert_eq!(refused_with(format!("{good}\n[\n{good},\n{{\"kind\": \"T\"}}]"), "is missing").line, Some(4));
    assert_eq!(refused_with(format!("[\n{good},\n{{\"a\": 1e999}}]"), "out of range").line, Some(3));
    assert_eq!(refused_with(format!("{{\"items\": [\n{good}\n],\n\"a\": 1e999}}"), "out of range").line, Some(4));
}

#[test]
fn a_flaw_in_a_keyed_item_is_found_in_the_text() {
    let body = config_map("a") + "env:\n- name: A\n  value: a\n- name: B\n  value: b\n";
    let flaws = [r#".env[name="B"].value"#, r#".env[name="A"].absent"#].map(|at| Flaw::at(&path(at), "wrong"));
    let report = Finding::report(accepted(body).documents[0].findings(flaws));
    assert_eq!(report.0.errors.iter().map(|issue| issue.line).collect::<Vec<_>>(), [Some(5), Some(8)]);
}

#[test]
fn a_flood_of_errors_is_cut_and_counted() {
    let error = read_within("a\n---\n".repeat(600), Limits::default()).err().unwrap();
    assert_eq!(error.0.errors.len(), 500);
    assert!(error.0.detail.contains("600 errors"), "{error}");
}

#[test]
fn no_syntax_error_repeats_the_text() {
    let values = [
        "*hunter2",
        "@hunter2",
        "\"hunter2",
        "\"hunter2\\q\"",
        "[hunter2}",
        "hunter2: hunter2",
        "!hunter2!x y",
        "!!int hunter2",
        "!!binary hunter2",
        "|hunter2",
        "{[hunter2]: a}",
        "{<<: hunter2}",
        "&hunter2 [*hunter2]",
    ];
    let yaml = values.map(|value| format!("{}stringData:\n  password: {value}\n", config_map("a")));
    let json = [r#"{"password": "hunter2"#, r#"{"password": "hunter2" "a"}"#, r#"["hunter2"]"#].map(str::to_owned);
    for body in yaml.iter().chain(&json) {
        let said = serde_json::to_string(&issues(body)).unwrap();
        assert!(!said.contains("hunter"), "{said}");
    }
}

const FRAGMENTS: &[&str] = &[
    "apiVersion: v1\nkind: T\nmetadata: {name: a}\n",
    "kind: List\n",
    "items:",
    "\"items\":",
    "\n---\n",
    "\n...\n",
    "\n",
    "\r",
    "  ",
    "- ",
    ": ",
    "? ",
    "&a ",
    "*a ",
    "<<: ",
    "!!binary ",
    "|\n",
    "[",
    "]",
    "{",
    "}",
    ",",
    "\"",
    "\\",
    "%",
    "0x",
    "é",
    "\u{feff}",
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_body_is_read_or_refused_as_the_callers_fault(
        body in prop_oneof![
            vec(any::<u8>(), 0..600),
            vec(select(FRAGMENTS), 0..24).prop_map(|fragments| fragments.concat().into_bytes()),
        ],
    ) {
        match read_within(body, Limits::default()) {
            Ok(submission) => prop_assert!(!submission.documents.is_empty()),
            Err(error) => prop_assert!(error.code() == Code::InvalidManifest && !error.0.errors.is_empty()),
        }
    }
}
