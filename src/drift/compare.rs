//! Compares a live object with its snapshot, over the declared fields. It needs no schema and no I/O.

use serde_json::Value;

use crate::{
    manifest::quirks,
    model::{Drift, DriftField, DriftState, Stack},
    object::{
        Declared, FieldChange, FieldSet, Manager, ManagerList, Managers, Meta, ObjectRef, Op, Path, Rule, Secrecy,
        Shape, Step, diff, is_blank, same_amount,
    },
};

/// What an object is compared with.
pub struct Baseline<'b> {
    object: &'b ObjectRef,
    /// The stack's field manager.
    us: String,
    manifest: &'b Value,
    snapshot: &'b Value,
    ignore: Vec<Path>,
    by_hand: &'b ManagerList,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub drift: Option<Drift>,
    /// An autoscaler holds a count other than the manifest's.
    pub scaled: bool,
    /// It is a Job that its TTL has removed.
    pub expired: bool,
}

impl Verdict {
    /// Whether there is nothing at all to say about the object.
    pub fn is_quiet(&self) -> bool {
        self.drift.is_none() && !self.scaled && !self.expired
    }

    pub fn fields(&self) -> &[DriftField] {
        self.drift.as_ref().map_or(&[], |drift| &drift.fields)
    }
}

impl<'b> Baseline<'b> {
    pub fn new(
        stack: &Stack,
        object: &'b ObjectRef,
        manifest: &'b Value,
        snapshot: &'b Value,
        by_hand: &'b ManagerList,
    ) -> Self {
        let (us, ignore) = (stack.name.manager(), Rule::paths(&stack.settings.ignore, object));
        Self { object, us, manifest, snapshot, ignore, by_hand }
    }

    pub fn compare(&self, live: Option<&Value>) -> Verdict {
        let drift = |state, fields| {
            Some(Drift { object: self.object.clone(), state, fields, secrecy: Secrecy::of(self.object, self.manifest) })
        };
        let whole = |state| Verdict { drift: drift(state, Vec::new()), ..Verdict::default() };
        let live = match live {
            Some(live) if live.uid() != self.snapshot.uid() => return whole(DriftState::Recreated),
            Some(live) if !live.is_terminating() => live,
            _ if quirks::expires(self.object, self.snapshot) => return Verdict { expired: true, ..Verdict::default() },
            Some(_) => return whole(DriftState::Terminating),
            None => return whole(DriftState::Deleted),
        };
        let (then, now) = (Managers::of(self.snapshot), Managers::of(live));
        let comparison = Comparison {
            baseline: self,
            live,
            declared: Declared::new(&then, &self.us, self.manifest),
            ours: now.fields(|manager| manager.name == self.us),
            scaled: now.scaled(self.by_hand),
            blanks: quirks::blanks(self.object, self.manifest),
            then: &then,
            now: &now,
        };
        let changes = diff(self.snapshot, live, &Shape::of(&[&then, &now])).into_iter();
        let mut fields: Vec<_> =
            changes.filter(|change| comparison.is_drift(change)).map(|change| comparison.attribute(change)).collect();
        comparison.add_hand_additions(&mut fields);
        fields.sort_by(|a, b| a.change.path.cmp(&b.change.path));
        let differs = |path: &Path| path.get(self.manifest).is_some_and(|count| Some(count) != path.get(live));
        Verdict {
            scaled: comparison.scaled.iter().any(|path| differs(path) && !comparison.is_exempt(path)),
            drift: if fields.is_empty() { None } else { drift(DriftState::Modified, fields) },
            expired: false,
        }
    }
}

struct Comparison<'c> {
    baseline: &'c Baseline<'c>,
    live: &'c Value,
    declared: Declared<'c>,
    then: &'c Managers,
    now: &'c Managers,
    /// What the stack still owns. Whoever changes a field takes it over, unless it is the server.
    ours: FieldSet,
    scaled: Vec<Path>,
    blanks: Vec<Path>,
}

fn is_null_or_empty_list(value: &Value) -> bool {
    is_blank(value) && !value.is_object()
}

impl Comparison<'_> {
    fn is_exempt(&self, path: &Path) -> bool {
        self.baseline.ignore.iter().any(|rule| rule.governs(path, &[self.live, self.baseline.snapshot]))
            || self.blanks.iter().any(|blank| path.starts_with(blank))
    }

    fn is_drift(&self, change: &FieldChange) -> bool {
        let path = &change.path;
        if self.is_exempt(path) || self.scaled.contains(path) {
            return false;
        }
        let writer = || self.now.writer_of(path, &self.baseline.us);
        match (change.op, &change.before, &change.after) {
            (Op::Add, ..) => {
                let left_out =
                    path.get(self.baseline.manifest).is_some_and(|value| value.as_array().is_some_and(Vec::is_empty));
                let taken = |leaf: &Path| {
                    self.ours.leaf_over(leaf).is_none()
                        && leaf.get(self.live).is_some_and(|value| !is_null_or_empty_list(value))
                };
                self.declared_within(path).iter().any(taken)
                    || left_out && taken(path) && writer().is_some() && !self.now.divide(path)
            }
            (Op::Remove, ..) => self.declared_within(path).iter().any(|leaf| self.is_loss(leaf)),
            (Op::Change, Some(before), Some(after)) => {
                let respelt = same_amount(before, after)
                    && !writer().is_some_and(|writer| self.baseline.by_hand.contains(&writer.name));
                let still_empty = is_null_or_empty_list(before) && is_null_or_empty_list(after);
                !respelt && !still_empty && !self.declared_within(path).is_empty()
            }
            (Op::Reorder, Some(Value::Array(before)), Some(Value::Array(after))) => {
                self.is_reordered(path, before, after)
            }
            _ => false,
        }
    }

    /// The declared values that a change at `path` reaches, or `path` itself if it lies inside one.
    fn declared_within(&self, path: &Path) -> Vec<Path> {
        let mut leaves = self.declared.fields.node(path).map_or_else(|| vec![path.clone()], |node| node.leaves(path));
        leaves.retain(|leaf| self.declared.covers(leaf, self.now) && !self.is_exempt(leaf));
        leaves
    }

    fn is_loss(&self, leaf: &Path) -> bool {
        // What stood inside a declared `{}` or `null` was someone else's.
        let was_filled_in = |value: &Value| !is_blank(value) && leaf.get(self.baseline.manifest).is_some_and(is_blank);
        leaf.get(self.baseline.snapshot).is_some_and(|value| !is_null_or_empty_list(value) && !was_filled_in(value))
    }

    fn is_reordered(&self, path: &Path, before: &[Value], after: &[Value]) -> bool {
        if self.declared.fields.leaf_over(path).is_some() {
            return self.declared.covers(path, self.now) && self.ours.leaf_over(path).is_none();
        }
        let declared = self.declared.fields.node(path).into_iter().flat_map(|node| node.children.keys());
        let keyed = declared.filter(|step| matches!(step, Step::Keys(_)));
        let mut places: Vec<_> = keyed.filter_map(|step| step.position(before).zip(step.position(after))).collect();
        places.sort_unstable();
        !places.is_sorted_by_key(|(_, now)| now)
    }

    fn attribute(&self, change: FieldChange) -> DriftField {
        field(self.now.writer_of(&change.path, &self.baseline.us), change, true)
    }

    /// These are found from the live `managedFields`, since a later snapshot includes them.
    fn add_hand_additions(&self, fields: &mut Vec<DriftField>) {
        let is_by_hand = |manager: &Manager| self.baseline.by_hand.contains(&manager.name);
        let hands: Vec<_> = self
            .now
            .0
            .iter()
            .filter(|manager| is_by_hand(manager) && manager.subresource.as_deref() != Some("status"))
            .collect();
        if hands.is_empty() {
            return;
        }
        let others = self.now.fields(|manager| !is_by_hand(manager));
        for hand in hands {
            let mut added = Vec::new();
            self.find_added(&mut Path::default(), &hand.fields, &others, &mut added);
            for path in added {
                let (before, after) = (path.get(self.baseline.snapshot), path.get(self.live));
                if after.is_some() && !fields.iter().any(|field| path.starts_with(&field.change.path)) {
                    fields.push(field(
                        Some(hand),
                        FieldChange::between(
                            &path,
                            before.filter(|_| before != after && self.was_default(&path)),
                            after,
                        ),
                        false,
                    ));
                }
            }
        }
    }

    /// Whether nobody owned the snapshot's value, which is then the one to go back to.
    fn was_default(&self, path: &Path) -> bool {
        !self.then.0.iter().any(|manager| self.baseline.by_hand.contains(&manager.name) && manager.fields.touches(path))
    }

    fn find_added(&self, path: &mut Path, owned: &FieldSet, others: &FieldSet, added: &mut Vec<Path>) {
        let is_exempt = |path: &Path| self.is_exempt(path) || quirks::is_restart_stamp(path);
        for (step, node) in &owned.children {
            if path.is_keyed_by(step) || path.0.is_empty() && step.is_field("status") {
                continue;
            }
            path.within(step.clone(), |path| {
                if is_exempt(path)
                    || self.declared.fields.leaf_over(path).is_some() && self.declared.covers(path, self.now)
                {
                    return;
                }
                let is_own = node.member && others.node(path).is_none() && self.declared.fields.node(path).is_none();
                let is_container = path.is_label_map() || *path == Path::fields(&["data"]);
                match is_own && !is_container && !node.leaves(path).iter().any(is_exempt) {
                    true => added.push(path.clone()),
                    false => self.find_added(path, node, others, added),
                }
            });
        }
    }
}

fn field(writer: Option<&Manager>, change: FieldChange, declared: bool) -> DriftField {
    DriftField {
        change,
        declared,
        manager: writer.map(|writer| writer.name.clone()),
        at: writer.and_then(|writer| writer.time).map(Into::into),
    }
}
