//! The style sheets, the script and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::response::{IntoResponse, Response};
use http::header;

use crate::{
    api::extract::Path,
    model::{Code, Result},
};

pub struct Asset {
    name: &'static str,
    media_type: &'static str,
    text: &'static str,
}

pub const STYLE: Asset = Asset {
    name: "style.css",
    media_type: "text/css; charset=utf-8",
    text: concat!(include_str!("assets/base.css"), include_str!("assets/parts.css")),
};
pub const SCRIPT: Asset =
    Asset { name: "script.js", media_type: "text/javascript; charset=utf-8", text: include_str!("assets/script.js") };
pub const ICON: Asset = Asset { name: "icon.svg", media_type: "image/svg+xml", text: include_str!("assets/icon.svg") };
const ALL: [Asset; 3] = [STYLE, SCRIPT, ICON];

impl Asset {
    /// It changes with the content, so a browser may keep what it has fetched for good.
    pub fn url(&self) -> String {
        static VERSION: LazyLock<String> =
            LazyLock::new(|| blake3::hash(ALL.map(|asset| asset.text).concat().as_bytes()).to_string());
        format!("/ui/assets/{}?v={:.12}", self.name, *VERSION)
    }
}

pub async fn serve(Path(name): Path<String>) -> Result<Response> {
    let asset = ALL.into_iter().find(|asset| asset.name == name);
    let asset = asset.ok_or_else(|| Code::NotFound.because("There is no such file."))?;
    let headers = [(header::CONTENT_TYPE, asset.media_type), (header::CACHE_CONTROL, "max-age=31536000, immutable")];
    Ok((headers, asset.text).into_response())
}
