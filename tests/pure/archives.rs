//! A folder sent as a tar or tar.gz.

use crate::support::{accepted, config_map, config_map_json, gzip, issues, names, refused_with, tar};

#[test]
fn manifests_are_read_by_file_name_and_the_rest_is_passed_over() {
    let long_name = format!("app/{}/c.YML", "d".repeat(120));
    let archive = tar(&[
        ("app/b.json", &config_map_json("b").to_string()),
        ("app/a.yaml", &config_map("a")),
        (&long_name, &config_map("c")),
        ("app/README.md", "apiVersion: is explained here"),
        ("app/values.yaml", "replicas: 2\n"),
        ("app/package.json", r#"{"name": "app"}"#),
        ("app/empty.yaml", ""),
        ("app/.github/ci.yaml", &config_map("hidden")),
        ("app/._a.yaml", "\0\u{5}\u{16}"),
        ("__MACOSX/app/a.yaml", "\0"),
    ]);
    for body in [gzip(&archive), archive] {
        assert_eq!(names(&body), ["a", "b", "c"]);
        assert_eq!(accepted(&body).skipped_files, ["app/package.json", "app/values.yaml"]);
    }
}

#[test]
fn one_gzipped_file_is_read() {
    assert_eq!(names(gzip(config_map("a").as_bytes())), ["a"]);
}

#[test]
fn a_broken_manifest_is_reported_and_never_passed_over() {
    let broken = format!("{}data: a: b\n", config_map("b"));
    let archive = tar(&[("a.yaml", &config_map("a")), ("b.yaml", &broken), ("c.yaml", "kind: T\nmetadata: {}\n")]);
    let places: Vec<_> = issues(archive).into_iter().map(|issue| (issue.file.unwrap(), issue.line.unwrap())).collect();
    assert_eq!(places, [("b.yaml".to_owned(), 4), ("c.yaml".to_owned(), 1)]);
}

#[test]
fn an_archive_cut_anywhere_is_refused() {
    let archive = tar(&[("a.yaml", &config_map("a")), ("b.yaml", &config_map("b"))]);
    for length in (512..=archive.len() - 512).step_by(256) {
        refused_with(&archive[..length], "cut short");
    }
    let packed = gzip(&archive);
    for length in 2..packed.len() {
        refused_with(&packed[..length], "cut short");
    }
}

#[test]
fn a_link_is_refused_with_the_flag_that_resolves_it() {
    let mut archive = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Symlink);
    header.set_size(0);
    archive.append_link(&mut header, "a.yaml", "../base/a.yaml").unwrap();
    assert_eq!(refused_with(archive.into_inner().unwrap(), "--dereference").file.as_deref(), Some("a.yaml"));
}

#[test]
fn a_folder_that_needs_rendering_names_the_command() {
    let manifest = config_map("a");
    refused_with(tar(&[("a.yaml", &manifest), ("kustomization.yaml", "resources: [a.yaml]")]), "kubectl kustomize");
    refused_with(tar(&[("web/templates/a.yaml", &manifest), ("web/Chart.yaml", "name: web")]), "helm template");
}

#[test]
fn a_folder_without_manifests_is_an_empty_submission() {
    refused_with(tar(&[("values.yaml", "replicas: 2\n")]), "holds no objects");
}

#[test]
fn a_zip_is_named_as_one() {
    refused_with(b"PK\x03\x04\x14\0", "zip archive");
}
