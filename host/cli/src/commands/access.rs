//! Saying who gets what: bindings, grants, secrets and budgets.

use clap::{ArgGroup, Args, Subcommand};
use skillhost::{Allowance, Binding, GrantTerms, Operator, Permission, Result, Scope, SkillId};

use super::views;
use crate::arguments::{self, all, maybe_versioned, optional};
use crate::output::{Output, list, listing, or_blank, time};

#[derive(Subcommand)]
pub enum Command {
    /// Turn a skill on or off for a scope, and choose its version and config
    ///
    /// This replaces the scope's whole binding.
    Bind {
        #[command(flatten)]
        target: Target,
        /// One version (1.2.0), the latest within a range (^1.2), or the latest
        #[arg(long, default_value = "latest")]
        version: String,
        #[arg(long)]
        off: bool,
        /// Replaces the manifest's priority
        #[arg(long, allow_negative_numbers = true, value_name = "N")]
        priority: Option<i32>,
        /// A JSON object or @FILE, for the skill to read
        #[arg(long, value_name = "JSON")]
        config: Option<String>,
    },
    /// Remove a scope's binding, so that a wider one decides
    Unbind(Target),
    /// Give a skill permissions that it declares
    Grant {
        #[command(flatten)]
        target: Target,
        #[arg(required = true, value_name = "PERMISSION")]
        permissions: Vec<String>,
        /// A length of time (2s, 1h, 7d) or a date (2027-01-31, UTC)
        #[arg(long, value_name = "WHEN")]
        expires: Option<String>,
        /// Let a user's grant count in group chats too, where others see the results
        #[arg(long)]
        in_groups: bool,
    },
    /// Take permissions back, from calls in flight too
    Revoke {
        #[command(flatten)]
        target: Target,
        #[arg(required = true, value_name = "PERMISSION")]
        permissions: Vec<String>,
    },
    /// Keep the API keys that the host adds to a skill's requests
    #[command(subcommand)]
    Secret(Secret),
    /// Limit how often and how much each user in a scope may use a skill
    ///
    /// This replaces the scope's whole budget.
    #[command(group(ArgGroup::new("what").required(true).multiple(true).args(["cooldown", "calls", "fuel", "tokens", "unlimited", "remove"])))]
    Budget {
        #[command(flatten)]
        target: Target,
        /// The least time between two calls, such as 10s
        #[arg(long, value_name = "TIME")]
        cooldown: Option<String>,
        /// The most calls in a period
        #[arg(long, value_name = "N")]
        calls: Option<u64>,
        /// The most fuel in a period
        #[arg(long, value_name = "N")]
        fuel: Option<u64>,
        /// The most of the model's tokens in a period
        #[arg(long, value_name = "N")]
        tokens: Option<u64>,
        /// The period
        #[arg(long, value_name = "TIME", default_value = "1d")]
        per: String,
        /// Exempt this scope from a wider scope's budget
        #[arg(long, conflicts_with_all = ["cooldown", "calls", "fuel", "tokens", "remove"])]
        unlimited: bool,
        /// Remove this scope's budget
        #[arg(long, conflicts_with_all = ["cooldown", "calls", "fuel", "tokens"])]
        remove: bool,
    },
}

#[derive(Subcommand)]
pub enum Secret {
    /// Store a value, read from standard input
    ///
    /// It is stored for the origin that the current version declares, or that ID@VERSION does.
    Set {
        #[command(flatten)]
        target: Target,
        name: String,
        /// The input is JSON with token_url, client_id, refresh_token and optionally client_secret
        #[arg(long)]
        oauth: bool,
    },
    /// List the secrets that have a value, without the values
    List {
        id: Option<String>,
        #[arg(long)]
        scope: Option<String>,
    },
    /// Remove a value
    Remove {
        #[command(flatten)]
        target: Target,
        name: String,
    },
}

#[derive(Args)]
pub struct Target {
    id: String,
    /// system, org:ID, user:ID, agent:ID, group:ID or conversation:ID
    #[arg(long)]
    scope: String,
}

impl Target {
    fn parse(&self) -> Result<(SkillId, Scope)> {
        Ok((self.id.parse()?, self.scope.parse()?))
    }
}

impl Command {
    pub async fn run(self, operator: &Operator) -> Result<Output> {
        let done = match self {
            Self::Secret(command) => return command.run(operator).await,
            Self::Bind { target, version, off, priority, config } => {
                let (id, scope) = target.parse()?;
                let mut binding = if off { Binding::off() } else { Binding::on() };
                (binding.version, binding.priority) = (version.parse()?, priority);
                binding.config =
                    config.map(|config| arguments::json(&config, "--config")).transpose()?;
                operator.bind(&id, &scope, &binding).await?;
                format!("For {scope}, {id} is {}.", views::binding(&binding))
            }
            Self::Unbind(target) => {
                let (id, scope) = target.parse()?;
                operator.unbind(&id, &scope).await?;
                format!("Removed the binding of {id} for {scope}.")
            }
            Self::Grant { target, permissions, expires, in_groups } => {
                let (id, scope) = target.parse()?;
                let mut terms = GrantTerms::default();
                (terms.expires_at, terms.in_groups) =
                    (expires.as_deref().map(arguments::future).transpose()?, in_groups);
                operator.grant(&id, &all(&permissions)?, &scope, &terms).await?;
                format!(
                    "Granted {} to {id} for {scope}{}.",
                    list(permissions),
                    or_blank(terms.expires_at.map(|end| format!(" until {}", time(end))))
                )
            }
            Self::Revoke { target, permissions } => {
                let (id, scope) = target.parse()?;
                operator.revoke(&id, &all(&permissions)?, &scope).await?;
                let (revoked, grants) =
                    (all::<Permission>(&permissions)?, operator.show(&id).await?.grants);
                let wider = grants.iter().filter(|grant| {
                    grant.scope == Scope::System && revoked.contains(&grant.permission)
                });
                let warnings = wider.map(|grant| {
                    format!(
                        "{} is still granted for system, which covers {scope}",
                        grant.permission
                    )
                });
                return Ok(Output::done(format!(
                    "Revoked {} from {id} for {scope}.",
                    list(permissions)
                ))
                .warnings(warnings));
            }
            Self::Budget { target, cooldown, calls, fuel, tokens, per, unlimited: _, remove } => {
                let (id, scope) = target.parse()?;
                let millis = |text: &str| {
                    skillhost::internal::parse_duration(text).map(|span| span.as_millis() as u64)
                };
                let mut allowance = Allowance::default();
                (allowance.cooldown_ms, allowance.period_ms) =
                    (cooldown.as_deref().map(millis).transpose()?, millis(&per)?);
                (allowance.calls, allowance.fuel, allowance.tokens) = (calls, fuel, tokens);
                operator.set_allowance(&id, &scope, (!remove).then_some(allowance)).await?;
                match remove {
                    true => format!("Removed the budget of {id} for {scope}."),
                    false => format!(
                        "Each user in {scope} may use {id}: {}.",
                        views::allowance(&allowance)
                    ),
                }
            }
        };
        Ok(Output::done(done))
    }
}

impl Secret {
    async fn run(self, operator: &Operator) -> Result<Output> {
        Ok(match self {
            Self::Set { target, name, oauth } => {
                let ((id, version), scope) = (maybe_versioned(&target.id)?, target.scope.parse()?);
                let (value, version) = (arguments::secret()?, version.as_ref());
                let secret = if oauth {
                    let grant = serde_json::from_value(skillhost::internal::parse_json(value.as_bytes())?).map_err(|_| crate::invalid("give JSON with the strings token_url, client_id, refresh_token and optionally client_secret"))?;
                    operator.set_oauth(&id, version, &name, &scope, grant).await?
                } else {
                    operator.set_secret(&id, version, &name, &scope, &value).await?
                };
                Output::new(
                    &secret,
                    format!(
                        "Stored {name} for {scope}. Only {} will receive it, and only while secret:{name} is granted.",
                        secret.origin
                    ),
                )
            }
            Self::List { id, scope } => {
                let secrets =
                    operator.secrets(optional(id)?.as_ref(), optional(scope)?.as_ref()).await?;
                listing(
                    &secrets,
                    "No secret is stored.",
                    ["SKILL", "NAME", "SCOPE", "ORIGIN", "SET"],
                    |secret| {
                        [
                            secret.skill.to_string(),
                            secret.name.clone(),
                            secret.scope.to_string(),
                            secret.origin.to_string(),
                            time(secret.updated_at),
                        ]
                    },
                )
            }
            Self::Remove { target, name } => {
                let (id, scope) = target.parse()?;
                operator.remove_secret(&id, &name, &scope).await?;
                Output::done(format!("Removed {name} for {scope}."))
            }
        })
    }
}
