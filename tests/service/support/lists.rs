//! Reading the API's lists.

use serde_json::Value;

use super::{Request, items};

/// One member of each item of a page, as text, in the page's order.
pub fn column(page: &Value, member: &str) -> Vec<String> {
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    items(&page["items"]).iter().map(|item| as_text(&item[member])).collect()
}

/// The items of a list, read one to a page. Asserts that they are those of a single large page.
#[track_caller]
pub fn page_by_page(list: Request) -> Vec<Value> {
    let whole = list.clone().query("limit", 1000).send().expect(200);
    let (first, mut found) = (list.query("limit", 1), Vec::new());
    let mut page = first.clone().send().expect(200);
    loop {
        found.extend_from_slice(items(&page["items"]));
        assert!(found.len() <= items(&whole["items"]).len(), "the pages repeat: {found:#?}");
        let Some(cursor) = page["next"].as_str() else { break };
        page = first.clone().query("cursor", cursor).send().expect(200);
    }
    assert_eq!(found, items(&whole["items"]));
    found
}
