//! The caller's `files` folder as a component's root. It is read on first use, and changed when the call returns.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::disk::{Clock, Disk, Loader, Node, is_under};
use super::file::{Charge, Content, Errno, File, OVERHEAD, Room, Source};
use crate::capability::Invocation;
use crate::capability::files::{Folder, QUOTA, check_file, check_room, parents};
use crate::sandbox::spawn;
use crate::types::{MIB, Permission, Result};

/// What an operation on a path does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Intent {
    Read,
    Write,
}

pub(crate) struct Mount {
    call: Arc<Invocation>,
    mounted: OnceLock<Mounted>,
}

struct Mounted {
    folder: Folder,
    disk: Arc<Disk>,
    /// The id and the size that each path's file had at first.
    before: BTreeMap<String, (u64, u64)>,
}

/// It reads on the embedder's runtime, as all capabilities work.
fn loader(call: &Arc<Invocation>, folder: Folder) -> Loader {
    let call = call.clone();
    Box::new(move |source| {
        let (call, folder) = (call.clone(), folder.clone());
        Box::pin(async move {
            let Source::Path(path) = source else { return Ok(None) };
            let read = spawn(&call.services.shutdown.runtime, folder.read(path)).await;
            read.map(|content| Some(Bytes::from(content)))
                .inspect_err(|error| call.refuse_mutely(error.clone()))
        })
    })
}

impl Mount {
    pub fn new(call: Arc<Invocation>) -> Arc<Self> {
        Arc::new(Self { call, mounted: OnceLock::new() })
    }

    /// The disk of a guest that has opened something already.
    pub(super) fn disk(&self) -> Option<&Arc<Disk>> {
        self.mounted.get().map(|mounted| &mounted.disk)
    }

    /// Checks the grant. The guest learns only that access is denied, so the cause is kept for its caller.
    pub(super) async fn admit(self: &Arc<Self>, intent: Intent) -> Result<(), Errno> {
        let mount = self.clone();
        let admit = async move {
            let permission = match intent {
                Intent::Read => Permission::FilesRead,
                Intent::Write => Permission::FilesWrite,
            };
            mount.call.authorize(&permission).await?;
            if intent == Intent::Write {
                mount.call.check_writable("write to `files`")?;
            }
            if mount.disk().is_none() {
                let mounted = mount.list().await?;
                mount.mounted.get_or_init(|| mounted);
            }
            Ok(())
        };
        spawn(&self.call.services.shutdown.runtime, admit).await.map_err(|error| {
            self.call.refuse_mutely(error);
            Errno::Access
        })
    }

    /// It needs `files:read` even to write, or an append would replace a file that the guest could not see.
    async fn list(&self) -> Result<Mounted> {
        let (call, quotas) = (&self.call, &self.call.services.settings.quotas);
        let folder = Folder::open(call.clone()).await?;
        let entries = folder.clone().entries().await?;
        let overhead = u64::from(quotas.files_entries) * OVERHEAD;
        let room = Room::new(u64::from(quotas.files_mb) * MIB as u64 + overhead);
        let disk = Disk::empty(room.clone(), Clock::of(call), loader(call, folder.clone()));
        let mut before = BTreeMap::new();
        for entry in entries {
            let (path, size) = (format!("/{}", entry.path), entry.size);
            let content = Content::Stored { source: Source::Path(entry.path), size };
            let file = disk.new_file(content, 0, Charge::existing(&room, size + OVERHEAD));
            before.insert(path.clone(), (file.id, size));
            disk.put(&path, Node::File(file));
        }
        Ok(Mounted { folder, disk: disk.into(), before })
    }

    /// Stores what has changed, a file at a time. All is checked and read first, and removals come last where they
    /// can, so that a failure loses no file that was only moved.
    pub async fn save(&self) -> Result<()> {
        self.call.journal.iter().try_for_each(|journal| journal.check())?;
        let Some(Mounted { folder, disk, before }) = self.mounted.get() else { return Ok(()) };
        let mut changed = disk.files();
        let gone: Vec<_> = before.keys().filter(|path| !changed.contains_key(*path)).collect();
        changed.retain(|path, file| {
            file.is_written() || before.get(path).is_none_or(|(id, _)| *id != file.id)
        });
        for (path, file) in &changed {
            check_file(&path[1..], file.size() as usize)?;
            disk.load(file).await?;
        }
        let bytes: u64 = changed.values().map(|file| file.size()).sum();
        QUOTA.check_room(&self.call, changed.len() + gone.len(), bytes as usize)?;
        self.check_peak(before, &changed)?;
        let is_in_the_way =
            |old: &&String| changed.keys().any(|new| is_under(new, old) || is_under(old, new));
        let (first, last): (Vec<_>, Vec<_>) = gone.into_iter().partition(is_in_the_way);
        for path in first {
            folder.clone().remove(path[1..].into()).await?;
        }
        for (path, file) in &changed {
            folder.clone().write(path[1..].into(), file.read(0, u64::MAX)).await?;
        }
        for path in last {
            folder.clone().remove(path[1..].into()).await?;
        }
        Ok(())
    }

    /// The folder must hold the old files and the new ones together.
    fn check_peak(
        &self,
        before: &BTreeMap<String, (u64, u64)>,
        changed: &BTreeMap<String, Arc<File>>,
    ) -> Result<()> {
        let old = before.iter().map(|(path, (_, size))| (path, *size));
        let mut sizes = BTreeMap::<&str, u64>::new();
        for (path, size) in old.chain(changed.iter().map(|(path, file)| (path, file.size()))) {
            let path = &path[1..];
            for (entry, size) in parents(path).map(|folder| (folder, 0)).chain([(path, size)]) {
                sizes.entry(entry).and_modify(|most| *most = size.max(*most)).or_insert(size);
            }
        }
        // A folder over a lowered quota can still shrink.
        if changed.is_empty() {
            Ok(())
        } else {
            check_room(&self.call, sizes.len(), sizes.values().sum())
        }
    }
}
