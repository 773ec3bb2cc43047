//! Embeds the host: publishes the notes example, is refused, gets the user's consent, and calls again.
//!
//! `skillhost build skill-examples/notes && cargo run --example embed -- skill-examples/notes`

use serde_json::json;
use skillhost::{
    Call, Caller, Compiler, ErrorCode, GrantTerms, Host, Package, PublishOptions, SigningKey,
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let compiler = Compiler::this_program();
    let home = tempfile::tempdir()?;
    let host = Host::builder(home.path()).compiler(compiler).open().await?;

    // An author signs; an operator trusts the key and publishes.
    let key = SigningKey::generate();
    let mut package =
        Package::from_folder(std::env::args().nth(1).ok_or("name the skill's folder")?.as_ref())?;
    package.sign(&key);
    let operator = host.operator("demo");
    operator.trust("examples", &key.public_key()).await?;
    let skill = operator.publish(package, &PublishOptions::approved()).await?.id;

    // A chat server calls, and asks the user when a permission is missing.
    let call =
        Call::new(skill.clone(), json!({"text": "Buy milk"}), Caller::user("ann")).tool("remember");
    let result = match host.call(call.clone()).await {
        Err(refusal) if refusal.code() == ErrorCode::PermissionRequired => {
            println!("asking ann for {}", json!(refusal.missing_permissions()));
            host.user("ann")
                .consent(&skill, &refusal.missing_permissions(), &GrantTerms::default())
                .await?;
            host.call(call).await?
        }
        other => other?,
    };
    println!("{}", result.output);
    Ok(host.close().await?)
}
