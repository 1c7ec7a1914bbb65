//! Reading files, and writing files whole or not at all.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;

use crate::error::{Error, Place, Result, invalid, limit};

/// The largest scenario, target or baseline that is read.
const MAX_TEXT_BYTES: u64 = 64 << 20;

/// The name of every baseline that `ipusim check` keeps ends with this.
pub(crate) const BASELINE_SUFFIX: &str = ".baseline.json";

/// Each writer holds a shared lock on this for as long as its draft exists.
static DRAFTS: parking_lot::RwLock<()> = parking_lot::RwLock::new(());

/// Waits until no file is half written, and lets none begin while `then` runs.
#[cfg(unix)]
pub(crate) fn between_writes(then: impl FnOnce()) {
    let _no_drafts = DRAFTS.write();
    then();
}

/// Reads a UTF-8 file, less any byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|source| Error::io(path, source))?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        let error =
            limit!("the file is over the limit of 64 MiB of text; keep large values in .npy files");
        return Err(error.at(path));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let place = Place::in_text(path, error.as_bytes(), error.utf8_error().valid_up_to());
        Error::malformed(place, "this is not UTF-8 text; save the file as UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(crate) fn read_bytes(path: &Path) -> Result<Bytes> {
    let failed = |source| Error::io(path, source);
    // A device or a pipe might never end.
    if !path.metadata().map_err(failed)?.is_file() {
        return Err(Error::malformed(path, "this is not a regular file"));
    }
    std::fs::read(path).map(Bytes::from).map_err(failed)
}

/// A place in a file that is read later, and what the file was like when that place was found.
#[derive(Clone, Debug)]
pub(crate) struct FilePosition {
    path: PathBuf,
    offset: u64,
    version: FileVersion,
}

/// A file is taken to be unchanged while these stay the same.
#[derive(Clone, Debug, PartialEq)]
struct FileVersion {
    len: u64,
    modified: Option<SystemTime>,
}

impl FileVersion {
    fn of(file: &Metadata) -> Self {
        Self { len: file.len(), modified: file.modified().ok() }
    }
}

impl FilePosition {
    pub(crate) fn new(path: PathBuf, offset: u64, file: &Metadata) -> Self {
        Self { path, offset, version: FileVersion::of(file) }
    }

    /// Gives `read` the file from that place on. What it reads counts only if the file is still the same.
    pub(crate) fn read(&self, read: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        let failed = |source| Error::io(&self.path, source);
        let mut file = File::open(&self.path).map_err(failed)?;
        let done = file.seek(SeekFrom::Start(self.offset)).and_then(|_| read(&mut file));
        if FileVersion::of(&file.metadata().map_err(failed)?) != self.version {
            return Err(Error::malformed(&*self.path, "it has changed since the model was loaded"));
        }
        done.map_err(failed)
    }
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// Gives the folder that paths in the file are relative to; empty for a bare file name.
pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

/// This follows links, and neither file need exist.
pub(crate) fn is_same_file(a: &Path, b: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| identity(path));
    real(a) == real(b)
}

/// Refuses, before anything runs, to write where there is no folder, over a baseline or a file that is
/// `in_use`, or twice to one file.
///
/// ```
/// let sort = ipusim::Simulation::load("examples/sort.toml")?;
/// assert!(ipusim::check_destinations(&["examples/sort.toml".as_ref()], &sort.files()).is_err());
/// # Ok::<(), ipusim::Error>(())
/// ```
pub fn check_destinations(destinations: &[&Path], in_use: &[&Path]) -> Result<()> {
    for (index, &path) in destinations.iter().enumerate() {
        if !folder_of(path).join(".").is_dir() {
            return Err(invalid!("there is no folder {}", folder_of(path).display()).at(path));
        }
        if path.to_string_lossy().to_ascii_lowercase().ends_with(BASELINE_SUFFIX) {
            return Err(invalid!(
                "that name is for a baseline of `ipusim check`; write to another"
            )
            .at(path));
        }
        if in_use.iter().chain(&destinations[..index]).any(|file| is_same_file(path, file)) {
            return Err(invalid!("this run already uses that file; write to another").at(path));
        }
    }
    Ok(())
}

/// Gives a path that is the same for every way to a file. A link to a file is not followed.
pub(crate) fn identity(file: &Path) -> PathBuf {
    let real = || Some(file.parent()?.join(".").canonicalize().ok()?.join(file.file_name()?));
    real().unwrap_or_else(|| file.to_owned())
}

/// Whether the path leads to the file or pipe that is open as `stream`, as `/dev/stdout` does. Terminals
/// and other devices do not count: they keep nothing that a second writer could spoil.
#[cfg(unix)]
pub(crate) fn leads_to(path: &Path, stream: impl std::os::fd::AsFd) -> bool {
    use std::os::unix::fs::{FileTypeExt, MetadataExt};
    let open = stream.as_fd().try_clone_to_owned().and_then(|handle| File::from(handle).metadata());
    let (Ok(named), Ok(open)) = (path.metadata(), open) else { return false };
    (named.dev(), named.ino()) == (open.dev(), open.ino()) && !open.file_type().is_char_device()
}

#[cfg(not(unix))]
pub(crate) fn leads_to(_: &Path, _: impl Write) -> bool {
    false
}

/// A reader that has gone away, as `head` does, is no error.
pub(crate) fn write_standard_output(contents: &[u8]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    let written = output.flush().and_then(|()| {
        // The standard library reports success where the stream is not open for writing.
        #[cfg(unix)]
        let mut output = File::from(std::os::fd::AsFd::as_fd(&output).try_clone_to_owned()?);
        output.write_all(contents).and_then(|()| output.flush())
    });
    written.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Writes beside `path` and renames, so that a failure leaves any older file as it was.
pub(crate) fn write_whole(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        // Opening or replacing a stream's file would lose what else is written to it.
        if leads_to(path, io::stdout()) {
            return write_standard_output(contents);
        } else if leads_to(path, io::stderr()) {
            return io::stderr().write_all(contents);
        }
        // Renaming would replace a link or a device instead of writing through it.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|file| !file.is_file()) {
            return std::fs::write(path, contents);
        }
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        let folder = folder.unwrap_or(Path::new("."));
        folder.metadata()?;
        let _drafting = DRAFTS.read();
        let create = |name: &Path| File::create_new(name);
        let draft = tempfile::Builder::new().make_in(folder, create)?;
        draft.as_file().write_all(contents)?;
        draft.as_file().sync_all()?;
        if let Some(file) = existing {
            draft.as_file().set_permissions(file.permissions())?;
        }
        draft.persist(path)?;
        Ok(())
    };
    write().map_err(|source| Error::io(path, source))
}
