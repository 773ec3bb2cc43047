//! The file tree that a run's processes share, or that a component sees. It is in memory, has no links, and no path in it names anything on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use regex::Regex;

use super::file::{Charge, Content, Errno, File, OVERHEAD, Room, Source};
use crate::capability::Invocation;
use crate::package::Files;
use crate::sandbox::Replay;
use crate::types::MIB;

pub(crate) const WORKSPACE: &str = "/workspace";
pub(crate) const HOME: &str = "/home/user";
pub(crate) const TEMPORARY: &str = "/tmp";
const MAX_PATH: usize = 1024;
const MAX_NAME: usize = 255;
const MAX_TEMPORARY: u64 = 128 * MIB as u64;

#[derive(Clone)]
pub(crate) enum Node {
    Folder(Option<Arc<Charge>>),
    File(Arc<File>),
}

impl Node {
    /// What it counts against a quota.
    pub fn cost(&self) -> u64 {
        OVERHEAD + if let Self::File(file) = self { file.size() } else { 0 }
    }

    fn charge_to(&mut self, room: &Arc<Room>) {
        let charge = Charge::existing(room, self.cost());
        match self {
            Self::Folder(own) => *own = Some(charge.into()),
            Self::File(file) => file.set_charge(charge),
        }
    }
}

pub(crate) struct Status {
    pub is_folder: bool,
    pub size: u64,
    pub modified: i64,
    pub id: u64,
}

/// How to open a file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Read,
    Write,
    /// As `Write`, and a missing file is created.
    Create,
    /// As `Create`, and the content is dropped.
    Replace,
}

/// It gives none for a file that is gone.
pub(crate) type Loader =
    Box<dyn Fn(Source) -> BoxFuture<'static, crate::Result<Option<Bytes>>> + Send + Sync>;

/// The times that files get.
pub(crate) enum Clock {
    /// The time in milliseconds at an instant.
    Running(i64, Instant),
    /// It moves a millisecond at each change, so that a second run of a job sees the same.
    Counting(AtomicI64),
}

impl Clock {
    pub fn of(call: &Invocation) -> Self {
        match &call.journal {
            Some(journal) => Self::Counting(((journal.now() / 1_000_000) as i64).into()),
            None => Self::Running(call.services.clock.millis(), Instant::now()),
        }
    }
}

pub(crate) struct Disk {
    /// All but the library, by absolute path.
    nodes: Mutex<BTreeMap<String, Node>>,
    library: Arc<Files>,
    /// What the skill is called in a path such as `~/.claude/skills/NAME`. With none, no path stands for another.
    names: Option<[String; 2]>,
    writable: &'static [&'static str],
    /// For all but `/tmp`.
    pub room: Arc<Room>,
    temporary_room: Arc<Room>,
    last_id: AtomicU64,
    clock: Clock,
    loader: Loader,
}

pub(crate) fn is_under(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// Whether instructions write this name for their own folder, as they do `{baseDir}`.
fn is_placeholder(name: &str) -> bool {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)^[{<]+(base|skill)[_-]?(dir|directory|root|path)[>}]+$")
            .expect("the pattern is a constant")
    });
    name.starts_with(['{', '<']) && PLACEHOLDER.is_match(name)
}

/// Whether agents keep their skills in it. One that a script may make for its own ends, such as `/tmp/build/skills`, does not count.
fn is_skills_folder(path: &str) -> bool {
    let outer = path.strip_suffix("/skills").or(parent(path).strip_suffix("/skills"));
    outer.is_some_and(|outer| match outer.strip_prefix(WORKSPACE) {
        Some(inner) => inner.is_empty() || inner.starts_with("/."),
        None => !is_under(path, TEMPORARY),
    })
}

/// The entries whose paths are under `folder`.
fn below<'a, T>(
    map: &'a BTreeMap<String, T>,
    folder: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    // `0` comes just after `/`.
    map.range(format!("{folder}/")..format!("{folder}0"))
}

pub(crate) fn id_of(path: &str) -> u64 {
    // A JavaScript number must hold it.
    BuildHasherDefault::<DefaultHasher>::default().hash_one(path) >> 12
}

impl Disk {
    /// With nothing but its root, and all of it writable.
    pub fn empty(room: Arc<Room>, clock: Clock, loader: Loader) -> Self {
        Self {
            nodes: Mutex::new([(String::new(), Node::Folder(None))].into()),
            library: Arc::default(),
            names: None,
            writable: &[""],
            temporary_room: room.clone(),
            room,
            last_id: AtomicU64::new(0),
            clock,
            loader,
        }
    }

    /// With these files, and only `/tmp` writable.
    pub fn read_only(library: Arc<Files>, room: Arc<Room>, clock: Clock) -> Self {
        let empty = Self::empty(room, clock, Box::new(|_| Box::pin(async { Ok(None) })));
        empty.put(TEMPORARY, Node::Folder(None));
        Self { library, writable: &[TEMPORARY], ..empty }
    }

    pub fn for_scripts(
        library: Arc<Files>,
        names: [String; 2],
        writable: &'static [&'static str],
        room: Arc<Room>,
        clock: Clock,
        loader: Loader,
    ) -> Self {
        let folders = ["", "/dev", "/home", HOME, TEMPORARY, "/usr", WORKSPACE];
        let nodes =
            Mutex::new(folders.into_iter().map(|path| (path.into(), Node::Folder(None))).collect());
        let (temporary_room, names) = (Room::new(MAX_TEMPORARY), Some(names));
        Self { nodes, library, names, writable, temporary_room, ..Self::empty(room, clock, loader) }
    }

    fn room_for(&self, path: &str) -> &Arc<Room> {
        if is_under(path, TEMPORARY) { &self.temporary_room } else { &self.room }
    }

    pub fn now(&self) -> i64 {
        match &self.clock {
            Clock::Running(time, at) => time + at.elapsed().as_millis() as i64,
            Clock::Counting(time) => time.fetch_add(1, Relaxed),
        }
    }

    pub fn new_file(&self, content: Content, modified: i64, charge: Charge) -> Arc<File> {
        File::new(self.last_id.fetch_add(1, Relaxed) + 1, content, modified, charge)
    }

    /// Puts what the run starts with, and its folders, unless something is in the way. A file takes a file's place.
    pub fn put(&self, path: &str, node: Node) -> bool {
        let mut nodes = self.nodes.lock();
        let parents = || path.match_indices('/').map(|(end, _)| &path[..end]);
        let is_blocked = parents().any(|parent| matches!(nodes.get(parent), Some(Node::File(_))));
        if is_blocked || matches!((nodes.get(path), &node), (Some(Node::Folder(_)), Node::File(_)))
        {
            return false;
        }
        for parent in parents() {
            if !nodes.contains_key(parent) {
                nodes.insert(parent.into(), Node::Folder(None));
            }
        }
        nodes.insert(path.into(), node);
        true
    }

    /// All that is under the folders that outlast the run.
    pub fn lasting(&self) -> BTreeMap<String, Node> {
        let nodes = self.nodes.lock();
        below(&nodes, HOME)
            .chain(below(&nodes, WORKSPACE))
            .map(|(path, node)| (path.clone(), node.clone()))
            .collect()
    }

    pub fn files(&self) -> BTreeMap<String, Arc<File>> {
        let file = |(path, node): (&String, &Node)| match node {
            Node::File(file) => Some((path.clone(), file.clone())),
            Node::Folder(_) => None,
        };
        self.nodes.lock().iter().filter_map(file).collect()
    }

    /// The one spelling of a path, which is empty for the root. `..` stops at the root.
    pub fn resolve(&self, path: &str) -> Result<String, Errno> {
        if path.len() > MAX_PATH || path.split('/').any(|name| name.len() > MAX_NAME) {
            return Err(Errno::NameTooLong);
        } else if path.contains('\0') {
            return Err(Errno::Invalid);
        }
        let mut real = String::new();
        for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." {
                real.truncate(parent(&real).len());
                continue;
            }
            let Some(names) = &self.names else {
                real = format!("{real}/{part}");
                continue;
            };
            let is_alias = is_placeholder(part)
                || names.iter().any(|name| name == part) && is_skills_folder(&real);
            real = format!("{real}/{part}");
            if is_alias && !self.nodes.lock().contains_key(&real) {
                real = WORKSPACE.into();
            } else if real == "/bin" || real == "/usr/local/bin" {
                real = "/usr/bin".into();
            }
        }
        Ok(real)
    }

    /// `path` is resolved, here and below.
    fn find(&self, path: &str) -> Result<Node, Errno> {
        let nodes = self.nodes.lock();
        if let Some(node) = nodes.get(path) {
            return Ok(node.clone());
        } else if matches!(nodes.get(parent(path)), Some(Node::File(_))) {
            return Err(Errno::NotDirectory);
        }
        match self.library.get(&path[1..]) {
            Some(bytes) => Ok(Node::File(File::new(
                id_of(path),
                Content::Loaded(bytes.clone()),
                0,
                Charge::existing(&self.room, 0),
            ))),
            None => below(&self.library, &path[1..])
                .next()
                .map(|_| Node::Folder(None))
                .ok_or(Errno::NoEntry),
        }
    }

    pub fn status(&self, path: &str) -> Result<Status, Errno> {
        Ok(match self.find(path)? {
            Node::File(file) => Status::of(&file),
            Node::Folder(_) => {
                Status { is_folder: true, size: 0, modified: self.now(), id: id_of(path) }
            }
        })
    }

    /// Each name in a folder, and whether that is a folder.
    pub fn entries(&self, path: &str) -> Result<Vec<(String, bool)>, Errno> {
        let Node::Folder(_) = self.find(path)? else { return Err(Errno::NotDirectory) };
        let nodes = self.nodes.lock();
        let own = below(&nodes, path)
            .map(|(inner, node)| (&inner[path.len() + 1..], matches!(node, Node::Folder(_))));
        let shared = below(&self.library, path.trim_start_matches('/'))
            .map(|(inner, _)| (&inner[path.len()..], false));
        let names: BTreeSet<_> = own
            .chain(shared)
            .map(|(rest, is_folder)| {
                rest.split_once('/').map_or((rest, is_folder), |(name, _)| (name, true))
            })
            .collect();
        Ok(names.into_iter().map(|(name, is_folder)| (name.into(), is_folder)).collect())
    }

    fn check_writable(&self, path: &str) -> Result<(), Errno> {
        self.writable
            .iter()
            .any(|folder| is_under(path, folder))
            .then_some(())
            .ok_or(Errno::ReadOnly)
    }

    fn check_new(&self, path: &str) -> Result<(), Errno> {
        let Node::Folder(_) = self.find(parent(path))? else { return Err(Errno::NotDirectory) };
        self.check_writable(path)
    }

    /// Its content is then in memory.
    pub async fn open(&self, path: &str, mode: Mode) -> Result<Arc<File>, Errno> {
        let file = match self.find(path) {
            Ok(Node::File(file)) => file,
            Ok(Node::Folder(_)) => return Err(Errno::IsDirectory),
            Err(Errno::NoEntry) if matches!(mode, Mode::Create | Mode::Replace) => {
                self.check_new(path)?;
                let file = self.new_file(
                    Content::Written(Vec::new()),
                    self.now(),
                    Charge::new(self.room_for(path), OVERHEAD)?,
                );
                self.nodes.lock().insert(path.into(), Node::File(file.clone()));
                return Ok(file);
            }
            Err(errno) => return Err(errno),
        };
        if mode != Mode::Read {
            self.check_writable(path)?;
        }
        if mode == Mode::Replace {
            file.resize(0, self.now())?;
        }
        self.load(&file).await.map_err(|error| {
            tracing::warn!(%error, "cannot load a guest's file");
            Errno::Io
        })?;
        Ok(file)
    }

    pub async fn load(&self, file: &File) -> crate::Result<()> {
        if let Some(source) = file.source() {
            let content = (self.loader)(source).await?;
            let content = content.filter(|content| content.len() as u64 == file.size());
            file.fill(content.ok_or_else(|| {
                err!(Conflict, "another call has changed one of the files").retryable()
            })?);
        }
        Ok(())
    }

    pub fn set_modified(&self, path: &str, time: i64) -> Result<(), Errno> {
        if let Node::File(file) = self.find(path)? {
            self.check_writable(path)?;
            file.set_modified(time);
        }
        Ok(())
    }

    pub fn create_folder(&self, path: &str) -> Result<(), Errno> {
        if self.find(path).is_ok() {
            return Err(Errno::Exist);
        }
        self.check_new(path)?;
        let folder = Node::Folder(Some(Charge::new(self.room_for(path), OVERHEAD)?.into()));
        self.nodes.lock().insert(path.into(), folder);
        Ok(())
    }

    /// A file, or an empty folder.
    pub fn remove(&self, path: &str) -> Result<(), Errno> {
        self.find(path)?;
        self.check_writable(path)?;
        let mut nodes = self.nodes.lock();
        if below(&nodes, path).next().is_some() {
            return Err(Errno::NotEmpty);
        }
        nodes.remove(path);
        Ok(())
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<(), Errno> {
        let node = self.find(from)?;
        self.check_writable(from)?;
        self.check_new(to)?;
        let mut nodes = self.nodes.lock();
        let inner: Vec<_> = below(&nodes, from).map(|(path, _)| path.clone()).collect();
        match (&node, nodes.get(to)) {
            _ if from == to => return Ok(()),
            _ if is_under(to, from) => return Err(Errno::Invalid),
            (Node::File(_), Some(Node::Folder(_))) => return Err(Errno::IsDirectory),
            (Node::Folder(_), Some(Node::File(_))) => return Err(Errno::NotDirectory),
            _ if below(&nodes, to).next().is_some() => return Err(Errno::NotEmpty),
            _ if inner.iter().any(|path| path.len() - from.len() + to.len() > MAX_PATH) => {
                return Err(Errno::NameTooLong);
            }
            _ => {}
        }
        let paths = || inner.iter().map(String::as_str).chain([from]);
        let other_room = Some(self.room_for(to)).filter(|it| !Arc::ptr_eq(it, self.room_for(from)));
        if let Some(room) = other_room {
            Charge::new(room, paths().map(|path| nodes[path].cost()).sum())?;
        }
        for path in paths() {
            let Some(mut node) = nodes.remove(path) else { continue };
            other_room.into_iter().for_each(|room| node.charge_to(room));
            nodes.insert(format!("{to}{}", &path[from.len()..]), node);
        }
        Ok(())
    }
}

impl Status {
    pub const DEVICE: Self = Self { is_folder: false, size: 0, modified: 0, id: 0 };

    pub fn of(file: &File) -> Self {
        Self { is_folder: false, size: file.size(), modified: file.modified(), id: file.id }
    }
}
