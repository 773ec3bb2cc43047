//! `doctor`: what works on this machine, and what to do about the rest.

use std::path::Path;

use serde_json::json;
use skillhost::{Operator, Result};
use skillhost_authoring::project::Language;

use super::{with_home, with_operator};
use crate::Context;
use crate::output::{Output, table};

/// It fails only if the host does. A language's tools matter to those who write in it.
pub async fn examine(context: &Context) -> Output {
    let host = home(context).await;
    let mut findings = vec![("home", host.clone()), ("scripts", runtime(context).await)];
    findings.extend(
        Language::ALL.map(|language| (language.name(), language.toolchain(Path::new(".")))),
    );
    findings.push((
        "model",
        context.model().and_then(|model| {
            model.and(context.global.model.clone()).ok_or_else(|| {
                crate::invalid(
                    "none; for skills and tests that need one, pass --model-url and --model",
                )
            })
        }),
    ));

    let words = |finding: &Result<String>| {
        finding.clone().unwrap_or_else(|error| crate::remedy::for_terminal(error).to_string())
    };
    let checks: Vec<_> = findings.iter().map(|(name, finding)| json!({"name": name, "ok": finding.is_ok(), "detail": words(finding)})).collect();
    let rows = findings.iter().map(|(name, finding)| {
        [if finding.is_ok() { "ok" } else { "missing" }.into(), name.to_string(), words(finding)]
    });
    host.err()
        .into_iter()
        .fold(Output::new(json!({"checks": checks}), table(["", "", ""], rows)), Output::failed)
}

async fn home(context: &Context) -> Result<String> {
    let path = context.home()?;
    if context.require_home().is_err() {
        return Ok(format!("{} will be made on first use", path.display()));
    }
    with_home(context, async |host| host.examine().await.map(|()| Output::silent())).await?;
    Ok(format!("{}: its settings, database and master key are in order", path.display()))
}

async fn runtime(context: &Context) -> Result<String> {
    let mut is_installed = false;
    if context.require_home().is_ok() {
        let look = async |operator: &Operator| {
            is_installed = operator.runtime().await?.installed;
            Ok(Output::silent())
        };
        with_operator(context, look).await?;
    }
    is_installed.then(|| "the runtime is installed".into()).ok_or_else(|| {
        crate::invalid("no runtime; for skills' scripts, run `skillhost runtime install`")
    })
}
