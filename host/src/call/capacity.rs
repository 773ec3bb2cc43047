//! What a call waits its turn for: compiled code, and a place to run in.

use std::sync::Arc;

use super::{CallPath, Outer};
use crate::capability::Capabilities;
use crate::catalog::Release;
use crate::sandbox::{Place, Program};
use crate::{Caller, Result};

impl CallPath {
    pub(super) async fn program(
        &self,
        release: &Release,
        caller: &Caller,
    ) -> Result<Arc<Program<Capabilities>>> {
        let component = release
            .component
            .ok_or_else(|| err!(Internal, "{} has no component", release.label()))?;
        let source = || {
            let catalog = self.services.catalog.clone();
            async move { catalog.blob(component).await }
        };
        self.sandbox.programs.get(component, caller, &release.manifest.id, source).await
    }

    /// A called skill shares its caller's place: if it waited for one, a full host would deadlock.
    pub(super) async fn place(
        &self,
        release: &Release,
        caller: &Caller,
        outer: Option<&Outer>,
    ) -> Result<Arc<Place>> {
        match outer {
            Some(outer) => Ok(outer.place.clone()),
            None => self.sandbox.places.take(caller, &release.manifest.id).await.map(Arc::new),
        }
    }
}
