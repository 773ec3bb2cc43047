//! An author's commands. None of them touches the home folder.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::json;
use skillhost::{
    Caller, Error, ErrorCode, Inspection, Kind, Package, PublicKey, Result, SigningKey, SkillId,
    Trial,
};

use super::{call, replace_file, until_interrupted, views, with_host};
use crate::arguments::{self, CallArgs};
use crate::output::{Output, list};
use crate::{Session, cargo, scaffold};

#[derive(Subcommand)]
pub enum Command {
    /// Start a skill in a folder
    New {
        dir: PathBuf,
        /// publisher/name
        #[arg(long)]
        id: String,
        /// tool, prompt or background
        #[arg(long, default_value = "tool")]
        kind: String,
        /// The language of its code
        #[arg(long, default_value = "rust", value_parser = ["rust"])]
        lang: String,
    },
    /// Compile a skill to a component, and derive its tools from the code
    Build {
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Check a skill's folder, or a SKILL.md bundle
    Check {
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Try a skill from its folder, with all that it declares granted and nothing kept
    ///
    /// It builds first if the source has changed, and approves the call if the tool asks. A secret
    /// named api_key takes its value from the variable SKILLHOST_SECRET_API_KEY.
    Run {
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// The binding's config: a JSON object or @FILE
        #[arg(long, value_name = "JSON")]
        config: Option<String>,
        #[command(flatten)]
        call: Box<CallArgs>,
    },
    /// Make a signing key, and its public key in FILE.pub
    Keygen {
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Make a signed package from a skill's folder
    Pack {
        dir: PathBuf,
        /// The private key
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        #[arg(long, value_name = "PKG")]
        out: PathBuf,
    },
    /// Add a signature to a package, to rotate keys or to countersign
    Sign {
        package: PathBuf,
        /// The private key
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Show what a package holds, without running or trusting it
    Inspect { package: PathBuf },
    /// Check that a key signed a package, and that nothing in it has changed
    Verify {
        package: PathBuf,
        /// The public key
        #[arg(long, value_name = "FILE.pub")]
        key: PathBuf,
    },
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<Output> {
        Ok(match self {
            Self::New { dir, id, kind, lang: _ } => {
                let (id, kind): (SkillId, Kind) = (id.parse()?, kind.parse()?);
                scaffold::create(&dir, &id, kind)?;
                let next = if kind == Kind::Prompt { "check" } else { "run" };
                Output::new(
                    json!({"id": id, "path": dir}),
                    format!("Created {id}. Try it with `skillhost {next} {}`.", dir.display()),
                )
            }
            Self::Build { dir } => {
                cargo::build(&dir)?;
                checked("Built", skillhost::check(&dir)?)
            }
            Self::Check { dir } => {
                checked("Checked", note_staleness(&dir, skillhost::check(&dir)?))
            }
            Self::Run { dir, config, call } => run(session, &dir, config, *call).await?,
            Self::Keygen { out } => {
                let key = SigningKey::generate();
                let public = key.save(&out)?;
                let text = format!(
                    "Wrote the private key {}. Keep it secret, and give operators {}.",
                    out.display(),
                    public.display()
                );
                Output::new(
                    json!({"key_id": key.public_key().id(), "private_key": out, "public_key": public}),
                    text,
                )
            }
            Self::Pack { dir, key, out } => {
                let key = SigningKey::from_file(&key)?;
                if out.exists()
                    && Package::from_file(&out).is_err()
                    && out.metadata().is_ok_and(|file| file.len() > 0)
                {
                    return Err(Error::new(
                        ErrorCode::Conflict,
                        format!(
                            "{} exists and is not a package, so it is not replaced",
                            out.display()
                        ),
                    ));
                }
                let package = Package::from_folder(&dir)?;
                let inspection = note_staleness(&dir, package.inspect()?);
                signed("Packed", package, inspection, &key, &out)?
            }
            Self::Sign { package: path, key } => {
                let package = Package::from_file(&path)?;
                let inspection = package.inspect()?;
                signed("Signed", package, inspection, &SigningKey::from_file(&key)?, &path)?
            }
            Self::Inspect { package } => {
                let inspection = Package::from_file(&package)?.inspect()?;
                Output::new(&inspection, views::inspection(&inspection))
                    .warnings(&inspection.warnings)
            }
            Self::Verify { package, key } => {
                let (package, key) = (Package::from_file(&package)?, PublicKey::from_file(&key)?);
                package.verify(&key)?;
                let (digest, key_id) = (package.digest(), key.id());
                Output::new(
                    json!({"digest": digest, "key_id": key_id}),
                    format!("The key {key_id} signed {digest}."),
                )
            }
        })
    }
}

fn note_staleness(dir: &Path, mut inspection: Inspection) -> Inspection {
    if cargo::is_stale(dir).unwrap_or_default() {
        inspection.warnings.push(
            "the source has changed since the component was built; run `skillhost build`".into(),
        );
    }
    inspection
}

fn checked(verb: &str, inspection: Inspection) -> Output {
    let manifest = &inspection.manifest;
    let tools = if manifest.tools.is_empty() {
        "no tools".into()
    } else {
        list(manifest.tools.iter().map(|tool| &tool.name))
    };
    Output::new(&inspection, format!("{verb} {}@{} ({tools}).", manifest.id, manifest.version))
        .warnings(&inspection.warnings)
}

fn signed(
    verb: &str,
    mut package: Package,
    inspection: Inspection,
    key: &SigningKey,
    path: &Path,
) -> Result<Output> {
    package.sign(key);
    replace_file(path, &package.to_bytes())?;
    let Inspection { manifest, digest, warnings, .. } = inspection;
    let value = json!({"id": manifest.id, "version": manifest.version, "digest": digest, "key_id": key.public_key().id(), "warnings": warnings});
    Ok(Output::new(
        value,
        format!("{verb} {}@{} as {} ({digest}).", manifest.id, manifest.version, path.display()),
    )
    .warnings(warnings))
}

async fn run(
    session: &Session,
    dir: &Path,
    config: Option<String>,
    arguments: CallArgs,
) -> Result<Output> {
    if cargo::is_stale(dir)? {
        cargo::build(dir)?;
    }
    let config = config.map(|config| arguments::json(&config, "--config")).transpose()?;
    let package = Package::from_folder(dir)?;
    let save = arguments.save.clone();
    let mut call = arguments.call(package.inspect()?.manifest.id)?;
    call.log = true;
    let Caller { user, conversation, .. } = &mut call.caller;
    conversation.get_or_insert_with(|| "trial".into());
    let trial = Trial::start(package, config, session.equip()?).await?;
    let user = trial.host.user(user.get_or_insert_with(|| "author".into()).clone());
    with_host(trial.host.clone(), async |host| {
        for name in trial.skill.manifest.secrets.keys() {
            if let Ok(value) = std::env::var(secret_variable(name)) {
                user.set_secret(&call.skill, None, name, &value).await?;
            }
        }
        let result = until_interrupted(trial.call(call)).await.map_err(|error| {
            match error.details().get("secrets").and_then(|names| names[0].as_str()) {
                Some(name) => Error::new(
                    error.code(),
                    format!(
                        "the secret {name} has no value; put one in the variable {}",
                        secret_variable(name)
                    ),
                ),
                None => error,
            }
        })?;
        Ok(call::finish(&host.operator("author"), result, save.as_deref())
            .await?
            .warnings(&trial.skill.warnings))
    })
    .await
}

fn secret_variable(name: &str) -> String {
    format!("SKILLHOST_SECRET_{}", name.to_uppercase().replace('-', "_"))
}
