//! Listings, a page at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillhost::types::{Cause, Paged};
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

    pub fn page(self) -> skillhost::types::Page {
        let mut page = skillhost::types::Page::first(self.limit.get());
        page.cursor = self.cursor;
        page
    }
}

impl<T> From<Paged<T>> for Page<T> {
    fn from(Paged { items, next, .. }: Paged<T>) -> Self {
        Self { items, next }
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
    pub async fn fetch<T, F: Future<Output = Result<Vec<T>>>>(
        self,
        principal: &Principal,
        list: impl Fn(Work, Filter<S>) -> F,
        id: fn(&T) -> &String,
    ) -> Result<Page<T>>
    where
        S: Clone,
    {
        let work =
            principal.work_in(self.user.as_deref(), self.user.as_ref().and(self.org.as_deref()))?;
        let mut filter = Filter::default();
        filter.org = self.org;
        (filter.skill, filter.status, filter.before, filter.limit) =
            (self.skill, self.status, self.cursor, Some(self.limit.get()));
        loop {
            let items = list(work.clone(), filter.clone()).await;
            match items.as_ref().err().and_then(skillhost::Error::cause) {
                // A page of large items ends early.
                Some(Cause::PageTooLarge { fits }) => filter.limit = Some(*fits),
                _ => return Ok(Page::of(items?, Limit(filter.limit), |item| id(item).clone())),
            }
        }
    }
}
