//! Listings, a page at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillhost::{Filter, Principal, Result, SkillId, Work};

/// How many items to list: 100 by default, and 1,000 at most.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Limit(Option<u32>);

impl Limit {
    pub fn get(self) -> u32 {
        self.0.unwrap_or(100).clamp(1, 1000)
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "PageOf{T}")]
pub struct Page<T> {
    items: Vec<T>,
    /// The `cursor` for the next page, if there may be one.
    next: Option<String>,
}

impl<T> Page<T> {
    pub fn only(items: Vec<T>) -> Self {
        Self { items, next: None }
    }

    /// Of items that were fetched with this limit.
    pub fn of(items: Vec<T>, limit: Limit, cursor: impl Fn(&T) -> String) -> Self {
        Self { next: items.get(limit.get() as usize - 1).map(cursor), items }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    /// The `next` of the page before.
    cursor: Option<String>,
    #[serde(default)]
    limit: Limit,
}

impl Paging {
    pub fn new(cursor: Option<String>, limit: Limit) -> Self {
        Self { cursor, limit }
    }

    /// Cuts a page from a whole listing, in the order of `key`.
    pub fn cut<T>(self, mut all: Vec<T>, key: impl Fn(&T) -> String) -> Page<T> {
        all.sort_by_cached_key(&key);
        let rest = all.into_iter().skip_while(|item| Some(key(item)) <= self.cursor);
        Page::of(rest.take(self.limit.get() as usize).collect(), self.limit, key)
    }
}

/// A page of sessions, tasks, schedules, jobs or notifications, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkPaging<S> {
    /// Only this user's. An app must name one.
    user: Option<String>,
    /// Only this organization's.
    org: Option<String>,
    skill: Option<SkillId>,
    status: Option<S>,
    /// The `next` of the page before.
    cursor: Option<String>,
    #[serde(default)]
    limit: Limit,
}

impl<S> WorkPaging<S> {
    pub fn work(&self, principal: &Principal) -> Result<Work> {
        principal.work_in(self.user.as_deref(), self.user.as_ref().and(self.org.as_deref()))
    }

    pub async fn fetch<T, F: Future<Output = Result<Vec<T>>>>(
        self,
        list: impl FnOnce(Filter<S>) -> F,
        id: fn(&T) -> &String,
    ) -> Result<Page<T>> {
        let mut filter = Filter::default();
        filter.org = self.org;
        (filter.skill, filter.status, filter.before, filter.limit) =
            (self.skill, self.status, self.cursor, Some(self.limit.get()));
        Ok(Page::of(list(filter).await?, self.limit, |item| id(item).clone()))
    }
}
