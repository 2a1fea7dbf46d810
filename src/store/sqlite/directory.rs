//! The data directory: private to its user, and held by one process at a time.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

pub const DATABASE: &str = "onset.db";
/// The admin token that a server made for itself.
pub const TOKEN: &str = "token";
const LOCK: &str = "lock";

/// Locked until it is dropped or the process dies.
pub struct Directory {
    path: PathBuf,
    _lock: File,
}

impl Directory {
    pub fn lock(path: &Path) -> io::Result<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path)?;
        let lock = private_file().open(path.join(LOCK))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another onset server is using it"),
            TryLockError::Error(error) => error,
        })?;
        #[cfg(unix)]
        make_private(path)?;
        Ok(Self { path: path.into(), _lock: lock })
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }
}

/// A directory made by hand, a mounted volume or a copied store usually lets others read.
#[cfg(unix)]
fn make_private(directory: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let restrict = |path: &Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode));
    let mut is_shared = false;
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        match path.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
            name if name.starts_with(DATABASE) || matches!(name, LOCK | TOKEN) => {
                if let Err(error) = restrict(&path, 0o600) {
                    tracing::warn!(%error, "cannot make {} private", path.display());
                }
            }
            name => is_shared |= name != "lost+found",
        }
    }
    // Another's directory, or one that holds other things, stays as it is. The files' own modes protect them.
    if !is_shared {
        let _ = restrict(directory, 0o700);
    }
    Ok(())
}

/// Opens a file for writing, creating it so that only this user can read it.
pub fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false);
    options
}
