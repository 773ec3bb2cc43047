//! `skillhost:runtime/files`.

use super::bindings::files::{Host, Status};
use crate::capability::Capabilities;
use crate::capability::filesystem::disk::{self, Disk, Mode};
use crate::capability::filesystem::file::{Errno, File};

const NULL: &str = "/dev/null";

type Reply<T> = wasmtime::Result<Result<T, String>>;

fn posix_name(errno: Errno) -> String {
    match errno {
        Errno::Exist => "EEXIST",
        Errno::InsufficientSpace => "ENOSPC",
        Errno::Invalid => "EINVAL",
        Errno::IsDirectory => "EISDIR",
        Errno::NameTooLong => "ENAMETOOLONG",
        Errno::NoEntry => "ENOENT",
        Errno::NotDirectory => "ENOTDIR",
        Errno::NotEmpty => "ENOTEMPTY",
        Errno::ReadOnly => "EROFS",
        _ => "EIO",
    }
    .into()
}

impl Capabilities {
    fn on_disk<T>(
        &self,
        path: &str,
        work: impl FnOnce(&Disk, &str) -> Result<T, Errno>,
    ) -> Reply<T> {
        let disk = &self.process()?.disk;
        Ok(disk.resolve(path).and_then(|path| work(disk, &path)).map_err(posix_name))
    }

    /// `/dev/null` gives the default.
    async fn on_file<T: Default>(
        &mut self,
        path: &str,
        mode: Mode,
        work: impl FnOnce(&File, i64) -> Result<T, Errno>,
    ) -> Reply<T> {
        let disk = self.process()?.disk.clone();
        let done = async {
            match disk.resolve(path)?.as_str() {
                NULL => Ok(T::default()),
                path => work(&*disk.open(path, mode).await?, disk.now()),
            }
        };
        Ok(done.await.map_err(posix_name))
    }
}

impl Host for Capabilities {
    async fn stat(&mut self, path: String) -> Reply<Status> {
        self.on_disk(&path, |disk, path| {
            if path == NULL {
                return Ok(Status { is_folder: false, size: 0, modified: 0, id: 0 });
            }
            let disk::Status { is_folder, size, modified, id } = disk.status(path)?;
            Ok(Status { is_folder, size, modified, id })
        })
    }

    async fn real_path(&mut self, path: String) -> wasmtime::Result<String> {
        Ok(self.process()?.disk.resolve(&path).ok().filter(|real| !real.is_empty()).unwrap_or(path))
    }

    async fn entries(&mut self, path: String) -> Reply<Vec<String>> {
        self.on_disk(&path, |disk, path| {
            Ok(disk.entries(path)?.into_iter().map(|(name, _)| name).collect())
        })
    }

    async fn read(&mut self, path: String, offset: u64, count: u32) -> Reply<Vec<u8>> {
        self.on_file(&path, Mode::Read, |file, _| Ok(file.read(offset, count.into()))).await
    }

    async fn write(&mut self, path: String, offset: Option<u64>, bytes: Vec<u8>) -> Reply<()> {
        self.on_file(&path, Mode::Create, |file, now| file.write(offset, &bytes, now)).await
    }

    async fn resize(&mut self, path: String, size: u64) -> Reply<()> {
        let mode = if size == 0 { Mode::Replace } else { Mode::Create };
        self.on_file(&path, mode, |file, now| file.resize(size, now)).await
    }

    async fn set_modified(&mut self, path: String, modified: i64) -> Reply<()> {
        self.on_disk(&path, |disk, path| disk.set_modified(path, modified))
    }

    async fn create_folder(&mut self, path: String) -> Reply<()> {
        self.on_disk(&path, Disk::create_folder)
    }

    async fn remove(&mut self, path: String) -> Reply<()> {
        self.on_disk(&path, Disk::remove)
    }

    async fn rename(&mut self, old: String, new: String) -> Reply<()> {
        self.on_disk(&old, |disk, old| disk.rename(old, &disk.resolve(&new)?))
    }
}
