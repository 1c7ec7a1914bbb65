//! NumPy's archive: a zip file of `NAME.npy` files.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use super::npy;
use crate::error::{Error, Result, invalid, within_limit};
use crate::files::{read_bytes, write_whole};
use crate::model::given::Given;
use crate::tensor::Array;

/// The most that one archive inflates to, as a small file can claim any size.
const MAX_INFLATED_GIB: u64 = 2;

pub(super) fn read(path: &Path) -> Result<BTreeMap<String, Given>> {
    let archive = read_bytes(path)?;
    let given = |(name, array)| (name, Given { array, file: Some(path.to_owned()) });
    let arrays = decode(&archive).map_err(|error| error.read_from(path))?;
    Ok(arrays.into_iter().map(given).collect())
}

/// A file or a folder in an archive.
struct ZipMember {
    index: usize,
    path: String,
}

fn decode(archive: &[u8]) -> Result<BTreeMap<String, Array>> {
    let unreadable = |cause| invalid!("expected a folder or a whole .npz file ({cause})");
    let mut allowance = (MAX_INFLATED_GIB << 30).max(archive.len() as u64);
    let mut archive = ZipArchive::new(Cursor::new(archive)).map_err(unreadable)?;
    let mut arrays = BTreeMap::new();
    let mut members = Vec::new();
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index).map_err(unreadable)?;
        let path = member.name().map_err(unreadable)?.into_owned();
        if !is_from_macos(&path) {
            members.push(ZipMember { index, path });
        }
    }
    let (folders, files): (Vec<_>, Vec<_>) =
        members.iter().partition(|member| member.path.ends_with('/'));
    // A zipped folder has an entry of its own, which NumPy never writes, and is no part of the names.
    let folders = folders.into_iter().map(|folder| &*folder.path);
    let around_all =
        folders.filter(|folder| files.iter().all(|file| file.path.starts_with(folder)));
    let skipped = around_all.map(str::len).max().unwrap_or(0);
    for ZipMember { index, path: file } in files {
        let member = archive.by_index(*index).map_err(unreadable)?;
        let name = file[skipped..].strip_suffix(".npy");
        let size = member.size();
        let name = name.ok_or_else(|| invalid!("`{file}` is not a .npy file"))?;
        within_limit!(
            size <= allowance,
            "`{name}` takes the archive over the limit of {MAX_INFLATED_GIB} GiB once inflated; \
             use a folder of .npy files"
        );
        allowance -= size;
        let array = inflate(member, size)
            .map_err(|cause| invalid!("{cause}"))
            .and_then(|bytes| npy::decode(bytes.into()))
            .map_err(|error| error.about(format_args!("array `{name}`")))?;
        arrays.insert(name.to_owned(), array);
    }
    Ok(arrays)
}

/// Whether it is one of the hidden files that the Finder adds to an archive.
fn is_from_macos(member: &str) -> bool {
    let name = member.rsplit('/').next().unwrap_or(member);
    member.starts_with("__MACOSX/") || name.starts_with("._") || name == ".DS_Store"
}

fn inflate(member: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize)?;
    // The checksum is only tested by a read that meets the end.
    member.take(size + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Writes the arrays uncompressed. The same arrays always give the same bytes.
pub(crate) fn write_npz(path: &Path, arrays: &[(String, Array)]) -> Result<()> {
    write_whole(path, &encode(arrays).map_err(|source| Error::io(path, source))?)
}

fn encode(arrays: &[(String, Array)]) -> io::Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, array) in arrays {
        let array = &array.widened();
        let header = npy::header(array);
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(DateTime::DEFAULT)
            .large_file(header.len() + array.bytes().len() >= u32::MAX as usize);
        archive.start_file(format!("{name}.npy"), options)?;
        archive.write_all(&header)?;
        archive.write_all(array.bytes())?;
    }
    Ok(archive.finish()?.into_inner())
}
