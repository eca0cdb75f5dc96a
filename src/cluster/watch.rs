//! One watch request, as a stream of events.

use std::{io, time::Duration};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{
    ClusterError, Live, Resource, Selector, Session,
    resource::escape,
    session::{Call, JSON, root_cause},
    wire::garbled,
};

/// How long the server keeps one request open.
const LIFETIME: Duration = Duration::from_secs(300);

/// The server sends a bookmark every minute, so a watch that is silent for longer may be dead.
const SILENCE: Duration = Duration::from_secs(75);

pub enum WatchEvent {
    Changed(Live),
    /// It was deleted, or no longer matches the selector. The body is the last that matched.
    Left(Live),
    /// Nothing happened up to this version.
    Bookmark(String),
}

impl WatchEvent {
    pub fn resource_version(&self) -> &str {
        match self {
            Self::Changed(live) | Self::Left(live) => &live.head.resource_version,
            Self::Bookmark(version) => version,
        }
    }
}

impl Session {
    /// What happens after version `from`. If the stream ends without an error, nothing was missed
    /// and the caller may watch again from the last version. A 410 means that it must list again.
    pub async fn watch(
        &self,
        resource: &Resource,
        selector: &Selector,
        from: &str,
    ) -> Result<BoxStream<'static, Result<WatchEvent, ClusterError>>, ClusterError> {
        let (path, from, seconds) = (selector.path(resource), escape(from), LIFETIME.as_secs());
        let call = Call::get(
            format!("{path}watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={from}"),
            JSON,
        );
        let opened = tokio::time::timeout(self.patience * 4, self.open(&call)).await;
        let response = opened.map_err(|_| ClusterError::Unavailable("it did not answer in time".to_owned()))??;
        let bytes = response.into_body().into_data_stream().map_err(|error| io::Error::other(root_cause(&error)));
        let resource = resource.clone();
        let events = FramedRead::new(StreamReader::new(bytes), LinesCodec::new())
            .map(move |line| decode(&line.map_err(|error| ClusterError::Unavailable(error.to_string()))?, &resource));
        Ok(stream::unfold(events, async |mut events| {
            Some((tokio::time::timeout(SILENCE, events.next()).await.ok()??, events))
        })
        .boxed())
    }
}

fn decode(line: &str, resource: &Resource) -> Result<WatchEvent, ClusterError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "UPPERCASE")]
    enum Type {
        Added,
        Modified,
        Deleted,
        Bookmark,
        Error,
    }
    #[derive(Deserialize)]
    struct Line<'l> {
        r#type: Type,
        #[serde(borrow)]
        object: &'l RawValue,
    }
    let Line { r#type, object } = serde_json::from_str(line).map_err(garbled)?;
    match r#type {
        Type::Added | Type::Modified => Live::from_raw(object, resource).map(WatchEvent::Changed),
        Type::Deleted => Live::from_raw(object, resource).map(WatchEvent::Left),
        Type::Bookmark => Live::from_raw(object, resource).map(|live| WatchEvent::Bookmark(live.head.resource_version)),
        Type::Error => Err(ClusterError::Refused(serde_json::from_str(object.get()).map_err(garbled)?)),
    }
}
