//! `wasi:filesystem`, on a disk. It takes the place of wasmtime's, which opens the host's own folders and has no quota.
//! Only a script's process, a plain component and one that brings files along have a folder to start from.

use std::sync::Arc;

use bytes::Bytes;
use wasmtime::component::{HasData, Linker, Resource, ResourceTable};
use wasmtime_wasi::WasiView;
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream, FsError, FsResult, InputStream, OutputStream, Pollable,
    StreamError, StreamResult,
};

use super::bundled::Bundled;
use super::disk::{Disk, Mode, Status};
use super::file::{Charge, Content, Errno, File};
use super::mount::{Intent, Mount};
use crate::capability::Capabilities;
use crate::capability::scripts::{Pipe, Process};
use crate::sandbox::{Guest, Sink};
use crate::types::MIB;

/// The most that one read or write moves. Linux seldom cuts one short, so programs do not check, Python's `print` among them.
pub(crate) const CHUNK: usize = 64 * MIB;

/// A handle is only a number, so wasmtime's type for one serves for any entry of the table.
type Handle = Resource<types::Descriptor>;

#[derive(Clone)]
enum Opened {
    Folder(String),
    File {
        file: Arc<File>,
        flags: DescriptorFlags,
    },
    /// Standard output or error, or with none `/dev/null`.
    Device(Option<Arc<Pipe>>),
}

/// A folder's entries are listed anew for each handle, and held only while a listing is in use.
struct Listing {
    path: String,
    after: String,
    next: Vec<(String, bool)>,
}

struct View<'a> {
    table: &'a mut ResourceTable,
    process: Option<Arc<Process>>,
    mount: Option<Arc<Mount>>,
    bundled: Option<Arc<Bundled>>,
}

struct Filesystem;

impl HasData for Filesystem {
    type Data<'a> = View<'a>;
}

pub(crate) fn link(linker: &mut Linker<Guest<Capabilities>>) -> wasmtime::Result<()> {
    fn view(guest: &mut Guest<Capabilities>) -> View<'_> {
        View {
            process: guest.host.process.clone(),
            mount: guest.host.mount.clone(),
            bundled: guest.host.bundled.clone(),
            table: guest.ctx().table,
        }
    }
    linker.allow_shadowing(true);
    types::add_to_linker::<_, Filesystem>(linker, view)?;
    preopens::add_to_linker::<_, Filesystem>(linker, view)
}

impl View<'_> {
    fn disk(&self) -> FsResult<Arc<Disk>> {
        let own = self.process.as_ref().map(|process| &process.disk);
        let own = own.or_else(|| self.bundled.as_deref().map(Bundled::disk));
        Ok(own.or_else(|| self.mount.as_ref()?.disk()).ok_or(Errno::BadDescriptor)?.clone())
    }

    fn opened(&self, handle: &Handle) -> FsResult<Opened> {
        Ok(self.table.get::<Opened>(&Resource::new_borrow(handle.rep()))?.clone())
    }

    fn push<T: Send + 'static, U: 'static>(&mut self, entry: T) -> FsResult<Resource<U>> {
        Ok(Resource::new_own(self.table.push(entry)?.rep()))
    }

    async fn at(
        &mut self,
        handle: &Handle,
        path: &str,
        intent: Intent,
    ) -> FsResult<(Arc<Disk>, String)> {
        let Opened::Folder(folder) = self.opened(handle)? else {
            return Err(Errno::NotDirectory.into());
        };
        if let Some(mount) = &self.mount {
            mount.admit(intent).await?;
        }
        let disk = self.disk()?;
        let path = disk.resolve(&format!("{folder}/{path}"))?;
        Ok((disk, path))
    }

    fn device(&self, path: &str) -> FsResult<Option<Opened>> {
        let Some(process) = &self.process else { return Ok(None) };
        Ok(match path {
            "/dev/null" => Some(Opened::Device(None)),
            "/dev/stdout" => Some(Opened::Device(Some(process.stdout.clone()))),
            "/dev/stderr" => Some(Opened::Device(Some(process.stderr.clone()))),
            "/dev/stdin" => {
                let file = process.disk.new_file(
                    Content::Loaded(process.stdin.take(usize::MAX)),
                    0,
                    Charge::existing(&process.disk.room, 0),
                );
                Some(Opened::File { file, flags: DescriptorFlags::READ })
            }
            _ => None,
        })
    }

    fn status(&self, opened: &Opened) -> FsResult<Status> {
        Ok(match opened {
            // The root, before anything is mounted.
            Opened::Folder(_) if self.disk().is_err() => {
                Status { is_folder: true, ..Status::DEVICE }
            }
            Opened::Folder(path) => self.disk()?.status(path)?,
            Opened::File { file, .. } => Status::of(file),
            Opened::Device(_) => Status::DEVICE,
        })
    }

    async fn status_at(&mut self, handle: &Handle, path: &str) -> FsResult<Status> {
        let (disk, path) = self.at(handle, path, Intent::Read).await?;
        // Opening standard input would use it up.
        let is_device =
            (self.process.is_some() && path == "/dev/stdin") || self.device(&path)?.is_some();
        Ok(if is_device { Status::DEVICE } else { disk.status(&path)? })
    }

    fn stream(&self, handle: &Handle, offset: Option<u64>) -> FsResult<Stream> {
        let stderr = self.process.as_ref().map(|process| process.stderr.clone());
        Ok(Stream { opened: self.opened(handle)?, disk: self.disk()?, stderr, offset })
    }
}

fn kind(is_folder: bool) -> DescriptorType {
    if is_folder { DescriptorType::Directory } else { DescriptorType::RegularFile }
}

fn stat(status: Status) -> DescriptorStat {
    let millis = status.modified.max(0) as u64;
    let time =
        Some(Datetime { seconds: millis / 1000, nanoseconds: (millis % 1000) as u32 * 1_000_000 });
    DescriptorStat {
        type_: kind(status.is_folder),
        link_count: 1,
        size: status.size,
        data_access_timestamp: time,
        data_modification_timestamp: time,
        status_change_timestamp: time,
    }
}

fn hash(status: Status) -> MetadataHashValue {
    MetadataHashValue { lower: status.id, upper: 0 }
}

fn millis(time: NewTimestamp, disk: &Disk) -> Option<i64> {
    match time {
        NewTimestamp::NoChange => None,
        NewTimestamp::Now => Some(disk.now()),
        NewTimestamp::Timestamp(time) => {
            Some(time.seconds.min(1 << 40) as i64 * 1000 + i64::from(time.nanoseconds / 1_000_000))
        }
    }
}

/// With no offset it appends.
struct Stream {
    opened: Opened,
    disk: Arc<Disk>,
    stderr: Option<Arc<Pipe>>,
    offset: Option<u64>,
}

impl Stream {
    fn take(&mut self, count: u64) -> Result<Vec<u8>, Errno> {
        let bytes = match &self.opened {
            Opened::File { file, .. } => {
                file.read(self.offset.unwrap_or_default(), count.min(CHUNK as u64))
            }
            Opened::Device(_) => Vec::new(),
            Opened::Folder(_) => return Err(Errno::IsDirectory),
        };
        self.offset = self.offset.map(|offset| offset + bytes.len() as u64);
        Ok(bytes)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<(), Errno> {
        match &self.opened {
            Opened::File { file, flags } if flags.contains(DescriptorFlags::WRITE) => {
                file.write(self.offset, bytes, self.disk.now())?
            }
            Opened::Device(pipe) => pipe
                .as_ref()
                .is_none_or(|pipe| pipe.write(bytes))
                .then_some(())
                .ok_or(Errno::Pipe)?,
            _ => return Err(Errno::BadDescriptor),
        }
        self.offset = self.offset.map(|offset| offset.saturating_add(bytes.len() as u64));
        Ok(())
    }
}

fn failed(errno: Errno) -> StreamError {
    StreamError::LastOperationFailed(errno.into())
}

#[async_trait::async_trait]
impl Pollable for Stream {
    async fn ready(&mut self) {}
}

impl InputStream for Stream {
    fn read(&mut self, count: usize) -> StreamResult<Bytes> {
        let bytes = self.take(count as u64).map_err(failed)?;
        if bytes.is_empty() && count > 0 { Err(StreamError::Closed) } else { Ok(bytes.into()) }
    }
}

impl OutputStream for Stream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let written = self.put(&bytes);
        if let (Err(Errno::InsufficientSpace), Some(stderr)) = (written, &self.stderr) {
            // wasi-libc calls any failure of a stream an I/O error.
            stderr.write(b"write error: No space left on device\n");
        }
        written.map_err(failed)
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(CHUNK)
    }

    /// The default would allocate as many zeroes as the guest names.
    fn write_zeroes(&mut self, count: usize) -> StreamResult<()> {
        match count {
            0..=CHUNK => self.write(vec![0; count].into()),
            _ => Err(StreamError::trap("more was written than the stream had room for")),
        }
    }
}

impl preopens::Host for View<'_> {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Handle, String)>> {
        let root = (self.process.is_some() || self.mount.is_some() || self.bundled.is_some())
            .then(|| self.table.push(Opened::Folder(String::new())))
            .transpose()?;
        Ok(root.into_iter().map(|root| (Resource::new_own(root.rep()), "/".into())).collect())
    }
}

impl types::Host for View<'_> {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<Errno> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<Errno>> {
        Ok(self.table.get(&error)?.downcast_ref().copied())
    }
}

impl types::HostDirectoryEntryStream for View<'_> {
    async fn read_directory_entry(
        &mut self,
        handle: Resource<types::DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        const BATCH: usize = 64;
        let disk = self.disk()?;
        let listing = self.table.get_mut::<Listing>(&Resource::new_borrow(handle.rep()))?;
        if listing.next.is_empty() {
            let entries = disk.entries(&listing.path)?.into_iter();
            listing.next = entries.filter(|(name, _)| *name > listing.after).take(BATCH).collect();
            listing.next.shrink_to_fit();
            listing.next.reverse();
        }
        let Some((name, is_folder)) = listing.next.pop() else { return Ok(None) };
        listing.after.clone_from(&name);
        Ok(Some(DirectoryEntry { type_: kind(is_folder), name }))
    }

    fn drop(&mut self, handle: Resource<types::DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.table.delete::<Listing>(Resource::new_own(handle.rep()))?;
        Ok(())
    }
}

impl types::HostDescriptor for View<'_> {
    async fn open_at(
        &mut self,
        handle: Handle,
        _: PathFlags,
        path: String,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Handle> {
        let mode = match (
            how.contains(OpenFlags::TRUNCATE),
            how.contains(OpenFlags::CREATE),
            flags.contains(DescriptorFlags::WRITE),
        ) {
            (true, ..) => Mode::Replace,
            (_, true, _) => Mode::Create,
            (.., true) => Mode::Write,
            _ => Mode::Read,
        };
        let intent = if mode == Mode::Read { Intent::Read } else { Intent::Write };
        let (disk, path) = self.at(&handle, &path, intent).await?;
        if let Some(device) = self.device(&path)? {
            return self.push(device);
        }
        let opened = match disk.status(&path) {
            Ok(_) if how.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE) => {
                return Err(Errno::Exist.into());
            }
            Ok(status) if status.is_folder && mode == Mode::Read => Opened::Folder(path),
            Ok(status) if !status.is_folder && how.contains(OpenFlags::DIRECTORY) => {
                return Err(Errno::NotDirectory.into());
            }
            Err(errno) if !how.contains(OpenFlags::CREATE) => return Err(errno.into()),
            _ => Opened::File { file: disk.open(&path, mode).await?, flags },
        };
        self.push(opened)
    }

    fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        self.table.delete::<Opened>(Resource::new_own(handle.rep()))?;
        Ok(())
    }

    fn read_via_stream(
        &mut self,
        handle: Handle,
        offset: u64,
    ) -> FsResult<Resource<DynInputStream>> {
        self.push(Box::new(self.stream(&handle, Some(offset))?) as DynInputStream)
    }

    fn write_via_stream(
        &mut self,
        handle: Handle,
        offset: u64,
    ) -> FsResult<Resource<DynOutputStream>> {
        self.push(Box::new(self.stream(&handle, Some(offset))?) as DynOutputStream)
    }

    fn append_via_stream(&mut self, handle: Handle) -> FsResult<Resource<DynOutputStream>> {
        self.push(Box::new(self.stream(&handle, None)?) as DynOutputStream)
    }

    async fn read(&mut self, handle: Handle, count: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let bytes = self.stream(&handle, Some(offset))?.take(count)?;
        let is_end = bytes.is_empty();
        Ok((bytes, is_end))
    }

    async fn write(&mut self, handle: Handle, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        self.stream(&handle, Some(offset))?.put(&bytes)?;
        Ok(bytes.len() as u64)
    }

    async fn set_size(&mut self, handle: Handle, size: u64) -> FsResult<()> {
        match self.opened(&handle)? {
            Opened::File { file, flags } if flags.contains(DescriptorFlags::WRITE) => {
                Ok(file.resize(size, self.disk()?.now())?)
            }
            _ => Err(Errno::BadDescriptor.into()),
        }
    }

    async fn get_flags(&mut self, handle: Handle) -> FsResult<DescriptorFlags> {
        Ok(match self.opened(&handle)? {
            Opened::File { flags, .. } => flags,
            Opened::Folder(_) => DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY,
            Opened::Device(_) => DescriptorFlags::READ | DescriptorFlags::WRITE,
        })
    }

    async fn get_type(&mut self, handle: Handle) -> FsResult<DescriptorType> {
        Ok(kind(matches!(self.opened(&handle)?, Opened::Folder(_))))
    }

    async fn stat(&mut self, handle: Handle) -> FsResult<DescriptorStat> {
        self.status(&self.opened(&handle)?).map(stat)
    }

    async fn stat_at(
        &mut self,
        handle: Handle,
        _: PathFlags,
        path: String,
    ) -> FsResult<DescriptorStat> {
        self.status_at(&handle, &path).await.map(stat)
    }

    async fn metadata_hash(&mut self, handle: Handle) -> FsResult<MetadataHashValue> {
        self.status(&self.opened(&handle)?).map(hash)
    }

    async fn metadata_hash_at(
        &mut self,
        handle: Handle,
        _: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        self.status_at(&handle, &path).await.map(hash)
    }

    async fn is_same_object(&mut self, a: Handle, b: Handle) -> wasmtime::Result<bool> {
        let id = |handle| {
            self.opened(handle).and_then(|opened| self.status(&opened)).ok().map(|status| status.id)
        };
        Ok(id(&a) == id(&b))
    }

    async fn set_times(
        &mut self,
        handle: Handle,
        _: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        if let (Opened::File { file, .. }, Some(time)) =
            (self.opened(&handle)?, millis(modified, &*self.disk()?))
        {
            file.set_modified(time);
        }
        Ok(())
    }

    async fn set_times_at(
        &mut self,
        handle: Handle,
        _: PathFlags,
        path: String,
        _: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let (disk, path) = self.at(&handle, &path, Intent::Write).await?;
        Ok(millis(modified, &disk).map_or(Ok(()), |time| disk.set_modified(&path, time))?)
    }

    async fn read_directory(
        &mut self,
        handle: Handle,
    ) -> FsResult<Resource<types::DirectoryEntryStream>> {
        let (_, path) = self.at(&handle, "", Intent::Read).await?;
        self.push(Listing { path, after: String::new(), next: Vec::new() })
    }

    async fn create_directory_at(&mut self, handle: Handle, path: String) -> FsResult<()> {
        let (disk, path) = self.at(&handle, &path, Intent::Write).await?;
        Ok(disk.create_folder(&path)?)
    }

    async fn remove_directory_at(&mut self, handle: Handle, path: String) -> FsResult<()> {
        let (disk, path) = self.at(&handle, &path, Intent::Write).await?;
        Ok(if disk.status(&path)?.is_folder {
            disk.remove(&path)
        } else {
            Err(Errno::NotDirectory)
        }?)
    }

    async fn unlink_file_at(&mut self, handle: Handle, path: String) -> FsResult<()> {
        let (disk, path) = self.at(&handle, &path, Intent::Write).await?;
        Ok(if disk.status(&path)?.is_folder {
            Err(Errno::IsDirectory)
        } else {
            disk.remove(&path)
        }?)
    }

    async fn rename_at(
        &mut self,
        from: Handle,
        old: String,
        to: Handle,
        new: String,
    ) -> FsResult<()> {
        let (disk, old) = self.at(&from, &old, Intent::Write).await?;
        let (_, new) = self.at(&to, &new, Intent::Write).await?;
        Ok(disk.rename(&old, &new)?)
    }

    async fn readlink_at(&mut self, handle: Handle, path: String) -> FsResult<String> {
        self.status_at(&handle, &path).await.and(Err(Errno::Invalid.into()))
    }

    async fn link_at(
        &mut self,
        _: Handle,
        _: PathFlags,
        _: String,
        _: Handle,
        _: String,
    ) -> FsResult<()> {
        Err(Errno::Unsupported.into())
    }

    async fn symlink_at(&mut self, _: Handle, _: String, _: String) -> FsResult<()> {
        Err(Errno::Unsupported.into())
    }

    async fn advise(&mut self, _: Handle, _: u64, _: u64, _: Advice) -> FsResult<()> {
        Ok(())
    }

    /// The files are saved when the call ends.
    async fn sync(&mut self, _: Handle) -> FsResult<()> {
        Ok(())
    }

    async fn sync_data(&mut self, _: Handle) -> FsResult<()> {
        Ok(())
    }
}
