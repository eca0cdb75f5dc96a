//! Consistent reads, by whichever of lists and GETs is cheaper and allowed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{FutureExt, StreamExt, TryStreamExt, future::try_join_all, stream};

use super::{CONCURRENCY, ClusterError, Head, Item, Resource, Session, resource::escape, session::Call};
use crate::{
    model::Held,
    object::{ObjectRef, STACK_LABEL, StackName},
};

/// Up to this many objects of a kind, a GET each beats a list, which waits for the server's cache.
const FEW: usize = 4;
/// A list of whole objects costs about as much as a GET of every eighth.
const LIST_ADVANTAGE: usize = 8;

/// Which objects of a kind a list or a watch is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    pub namespace: Option<String>,
    labels: Option<String>,
    fields: Option<String>,
}

impl Selector {
    pub fn within(namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(str::to_owned), ..Self::default() }
    }

    pub fn of_any_stack(self) -> Self {
        self.labels(STACK_LABEL.to_owned())
    }

    pub fn of_stack(self, stack: &StackName) -> Self {
        self.labels(format!("{STACK_LABEL}={stack}"))
    }

    pub fn labels(self, selector: String) -> Self {
        Self { labels: Some(selector), ..self }
    }

    pub fn field(self, field: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        Self { fields: Some(format!("{field}={value}")), ..self }
    }

    /// The collection's URL, ready for more parameters.
    pub(super) fn path(&self, resource: &Resource) -> String {
        let mut path = resource.collection_path(self.namespace.as_deref()) + "?";
        for (parameter, selector) in [("labelSelector", &self.labels), ("fieldSelector", &self.fields)] {
            path.extend(selector.iter().map(|selector| format!("{parameter}={}&", escape(selector))));
        }
        path
    }
}

/// One object to read.
#[derive(Clone, Copy)]
pub struct Lookup<'l> {
    pub object: &'l ObjectRef,
    pub plural: &'l str,
    /// The stack whose label it should have.
    pub stack: Option<&'l StackName>,
}

impl<'l> Lookup<'l> {
    pub fn held(held: &'l Held, stack: &'l StackName) -> Self {
        Self { object: &held.object, plural: &held.plural, stack: Some(stack) }
    }
}

/// The object, nothing if it does not exist, or why this identity may not know.
pub type Found<T> = Result<Option<T>, ClusterError>;

impl Session {
    pub async fn get<T: Item>(&self, resource: &Resource, object: &ObjectRef) -> Found<T> {
        match self.call(&Call::get(resource.object_path(object), T::ACCEPT_ONE)).await {
            Ok(answer) => T::decode(&answer.body, resource).map(Some),
            Err(error) if error.is(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The objects, and the `resourceVersion` to watch from.
    pub async fn list<T: Item>(
        &self,
        resource: &Resource,
        selector: &Selector,
    ) -> Result<(Vec<T>, String), ClusterError> {
        T::decode_list(&self.call(&Call::get(selector.path(resource), T::ACCEPT_LIST)).await?.body, resource)
    }

    /// Reads many objects, and answers in their order. Where a version is retired, a served one is read.
    /// `population` is how many objects the stack has in all, which decides between lists and GETs.
    /// With 0, more than a few of a kind are always listed.
    pub async fn read<T: Item>(
        &self,
        lookups: &[Lookup<'_>],
        population: usize,
    ) -> Result<Vec<Found<T>>, ClusterError> {
        let mut by_kind: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, lookup) in lookups.iter().enumerate() {
            by_kind.entry((&lookup.object.api_version, &lookup.object.kind)).or_default().push(index);
        }
        let metadata_only = T::from_head(Head::default()).is_some();
        let by_list = metadata_only || lookups.len() * LIST_ADVANTAGE >= population;
        let reads = by_kind.into_values().map(|indices| {
            async move {
                let of_kind: Vec<_> = indices.iter().filter_map(|index| lookups.get(*index).copied()).collect();
                Ok::<_, ClusterError>(indices.into_iter().zip(self.read_kind(&of_kind, by_list).await?))
            }
            .boxed()
        });
        let mut found: Vec<(usize, Found<T>)> =
            try_join_all(reads.collect::<Vec<_>>()).await?.into_iter().flatten().collect();
        found.sort_unstable_by_key(|(index, _)| *index);
        Ok(found.into_iter().map(|(_, found)| found).collect())
    }

    async fn read_kind<T: Item>(&self, lookups: &[Lookup<'_>], by_list: bool) -> Result<Vec<Found<T>>, ClusterError> {
        let Some(first) = lookups.first() else { return Ok(Vec::new()) };
        let resource = Resource::of(first.object, first.plural);
        match self.read_served(&resource, lookups, by_list).await {
            Err(ClusterError::NotServed) => match self.successor(&resource).await? {
                Some(served) => self.read_served(&served, lookups, by_list).await,
                None => Ok(lookups.iter().map(|_| Ok(None)).collect()),
            },
            read => read,
        }
    }

    async fn read_served<T: Item>(
        &self,
        resource: &Resource,
        lookups: &[Lookup<'_>],
        by_list: bool,
    ) -> Result<Vec<Found<T>>, ClusterError> {
        let mut found: Vec<Option<Found<T>>> = lookups.iter().map(|_| None).collect();
        let labelled: Vec<_> = lookups.iter().filter(|lookup| lookup.stack.is_some()).collect();
        if let Some(first) = labelled.first().filter(|_| by_list && labelled.len() > FEW) {
            let stack = first.stack.filter(|_| labelled.iter().all(|lookup| lookup.stack == first.stack));
            let narrow = |selector: Selector| match stack {
                Some(stack) => selector.of_stack(stack),
                None => selector.of_any_stack(),
            };
            let mut listed = self.list_around::<T>(resource, &labelled, &narrow).await?;
            for (slot, lookup) in found.iter_mut().zip(lookups) {
                *slot = listed.take(lookup.object).flatten().map(|item| Ok(Some(item)));
            }
        }
        // An object that a labelled list lacks may only have lost its label.
        let missing: Vec<_> =
            lookups.iter().zip(&found).filter(|(_, slot)| slot.is_none()).map(|(lookup, _)| lookup).collect();
        if missing.len() > FEW && missing.iter().any(|lookup| by_list || lookup.stack.is_none()) {
            let mut listed = self.list_around::<Head>(resource, &missing, &|selector| selector).await?;
            for (slot, lookup) in found.iter_mut().zip(lookups).filter(|(slot, _)| slot.is_none()) {
                *slot = match listed.take(lookup.object) {
                    Some(Some(head)) => T::from_head(head).map(|item| Ok(Some(item))),
                    Some(None) => Some(Ok(None)),
                    None => None,
                };
            }
        }
        let gets: Vec<_> = (found.iter_mut().zip(lookups).filter(|(slot, _)| slot.is_none()))
            .map(|(slot, lookup)| {
                async move {
                    match self.get(resource, lookup.object).await {
                        Err(error) if error.refusal().is_none() => return Err(error),
                        answer => *slot = Some(answer),
                    }
                    Ok(())
                }
                .boxed()
            })
            .collect();
        stream::iter(gets).buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Lists the namespaces that `lookups` are in, or the whole cluster if they are many, as far as allowed.
    async fn list_around<T: Item>(
        &self,
        resource: &Resource,
        lookups: &[&Lookup<'_>],
        narrow: &(dyn Fn(Selector) -> Selector + Sync),
    ) -> Result<Listed<T>, ClusterError> {
        let namespaces: BTreeSet<Option<&str>> =
            lookups.iter().map(|lookup| lookup.object.namespace.as_deref()).collect();
        let list = |namespace: Option<&str>| {
            let selector = narrow(Selector::within(namespace));
            async move {
                match self.list::<T>(resource, &selector).await {
                    Ok((items, _)) => Ok(Some((selector.namespace, items))),
                    Err(ClusterError::Refused(_)) => Ok(None),
                    Err(error) => Err(error),
                }
            }
            .boxed()
        };
        let mut lists = Vec::new();
        if namespaces.len() > FEW {
            lists.extend(list(None).await?);
        }
        if lists.is_empty() {
            lists.extend(
                try_join_all(namespaces.into_iter().map(list).collect::<Vec<_>>()).await?.into_iter().flatten(),
            );
        }
        let mut listed = Listed { scopes: Vec::new(), items: HashMap::new() };
        for (scope, items) in lists {
            listed.scopes.push(scope);
            let place = |head: &Head| (head.namespace().map(str::to_owned), head.name.clone());
            listed.items.extend(items.into_iter().map(|item| (place(item.head()), item)));
        }
        Ok(listed)
    }
}

struct Listed<T> {
    /// The namespaces that were listed; `None` is all of them.
    scopes: Vec<Option<String>>,
    items: HashMap<(Option<String>, String), T>,
}

impl<T> Listed<T> {
    /// What the lists say of an object, if one of them covers it.
    fn take(&mut self, object: &ObjectRef) -> Option<Option<T>> {
        let covered = self.scopes.iter().any(|scope| scope.is_none() || *scope == object.namespace);
        covered.then(|| self.items.remove(&(object.namespace.clone(), object.name.clone())))
    }
}
