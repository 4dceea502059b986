//! The keys that a block's records have used, so that each is matched to its column only once.

use foldhash::HashMap;

use super::Plan;
use crate::model::Column;
use crate::parse::plan::Target;
use crate::parse::scan::Literal;

/// Past this many, keys are data, and not worth remembering.
const KEYS_MAX: usize = 8192;

pub type KeyId = usize;

/// The record itself: the parent of its top-level keys.
pub const ROOT: KeyId = 0;
/// Stands for the latest key that was not remembered.
const PASSING: KeyId = 1;

pub struct Key {
    /// As it is written, with the marks around it: `,"level":` or `level=`.
    pub written: Literal,
    pub target: Target,
    pub has_targets_under: bool,
    name: String,
    /// The key that last came after this one, and the one that last came first within it.
    pub next: KeyId,
    pub first_child: KeyId,
    children: HashMap<Box<[u8]>, KeyId>,
}

pub struct Keys<'a> {
    plan: &'a Plan,
    keys: Vec<Key>,
}

impl Key {
    fn new(plan: &Plan, name: String, written: &[u8]) -> Self {
        Self {
            written: Literal::new(written),
            target: plan.target(&name),
            has_targets_under: plan.has_targets_under(&name),
            name,
            next: ROOT,
            first_child: ROOT,
            children: HashMap::default(),
        }
    }
}

impl<'a> Keys<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, keys: [ROOT, PASSING].map(|_| Key::new(plan, String::new(), b"")).into() }
    }

    #[inline(always)]
    pub fn get(&self, id: KeyId) -> &Key {
        &self.keys[id]
    }

    /// The key `id`, if that is what stands at `at`.
    #[inline(always)]
    pub fn expected(&self, id: KeyId, text: &[u8], at: usize) -> Option<&Key> {
        self.keys.get(id).filter(|key| id != ROOT && key.written.is_at(text, at))
    }

    /// Finds or learns the key that is `written`, and expects it after `previous` from now on.
    #[inline]
    pub fn find(&mut self, parent: KeyId, previous: KeyId, written: &[u8], key: &str) -> KeyId {
        let known = self.keys[parent].children.get(written).copied();
        let id = known.unwrap_or_else(|| self.learn(parent, written, key));
        if id != PASSING && previous != PASSING {
            let before = &mut self.keys[previous];
            *if previous == parent { &mut before.first_child } else { &mut before.next } = id;
        }
        id
    }

    #[cold]
    fn learn(&mut self, parent: KeyId, written: &[u8], key: &str) -> KeyId {
        let name = match parent {
            ROOT => Column::name_for(key),
            _ => format!("{}_{}", self.keys[parent].name, Column::name_for(key)),
        };
        let key = Key::new(self.plan, name, written);
        if self.keys.len() >= KEYS_MAX && !key.has_targets_under {
            self.keys[PASSING] = key;
            return PASSING;
        }
        let id = self.keys.len();
        self.keys.push(key);
        self.keys[parent].children.insert(written.into(), id);
        id
    }
}
