//! Which permission opens a request's origin: its own, or that of an endpoint which is there.

use super::network::Addresses;
use crate::capability::invocation::Invocation;
use crate::capability::services::Granted;
use crate::storage::endpoints::EndpointRow;
use crate::types::{Origin, Permission, Result};

pub(super) async fn authorize(call: &Invocation, origin: &Origin) -> Result<(Granted, Addresses)> {
    let granted = grant(call, origin).await?;
    // `allow_private` is for URLs that an admin has seen.
    let is_own = granted.access.is_users_choice(&call.release, origin);
    Ok((granted, if is_own { Addresses::Public } else { Addresses::Allowed }))
}

async fn grant(call: &Invocation, origin: &Origin) -> Result<Granted> {
    let manifest = call.manifest();
    let mut refusal = match call.authorize(&Permission::Http(origin.clone())).await {
        Err(refusal) if !manifest.endpoints.is_empty() => refusal,
        direct => return direct,
    };
    let access = call.services.catalog.access(&manifest.id, &call.caller).await?;
    let is_there = |row: &EndpointRow| row.url.origin() == origin;
    for name in
        manifest.endpoints.keys().filter(|name| access.endpoint_url(name).is_some_and(is_there))
    {
        let permission = Permission::Endpoint(name.clone());
        refusal = match call.authorize(&permission).await {
            // Only the settings that came with the check count.
            Ok(granted) if granted.access.endpoint(&call.release, name).is_some_and(is_there) => {
                return Ok(granted);
            }
            Ok(granted) => granted.access.permission_required(&call.release, &[permission], None),
            Err(error) => error,
        };
    }
    Err(refusal)
}
