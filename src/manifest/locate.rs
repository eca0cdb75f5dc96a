//! From paths in a document back to its lines. JSON is YAML enough for this.

use std::collections::{HashMap, HashSet};

use granit_parser::Event;

use super::{
    limits::{MAX_DEPTH, Unreadable},
    yaml::Events,
};
use crate::object::{Path, Step};

/// The lines of some paths, which name list items by position.
pub struct Lines(HashMap<Path, usize>);

impl Lines {
    pub fn of_paths<'p>(text: &str, paths: impl Iterator<Item = &'p Path>) -> Self {
        let wanted: HashSet<_> = paths.flat_map(|path| (0..=path.0.len()).map(|steps| path.prefix(steps))).collect();
        Self::find(text, &|path| wanted.contains(path))
    }

    /// The document itself, and whatever arrays and `List` kinds hold.
    pub fn of_objects(text: &str) -> Self {
        Self::find(text, &|path| path.0.iter().all(|step| matches!(step, Step::Index(_)) || step.is_field("items")))
    }

    fn find(text: &str, wanted: &dyn Fn(&Path) -> bool) -> Self {
        let mut locator = Locator { events: Events::new(text), wanted, lines: HashMap::new() };
        while let Ok(event) = locator.events.next() {
            if event.is_node() {
                locator.mark(&Path::default());
                // Lines found before a fault are still right.
                let _ = locator.node(&event, &mut Path::default());
                break;
            }
        }
        Self(locator.lines)
    }

    /// A path that is not in the text gets the line of its nearest ancestor.
    pub fn get(&self, path: &Path) -> usize {
        (0..=path.0.len()).rev().find_map(|steps| self.0.get(&path.prefix(steps)).copied()).unwrap_or(1)
    }
}

struct Locator<'t> {
    events: Events<'t>,
    wanted: &'t dyn Fn(&Path) -> bool,
    lines: HashMap<Path, usize>,
}

impl Locator<'_> {
    fn mark(&mut self, path: &Path) {
        if (self.wanted)(path) {
            self.lines.insert(path.clone(), self.events.line);
        }
    }

    fn node(&mut self, start: &Event<'_>, path: &mut Path) -> Result<(), Unreadable> {
        let is_map = matches!(start, Event::MappingStart { .. });
        if !is_map && !matches!(start, Event::SequenceStart { .. }) || path.0.len() > MAX_DEPTH {
            return Ok(());
        }
        for index in 0.. {
            let event = self.events.next()?;
            if !event.is_node() {
                break;
            }
            let step = if is_map { Step::field(event.scalar().map_or("", |(key, _)| key)) } else { Step::Index(index) };
            path.within(step, |path| {
                self.mark(path);
                let value = if is_map { self.events.next()? } else { event };
                self.node(&value, path)
            })?;
        }
        Ok(())
    }
}
