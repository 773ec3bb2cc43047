//! Serving MCP on standard input and output.

use skillhost::Result;

use super::select::Embeddings;
use super::{stop_signal, with_host};
use crate::Context;
use crate::arguments::CallerArgs;
use crate::mcp::{Mode, Skills};
use crate::output::Output;

pub async fn serve(
    context: &Context,
    mode: Mode,
    embeddings: &Embeddings,
    caller: &CallerArgs,
) -> Result<Output> {
    let mut caller = caller.caller()?;
    caller.user.get_or_insert_with(|| "local".into());
    with_host(embeddings.builder(context).await?.open().await?, async |host| {
        host.ready().await?;
        host.offers(&caller, None, 0).await?;
        let (skills, stop) =
            (Skills::new(host.clone(), caller, mode, Default::default()), stop_signal()?);
        tokio::select! { () = skills.serve_stdio() => {}, () = stop => {} }
        Ok(Output::silent())
    })
    .await
}
