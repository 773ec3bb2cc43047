//! Getting a package from its author to a host.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::json;
use skillhost::api::Installation;
use skillhost::package::Manifest;
use skillhost::{Error, ErrorCode, Operator, Package, PublicKey, Result, Scope};

use super::author::require_replaceable;
use super::{replace_file, views, with_operator};
use crate::output::{Output, escape_lines};
use crate::progress::Progress;
use crate::{Context, invalid};

#[derive(Subcommand)]
pub enum Command {
    /// Upload a package to an OCI registry, with Docker's credentials
    Push {
        package: PathBuf,
        /// REGISTRY/NAME, with a :TAG unless that is to be the skill's version
        reference: String,
    },
    /// Download a package from an OCI registry
    Pull {
        /// REGISTRY/NAME:TAG or REGISTRY/NAME@DIGEST
        reference: String,
        /// Where to write it [default: NAME-VERSION.skill]
        #[arg(long, value_name = "PKG")]
        out: Option<PathBuf>,
        /// Refuse it unless this key signed it
        #[arg(long, value_name = "FILE.pub")]
        key: Option<PathBuf>,
    },
    /// Show a skill's signer and permissions, ask once, and then trust, publish and grant it
    ///
    /// A folder is built, and signed with the home's own key.
    Install(InstallArgs),
}

#[derive(Args)]
pub struct InstallArgs {
    #[arg(value_name = "FILE|OCI-REFERENCE|DIR")]
    source: String,
    /// The key that must have signed it. A known publisher's new key needs this
    #[arg(long, value_name = "FILE.pub|KEY-ID")]
    key: Option<String>,
    /// Ask nothing, not even for secrets
    #[arg(long, short)]
    yes: bool,
    /// Install it for this user alone [default: for everyone]
    #[arg(long, value_name = "ID")]
    user: Option<String>,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<Output> {
        match self {
            Self::Push { package, reference } => {
                let package = Package::from_file(&package)?;
                let reference = Progress::during("Pushing", package.push(&reference)).await?;
                Ok(Output::new(
                    json!({"reference": reference, "digest": package.digest()}),
                    format!("Pushed {reference}"),
                ))
            }
            Self::Pull { reference, out, key } => {
                let key = key.as_deref().map(PublicKey::from_file).transpose()?;
                let package = Progress::during("Pulling", Package::pull(&reference)).await?;
                key.iter().try_for_each(|key| package.verify(key))?;
                let Manifest { id, version, .. } = package.inspect()?.manifest;
                let path = out.unwrap_or_else(|| format!("{}-{version}.skill", id.name()).into());
                require_replaceable(&path)
                    .and_then(|()| replace_file(&path, &package.to_bytes()))?;
                Ok(Output::new(
                    json!({"id": id, "version": version, "digest": package.digest(), "path": path}),
                    format!("Pulled {id}@{version} as {}.", path.display()),
                ))
            }
            Self::Install(arguments) => {
                with_operator(context, async |operator| arguments.install(operator).await).await
            }
        }
    }
}

impl InstallArgs {
    async fn package(&self, operator: &Operator) -> Result<Package> {
        let path = Path::new(&self.source);
        if path.is_dir() {
            let mut package = super::built_package(path)?;
            return operator.sign(&mut package).await.map(|()| package);
        }
        let is_remote = self.source.split_once('/').is_some_and(|(host, _)| {
            host == "localhost" || (host.contains(['.', ':']) && !host.starts_with('.'))
        });
        if is_remote && !path.exists() {
            Progress::during("Pulling", Package::pull(&self.source)).await
        } else {
            Package::from_file(path)
        }
    }

    async fn install(&self, operator: &Operator) -> Result<Output> {
        let key = self.key.as_deref().map(|key| {
            key.parse::<skillhost::Digest>()
                .map(|id| id.hex())
                .or_else(|_| PublicKey::from_file(key.as_ref()).map(|key| key.to_pem()))
        });
        let plan = operator
            .prepare_install(self.package(operator).await?, key.transpose()?.as_deref())
            .await?;
        let (manifest, signer, scope) = (
            plan.skill.manifest.clone(),
            plan.signer.clone(),
            self.user.clone().map_or(Scope::System, Scope::User),
        );
        eprintln!("{}", escape_lines(&summary(&plan, &scope)));
        if !self.yes
            && !["y", "yes"]
                .contains(&ask("Install it? [y/N] ", Echo::Shown)?.to_lowercase().as_str())
        {
            return Err(Error::new(
                ErrorCode::Cancelled,
                "nothing was installed; answer y, or pass --yes",
            ));
        }
        let published = Progress::during("Compiling", operator.install(plan, &scope)).await?;

        let (Manifest { id, version, .. }, mut warnings) = (&manifest, published.warnings.clone());
        let stored = operator.secrets(Some(id), None).await?;
        for (name, secret) in &manifest.secrets {
            let scope = if secret.personal {
                Scope::User(self.user.clone().unwrap_or("local".into()))
            } else {
                scope.clone()
            };
            let has_value = stored
                .iter()
                .any(|it| (&it.name, &it.scope, &it.origin) == (name, &scope, &secret.origin));
            if has_value {
                continue;
            }
            let question = format!("The secret {name}, for {} (empty to skip): ", secret.origin);
            let value = if self.yes { String::new() } else { ask(&question, Echo::Hidden)? };
            if value.is_empty() {
                warnings.push(format!("the secret {name} has no value; `skillhost secret set {id} {name} --scope {scope}` gives it one"));
            } else {
                operator.set_secret(id, Some(version), name, &scope, &value).await?;
            }
        }
        let granted: Vec<_> = manifest.declared().collect();
        let value = json!({"id": id, "version": version, "digest": published.digest, "signer": signer, "granted": granted, "warnings": warnings});
        Ok(Output::new(value, format!("Installed {id}@{version}.")).warnings(warnings))
    }
}

fn summary(plan: &Installation, scope: &Scope) -> String {
    let manifest = &plan.skill.manifest;
    let trust = if plan.is_new_key { "new here, and will be trusted" } else { "trusted" };
    let owner = match scope {
        Scope::System => String::new(),
        _ => format!(" The skill will belong to {scope} alone, for good."),
    };
    format!(
        "{}@{}\n{}\nIt is signed by the key {}, which is {trust} for {}.\nAll of its permissions will be granted for {scope}.{owner}",
        manifest.id,
        manifest.version,
        views::manifest(manifest),
        plan.signer,
        manifest.id.publisher()
    )
}

#[derive(PartialEq)]
enum Echo {
    Shown,
    Hidden,
}

/// Asks on standard error, and reads one line.
fn ask(question: &str, echo: Echo) -> Result<String> {
    eprint!("{question}");
    let line = if echo == Echo::Hidden && std::io::stdin().is_terminal() {
        rpassword::read_password()
    } else {
        std::io::stdin().lines().next().unwrap_or(Ok(String::new()))
    };
    line.map(|line| line.trim_start_matches('\u{feff}').trim().into())
        .map_err(|error| invalid(format!("standard input: {error}")))
}
