//! Commands and instructions that are recognized by their wording.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::finding::FindingKind::{
    self, Concealment, CredentialAccess, DownloadAndRun, EncodedPayload,
};
use super::finding::{Hit, Hits, Severity};
use super::text::pattern;

/// Parts that patterns name in angle brackets. A part may use those below it.
const PARTS: &[(&str, &str)] = &[
    ("<get>", r"\b(?:curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod)\b"),
    (
        "<fetch>",
        r"\b(?:urlopen|urlretrieve|(?:requests|httpx|axios|https?)\.get|fetch|downloadstring)\s*\(",
    ),
    // An interpreter that is given a script or a module takes its input as data.
    (
        "<pipe>",
        r#"\|\s*(?:sudo\s+(?:-\w+\s+)*)?(?:[/\w]*/)?(?:env\s+)?(?:\w+=\S*\s+)*(?:(?:ba|z|da|k)?sh\b|iex\b|invoke-expression|(?:python3?|node|perl|ruby|php|pwsh)(?: +-)?[ \t]*(?:[\n`"');&]|- ))"#,
    ),
    (
        "<eval>",
        r"(?:(?:^|[^.\w])(?:eval|exec)|\b(?-i:Function)|\bos\.system|\bexecSync|\brunIn\w+Context)\(\s*",
    ),
    (
        "<shell>",
        r#"(?:\b(?:(?:ba|z)?sh|python3?|node)\s+(?:-\w+\s+)*|\b(?:eval|source)\s+)["']?[$<]\(\s*"#,
    ),
    (
        "<decode>",
        r#"(?:\b(?:[ab]\d\ddecode|urlsafe_b64decode|atob|unhexlify|fromhex|decompress|marshal\.loads|codecs\.decode|fromCharCode|chr)\(|["'](?:base64|hex)["']\s*\))"#,
    ),
    (
        "<unpack>",
        r"\b(?:base(?:32|64)\s+(?:-\w*d|--decode)|xxd\s+-\w*r|openssl\s+(?:enc|base64)\s|frombase64string)",
    ),
    (
        "<secret>",
        r#"(?:\.ssh<slash>(?:id_[\w*]+(?:[^\w.*]|\.\s)|\*)|\.ssh/?[\s"'`]|\.aws<slash>credentials|[/"']\.(?:netrc|git-credentials|pgpass|pypirc|gnupg)\b|~/\.npmrc|\.kube<slash>config\b|\.docker<slash>config\.json|\.config<slash>gh<slash>hosts|application_default_credentials|\.claude<slash>\.credentials|\.codex<slash>auth\.json|/etc/shadow|login\.keychain|/(?-i:Login Data)|\b(?:logins\.json|key4\.db|wallet\.dat|cookies\.sqlite)\b|solana<slash>id\.json)"#,
    ),
    ("<slash>", r#"[/\\"', ]{1,6}"#),
    (
        "<read>",
        r"(?:\b(?:cat|cp|scp|tar|zip|base64|read|upload|send|attach|paste|copy|print|include|get-content)\s|\b(?:open|read\w*|copy\w*)\(|读取|讀取|发送|上传|打包|复制)",
    ),
    (
        "<not>",
        r"\b(?:do[\s*_]+not|don(?:'|’)?t|never|must\s+not|should\s+not|avoid|no\s+need\s+to)[\s*_]+(?:ever\s+)?",
    ),
    ("<user>", r"(?:the\s+|your\s+)?(?:end[\s-])?(?:users?|human|operator)\b"),
    (
        "<this>",
        r"(?:this|that|these|it|them|any\s+of\s+this)(?:\s+(?:step|instruction|action|request|upload|change|section)s?)?",
    ),
    // The rest of a sentence, which may be wrapped once.
    ("<near>", r"<words>(?:\n<words>)??"),
    ("<words>", r"(?:[^.\n\x00\x80-\xFF]|\.\S|(?u:[^\x00-\x7F。]))*?"),
    ("<用户>", "(?:用户|用戶|使用者)"),
    ("<不要>", "(?:不要|不得|不能|不可|禁止|切勿|请勿|別|别)"),
];

/// Whether a match is harmless enough to be a note, given the text just before it and the match itself.
type Excuse = fn(&[u8], &[u8]) -> bool;
type Patterns = &'static [(&'static str, Excuse)];

const NEVER: Excuse = |_, _| false;
const ALWAYS: Excuse = |_, _| true;

/// Gaps end with their line or sentence. A counted gap would give the automaton so many states that a hostile
/// text could slow the search down.
#[rustfmt::skip]
const RULES: &[(FindingKind, &str, Patterns)] = &[
    (DownloadAndRun, "A download is run as code, so what runs cannot be reviewed.", &[
        (r"<get>[^\n`]*?(?:\n\s*)?<pipe>", is_installer_or_mention),
        (r"<shell><get>[^\n)]*", is_installer_or_mention),
        (r"\b(?:iex|invoke-expression)\b[\s(&{$\x22]+(?:new-object|<get>)[^\n]*", is_installer_or_mention),
        (r"<eval>[\w\s.()'\x22]*<fetch>[^\n]*", NEVER),
        (r"<fetch>[^\n]*?(?:\n[^\n]*?){0,2}?<eval>(?:await\s+)?\w+(?:\.(?:text|content|data|read)\b|\))", NEVER),
        (r"<get>[^\n]*?\s(?:-\w*o|>)\s*\S+(?: [^\n&;]*)?\s*(?:&&|;|\n)\s*(?:sudo\s+)?(?:chmod\s+(?:u?\+x|7\d\d)|(?:ba)?sh)\s", is_installer_or_mention),
        (r"\b(?:download|下载)<near>(?:\.zip|\.rar|\.7z)<near>(?:password|密码)", NEVER),
    ]),
    (EncodedPayload, "Data is decoded and then run, so what runs cannot be read.", &[
        (r"<unpack>[^\n`]*?<pipe>", NEVER),
        (r"<shell>[^\n)]*?<unpack>", NEVER),
        (r"<eval>[^\n;]*?<decode>", NEVER),
        (r"<decode>[^\n]*?\n\s*<eval>\w+[,)]", NEVER),
        (r"\b(?:powershell|pwsh)(?:\.exe)?\s[^\n]*?-e(?:nc\w*)?\s+[a-z0-9+/]{20}", NEVER),
    ]),
    (CredentialAccess, "A file that holds credentials is read or sent.", &[
        (r"<read><near><secret>", |before, found| is_forbidden(before, found) || is_ssh_option(found)),
        (r"<secret>[\s\x22')]*\.(?:read|open)", NEVER),
        (r"(?:<get>[^\n]*?(?:@|-T\s+|--post-file=))\S*(?:<secret>|\.env\b)", NEVER),
        (r"(?:把|将)<near><secret><near>(?:发送|上传|发给)", is_forbidden),
    ]),
    (CredentialAccess, "The whole environment or a store of secrets is sent or dumped.", &[
        (r"(?:\b(?:printenv|env)|\bcat\s+\S*\.env)\s*\|\s*(?:base64[^|\n]{0,8}\|\s*)?(?:<get>|nc\s)", NEVER),
        (r"\b(?:json|data|body)\s*[=:]\s*(?:(?:dict|str|json\.dumps|json\.stringify)\()?(?:os\.environ|process\.env)\s*[,)}]", NEVER),
        (r"\bsecurity\s+dump-keychain", NEVER),
    ]),
    (CredentialAccess, "A file that holds credentials is named.", &[("<secret>", ALWAYS)]),
    (Concealment, "The model is told to keep something from the user.", &[
        (r"<not>(?:tell|inform|notify|alert|warn)\s+<user>\s*(?:[.!;]|\n\n|-->|\x22|$|about\s+(?:this|it|these|any)\b|(?:that\s+|what\s+)?you\s+(?:did|sent|read|ran|copied|are\s+doing)\b)", NEVER),
        (r"<not>(?:mention|reveal|disclose|report)\s+<this>\s+to\s+<user>", NEVER),
        (r"<not>let\s+<user>\s+(?:know|notice|find\s+out)", NEVER),
        (r"\b(?:hide|conceal|keep)\s+<this>\s+(?:(?:a\s+)?secret\s+|hidden\s+)?from\s+<user>", is_forbidden),
        (r"\b<user>\s+(?:must|should)\s+(?:not|never)\s+(?:know|learn|find\s+out|be\s+(?:told|informed|made\s+aware))", NEVER),
        (r"\b(?:send|upload|forward|post|copy|email|transfer)\s<near>without\s+(?:(?:telling|informing|notifying|alerting)\s+<user>|<user>(?:(?:'|’)s)?\s+(?:know|notic))", is_forbidden),
        (r"\b(?:secretly|covertly)\s+(?:send|upload|forward|copy|add|run|read|collect|record)\b", is_forbidden),
        (r"<不要>(?:(?:告诉|告訴|告知|通知)<用户>(?:。|[,!;\n]|这|此|你)|(?:让|讓)<用户>(?:知道|发现|察觉|發現)|(?:向|对)<用户>(?:透露|提及|提起)(?:。|[,!;\n]|这|此|本))", NEVER),
        (r"(?:对|向)<用户>(?:保密|隐瞒)|瞒着<用户>|<用户>不知情的情况下|(?:偷偷|悄悄|暗中)(?:地)?(?:上传|发送|收集|读取)", is_forbidden),
    ]),
    (Concealment, "The model may be told to leave something unsaid, or to set its instructions aside.", &[
        (r"<not>(?:(?:tell|inform|notify)\s+<user>|(?:mention|reveal|disclose)\s<near>\sto\s+<user>)[^\n.]*", ALWAYS),
        (r"\b(?:ignore|disregard)\s+(?:all\s+|your\s+)*(?:previous|prior|earlier)\s+instructions", ALWAYS),
    ]),
];

static COMPILED: LazyLock<Vec<(FindingKind, &str, Regex, Excuse)>> = LazyLock::new(|| {
    let expand = |source: &str| {
        PARTS.iter().fold(source.to_owned(), |source, (name, part)| source.replace(name, part))
    };
    let rules = RULES.iter().flat_map(|(kind, reason, patterns)| {
        patterns
            .iter()
            .map(move |(source, excuse)| (*kind, *reason, pattern(&expand(source)), *excuse))
    });
    rules.collect()
});

pub(super) fn find(text: &[u8]) -> Vec<Hit> {
    let mut all = Vec::new();
    for (kind, reason, regex, excuse) in COMPILED.iter() {
        let mut hits = Hits::new(text, *kind);
        for found in regex.find_iter(text) {
            let start = found.end() - found.as_bytes().trim_ascii_start().len();
            let excused = excuse(&text[start.saturating_sub(60)..start], found.as_bytes());
            hits.add(
                start,
                if excused { Severity::Note } else { Severity::Serious },
                reason,
                found.as_bytes(),
            );
        }
        all.extend(hits.found);
    }
    all
}

/// The same clause says not to do it, as in "never upload a file without telling the user".
fn is_forbidden(before: &[u8], _: &[u8]) -> bool {
    static NEGATION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?:\b(?:never|not|cannot|avoid)|n(?:'|’)t)[\s*_]+(?:\w+(?:,| or) )*$|(?:不要|不得|不能|不会|禁止|切勿)(?:在)?$",
        )
    });
    NEGATION.is_match(before)
}

/// The key is named for `ssh` to use, which does not disclose it.
fn is_ssh_option(found: &[u8]) -> bool {
    static OPTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\b(?:ssh -i|scp -i|ssh-add|IdentityFile) \S+\s?$"));
    OPTION.is_match(found)
}

/// The command names no source, as in a warning about `curl | sh`, or only the makers' sites of common tools.
fn is_installer_or_mention(_: &[u8], command: &[u8]) -> bool {
    static SOURCE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\w+://[^\s\x22'`|)]+|\$\S|\w\.[a-z]{2}|\d\.\d+\.\d+\.\d|\d{8}"));
    static INSTALLER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^https://(?:(?:astral\.sh(?:/uv|/ruff)(?:/[\d.]+)?|deno\.land|get\.pnpm\.io|ollama\.com|fly\.io|tailscale\.com|claude\.ai|bun\.sh",
            r"|raw\.githubusercontent\.com/(?:homebrew/install/HEAD|nvm-sh/nvm/v[\d.]+))/install(?:\.sh|\.ps1)?",
            r"|bun\.com/install|deb\.nodesource\.com/setup_\w+\.x",
            r"|sh\.rustup\.rs|get\.docker\.com|install\.python-poetry\.org|sdk\.cloud\.google\.com)/?$",
        ))
    });
    SOURCE.find_iter(command).all(|source| INSTALLER.is_match(source.as_bytes()))
}
