//! The skills of one caller as an MCP server, for either transport.

mod asking;
mod changes;
mod content;
mod message;
mod own_tools;
mod progress;
mod sign_in;
mod skills;
mod stdio;
mod tools;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use message::Envelope;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse,
    ListPromptsResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
    ReadResourceRequestParams, ReadResourceResponse, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use skillhost::select::Offer;
use skillhost::{Caller, Error, ErrorCode, Host};
use tokio_util::task::TaskTracker;

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

/// Skills that have something to list. Many clients read only the first page.
const PAGE: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Every tool is listed.
    All,
    /// Only find, load, call and upload are, however large the catalog is.
    Search,
}

#[derive(Clone)]
pub struct Skills {
    host: Host,
    caller: Arc<Caller>,
    mode: Mode,
    /// Each call holds a receiver, so that a shutdown can wait for it.
    calls: TaskTracker,
    changes: changes::Changes,
    /// Whether this session's client is being told of them.
    is_told: Arc<AtomicBool>,
}

/// MCP's types from their JSON form, which the specification fixes.
fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("the value has the shape that MCP specifies")
}

fn protocol_error(error: Error) -> ErrorData {
    let error = crate::remedy::for_mcp(error);
    let make = if error.code() == ErrorCode::Internal {
        ErrorData::internal_error
    } else {
        ErrorData::invalid_params
    };
    make(error.to_string(), Some(json!(error)))
}

impl Skills {
    pub fn new(host: Host, caller: Caller, mode: Mode, calls: TaskTracker) -> Self {
        Self {
            host,
            caller: caller.into(),
            mode,
            calls,
            changes: Default::default(),
            is_told: Arc::default(),
        }
    }

    pub fn new_session(&self) -> Self {
        Self { is_told: Arc::default(), ..self.clone() }
    }

    /// What `list` gives for the skills of one page, and the cursor of the next. Skills for which it gives
    /// nothing do not count.
    async fn page<T>(
        &self,
        cursor: Option<String>,
        mut list: impl FnMut(&Offer) -> Vec<T>,
    ) -> Answer<(Vec<T>, Option<String>)> {
        let (mut items, mut listed, mut last) = (Vec::new(), 0, None);
        let mut after = crate::arguments::optional(cursor).map_err(protocol_error)?;
        if self.mode != Mode::All {
            return Ok((items, None));
        }
        loop {
            let offers = self.host.offers(&self.caller, after.as_ref(), PAGE).await;
            let offers = offers.map_err(protocol_error)?;
            for offer in &offers {
                match list(offer) {
                    own if own.is_empty() => {}
                    _ if listed == PAGE => return Ok((items, last)),
                    own => {
                        (listed, last) = (listed + 1, Some(offer.manifest.id.to_string()));
                        items.extend(own);
                    }
                }
            }
            let Some(end) = offers.get(PAGE - 1) else { break };
            after = Some(end.manifest.id.clone());
        }
        Ok((items, None))
    }

    /// The workflows that a model may start, from every page.
    async fn workflows(&self) -> Answer<Vec<Value>> {
        let (mut all, mut cursor) = (Vec::new(), None);
        loop {
            let (cards, next) = self.page(cursor, for_a_model(own_tools::workflow_card)).await?;
            all.extend(cards);
            if next.is_none() {
                return Ok(all);
            }
            cursor = next;
        }
    }
}

/// Leaves out the skills that only a person may choose. Their prompts are listed, as people pick those.
fn for_a_model<T, I>(list: impl Fn(&Offer) -> I) -> impl Fn(&Offer) -> Vec<T>
where
    I: IntoIterator<Item = T>,
{
    move |offer| match offer.manifest.explicit_only {
        true => Vec::new(),
        false => list(offer).into_iter().collect(),
    }
}

fn cursor(request: Option<PaginatedRequestParams>) -> Option<String> {
    request?.cursor
}

/// A page of a listing that is this caller's own.
macro_rules! listing {
    ($type:ty, $items:expr, $next:expr) => {{
        let mut listing =
            <$type>::with_all_items($items).with_ttl_ms(0).with_cache_scope(CacheScope::Private);
        listing.next_cursor = $next;
        Ok(listing)
    }};
}

impl ServerHandler for Skills {
    fn get_info(&self) -> ServerConfig {
        let changing = json!({"listChanged": self.mode == Mode::All});
        let mut capabilities = match self.mode {
            Mode::All => json!({"tools": changing, "prompts": changing, "resources": changing}),
            // It lists none, and reads those that results link to.
            Mode::Search => json!({"tools": changing, "resources": changing}),
        };
        capabilities["extensions"] = json!({skills::EXTENSION: {"directoryRead": true}});
        ServerConfig::new(typed(capabilities)).with_server_info(typed(
            json!({"name": "skillhost", "version": env!("CARGO_PKG_VERSION")}),
        ))
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListToolsResult> {
        let cursor = cursor(request);
        let is_first = cursor.is_none();
        let (mut tools, next) = self.page(cursor, for_a_model(tools::list)).await?;
        if is_first {
            tools.extend(own_tools::list(self.mode, self.workflows().await?));
        }
        listing!(ListToolsResult, tools, next)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Answer<CallToolResponse> {
        let _in_hand = self.calls.token();
        let cancelled =
            || protocol_error(Error::new(ErrorCode::Cancelled, "the call was cancelled"));
        let trace = context
            .meta
            .get("traceparent")
            .and_then(Value::as_str)
            .and_then(skillhost::types::TraceId::from_traceparent);
        context
            .ct
            .run_until_cancelled(skillhost::types::TraceId::scope(
                trace,
                self.call(request, &context),
            ))
            .await
            .unwrap_or_else(|| Err(cancelled()))
    }

    async fn list_prompts(
        &self,
        request: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListPromptsResult> {
        let list = |offer: &Offer| content::prompt(offer).into_iter().collect();
        let (prompts, next) = self.page(cursor(request), list).await?;
        listing!(ListPromptsResult, prompts, next)
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: Context,
    ) -> Answer<GetPromptResponse> {
        self.prompt(&request.name).await.map(Into::into).map_err(protocol_error)
    }

    async fn list_resources(
        &self,
        request: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListResourcesResult> {
        let (resources, next) = self.page(cursor(request), for_a_model(content::resources)).await?;
        listing!(ListResourcesResult, resources, next)
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Answer<ReadResourceResponse> {
        self.resource(&request.uri).await.map(Into::into).map_err(|error| match error.code() {
            ErrorCode::NotFound => {
                ErrorData::resource_not_found(error.to_string(), Some(json!({"uri": request.uri})))
            }
            _ => protocol_error(error),
        })
    }

    async fn list_skills(
        &self,
        request: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<rmcp::model::ListSkillsResult> {
        let (skills, next) =
            self.skill_entries(cursor(request).as_deref()).await.map_err(protocol_error)?;
        listing!(rmcp::model::ListSkillsResult, skills, next)
    }

    async fn get_skill(
        &self,
        request: rmcp::model::GetSkillRequestParams,
        _: Context,
    ) -> Answer<rmcp::model::GetSkillResult> {
        self.skill_entry(&request.uri).await.map_err(protocol_error)
    }

    async fn read_resource_directory(
        &self,
        request: rmcp::model::ReadResourceDirectoryRequestParams,
        _: Context,
    ) -> Answer<ListResourcesResult> {
        listing!(
            ListResourcesResult,
            self.read_folder(&request.uri).await.map_err(protocol_error)?,
            None
        )
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.supported_by(&self.get_info().capabilities))
    }

    async fn listen(&self, context: SubscriptionContext) -> Answer<()> {
        let sink = context.sink();
        // Each fails if the client has not asked for it.
        let tell = || async {
            let _ = tokio::join!(
                sink.notify_tool_list_changed(),
                sink.notify_prompt_list_changed(),
                sink.notify_resource_list_changed()
            );
            true
        };
        context
            .request_context()
            .ct
            .run_until_cancelled(self.changes.follow(&self.host, &self.caller, tell))
            .await;
        Ok(())
    }

    /// Clients of revisions before 2026-07-28 are told of changes without asking.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let (skills, peer) = (self.clone(), context.peer);
        let tell = {
            let peer = peer.clone();
            move || {
                let peer = peer.clone();
                async move {
                    tokio::try_join!(
                        peer.notify_tool_list_changed(),
                        peer.notify_prompt_list_changed(),
                        peer.notify_resource_list_changed()
                    )
                    .is_ok()
                }
            }
        };
        let gone = async move {
            while !peer.is_transport_closed() {
                tokio::time::sleep(Duration::from_secs(5)).await;
            }
        };
        if self.mode == Mode::All && !self.is_told.swap(true, Ordering::Relaxed) {
            tokio::spawn(async move {
                tokio::select! { () = skills.changes.follow(&skills.host, &skills.caller, tell) => {}, () = gone => {} }
            });
        }
    }
}
