//! What a guest can reach: one module for each interface in `wit/`.
//!
//! Each has one shape. `open` checks the permission and gives a handle; every use of the handle goes
//! through [`Capabilities::attempt`], where it checks the grant again and spends from its [`Quota`].

mod artifacts;
mod attachments;
mod context;
mod files;
mod host_tools;
mod http;
mod invocation;
mod kv;
mod model;
mod quota;
mod skills;
mod system;

use std::collections::HashMap;
use std::sync::Arc;

pub use attachments::Attachment;
pub use host_tools::HostTool;
pub(crate) use invocation::{Invocation, Powers};
use quota::Quota;
pub(crate) use skills::SkillCaller;
use tokio::runtime::Handle;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};

use self::bindings::types::Failure;
use crate::catalog::Catalog;
use crate::sandbox::{Guest, MAX_HANDLES, Task};
use crate::store::Home;
use crate::{Model, Result};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "skillhost:skill/skill",
        imports: { default: async | trappable },
        with: {
            "skillhost:skill/kv.store": super::kv::Store,
            "skillhost:skill/files.folder": super::files::Folder,
            "skillhost:skill/http.client": super::http::Client,
            "skillhost:skill/skills.skill": super::skills::Skill,
            "skillhost:skill/host-tools.function": super::host_tools::Function,
            "skillhost:skill/attachments.attachment": super::attachments::Attachment,
            "skillhost:skill/artifacts.writer": super::artifacts::Writer,
            "skillhost:skill/model.chat": super::model::Chat,
        },
    });
    pub use self::skillhost::skill::*;
}

pub(crate) fn link(linker: &mut Linker<Guest<Capabilities>>) -> wasmtime::Result<()> {
    bindings::Skill::add_to_linker::<_, HasSelf<Capabilities>>(linker, |guest| &mut guest.host)
}

/// What all calls share.
pub(crate) struct Services {
    pub catalog: Arc<Catalog>,
    pub home: Home,
    /// The embedder's runtime.
    pub runtime: Handle,
    pub model: Option<Model>,
    host_tools: HashMap<String, Arc<dyn HostTool>>,
    network: http::Network,
}

impl Services {
    pub fn new(
        catalog: Arc<Catalog>,
        home: Home,
        model: Option<Model>,
        host_tools: HashMap<String, Arc<dyn HostTool>>,
    ) -> Self {
        let network = http::Network::new(catalog.settings.allow_private.clone());
        Self { catalog, home, runtime: Handle::current(), model, host_tools, network }
    }
}

/// One instance's side of the host. Its handles die with it.
pub(crate) struct Capabilities {
    call: Arc<Invocation>,
    handles: ResourceTable,
}

/// The outer error ends the call; the inner one is the guest's to handle.
type Reply<T> = wasmtime::Result<Result<T, Failure>>;

impl bindings::types::Host for Capabilities {}

impl Capabilities {
    pub fn new(call: Arc<Invocation>) -> Self {
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);
        Self { call, handles }
    }

    /// Does the work of a host function as a task on the embedder's runtime. In the slow lane it
    /// would hold database locks at low priority. The task ends if the call does.
    fn attempt<T, F, W>(&self, work: W) -> impl Future<Output = Reply<T>> + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
        W: FnOnce(Arc<Invocation>) -> F,
    {
        let call = self.call.clone();
        let task = Task::spawn(&call.services.runtime, work(call.clone()));
        async move { Ok(task.join().await.map_err(|error| call.refuse(error))) }
    }

    /// [`attempt`](Self::attempt) for work that yields a handle.
    async fn open_handle<T, F>(
        &mut self,
        work: impl FnOnce(Arc<Invocation>) -> F,
    ) -> Reply<Resource<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        Ok(match self.attempt(work).await? {
            Ok(handle) => Ok(self.handles.push(handle)?),
            Err(failure) => Err(failure),
        })
    }

    fn close<T: 'static>(&mut self, handle: Resource<T>) -> wasmtime::Result<()> {
        self.handles.delete(handle)?;
        Ok(())
    }
}
