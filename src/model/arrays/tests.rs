use std::io::{Cursor, Write};

use super::{read, read_all, write_npz};
use crate::model::testing::{Folder, assert_says};
use crate::tensor::{Array, DType};

fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\0", &(text.len() as u16).to_le_bytes()[..], text.as_bytes(), data].concat()
}

#[test]
fn every_storage_order_is_read() {
    let folder = Folder::new();
    let big_endian = [0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6];
    for (file, wanted) in [
        (npy("'>i2'", "True", "(2, 1, 3)", &big_endian), "i16[2,1,3] [1, 2, 3, 4, 5, 6]"),
        (npy("'|b1'", "False", "(2,)", &[0, 9]), "bool[2] [0, 1]"),
        (npy("'<f2'", "False", "()", &[0, 0x3c]), "f16[] [1.0]"),
        (npy("'<f4'", "True", "(0, 3)", &[]), "f32[0,3] []"),
        (npy("'>u8'", "False", "(1,)", &7u64.to_be_bytes()), "u64[1] [7]"),
    ] {
        assert_eq!(format!("{:?}", read(&folder.save("a.npy", file)).unwrap()), wanted);
    }
}

#[test]
fn headers_of_old_numpy_and_of_other_writers_are_read() {
    let folder = Folder::new();
    let data = [1.5f32, -2.0].map(f32::to_le_bytes).concat();
    for text in [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 1L), }  \n",
        "{u'descr': u'<f4', u'fortran_order': False, u'shape': (2, 1)}\n",
        "{'descr': '=f4', 'fortran_order': False, 'shape': (2, 1), }\r\n",
        "{'descr': '|f4', 'fortran_order': True, 'shape': (2, 1,), }\0\0",
        "{\"shape\":(2,1),\n\"fortran_order\":False,\"descr\":\"f4\"}",
        "{'descr': 'float32', 'fortran_order': False, 'shape': (2, 1), }\n",
        "{'descr': '<f', 'fortran_order': False, 'shape': (2, 1), }\n",
    ] {
        let length = (text.len() as u32).to_le_bytes();
        for (version, length) in [(1, &length[..2]), (2, &length), (3, &length)] {
            let file = [b"\x93NUMPY", &[version, 0][..], length, text.as_bytes(), &data].concat();
            let array = read(&folder.save("a.npy", file)).unwrap();
            assert_eq!(format!("{array:?}"), "f32[2,1] [1.5, -2.0]", "{text}");
        }
    }
    for (descr, wanted) in [("'?'", "bool[1] [1]"), ("'>u1'", "u8[1] [1]"), ("'b'", "i8[1] [1]")] {
        let array = read(&folder.save("a.npy", npy(descr, "False", "(1L,)", &[1]))).unwrap();
        assert_eq!(format!("{array:?}"), wanted);
    }
}

#[test]
fn an_archive_that_macos_zipped_holds_only_its_arrays() {
    let folder = Folder::new();
    for (members, names) in [
        ("x.npy __MACOSX/ __MACOSX/._x.npy ._y.npy y.npy", ["x", "y"]),
        (
            "in/ __MACOSX/._in in/.DS_Store in/x.npy __MACOSX/in/._x.npy in/a/ in/a/y.npy",
            ["a/y", "x"],
        ),
        ("layer/b.npy layer/w.npy", ["layer/b", "layer/w"]),
    ] {
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default();
        for member in members.split(' ') {
            if member.ends_with('/') {
                archive.add_directory(member, options).unwrap();
                continue;
            }
            let is_hidden = member.starts_with('.') || member.contains("/.");
            let contents = if is_hidden { vec![0, 5] } else { npy("'|u1'", "False", "()", &[7]) };
            archive.start_file(member, options).unwrap();
            archive.write_all(&contents).unwrap();
        }
        let file = folder.save("a.npz", archive.finish().unwrap().into_inner());
        assert_eq!(read_all(&file).unwrap().into_keys().collect::<Vec<_>>(), names);
    }
}

#[test]
fn mistakes_name_their_cause() {
    let folder = Folder::new();
    let shaped = |shape: &str| npy("'<f4'", "False", shape, &[0; 4]);
    for (file, wording) in [
        (b"1, 2".to_vec(), "this is not a .npy file"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "the header is cut short"),
        (shaped("(1000,)"), "the header promises f32[1000] in 4000 bytes, but the file holds 4"),
        (
            shaped("(1099511627776, 1099511627776)"),
            "the shape [1099511627776, 1099511627776] is over",
        ),
        (shaped("(-1,)"), "the header promises an impossible shape"),
        (shaped(&"(".repeat(5000)), "the header cannot be read: it has no valid `shape`"),
        (npy("'<c8'", "False", "()", &[0; 8]), "the element type '<c8' is not supported"),
    ] {
        assert_says(read(&folder.save("a.npy", file)), &format!("a.npy: {wording}"));
    }
    assert_says(read(&folder.save("a.csv", "")), "a.csv: expected one array");
    assert_says(read(&folder.save("a.pb", "")), "a.pb: this is not an ONNX tensor");
    assert_says(read_all(&folder.save("a.npz", "")), "a.npz: expected a folder or a whole .npz");
}

#[test]
fn an_archive_reads_back_and_repeats_exactly() {
    let folder = Folder::new();
    let arrays = [
        ("/a/b::c".to_owned(), Array::new(&[2, 1], &[1.5f32, -2.0]).unwrap()),
        ("empty".to_owned(), Array::new::<bool>(&[0], &[]).unwrap()),
        ("grad:é".to_owned(), Array::scalar(DType::F16, 3i64)),
    ];
    let first = folder.path("1.npz");
    let second = folder.path("2.npz");
    write_npz(&first, &arrays).unwrap();
    write_npz(&second, &arrays).unwrap();
    assert_eq!(std::fs::read(&first).unwrap(), std::fs::read(&second).unwrap());
    let again = read_all(&first).unwrap().into_iter().map(|(name, given)| (name, given.array));
    assert_eq!(again.collect::<Vec<_>>(), arrays);
}

#[test]
fn a_deflated_archive_is_read_up_to_the_limit() {
    let folder = Folder::new();
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    archive
        .start_file("x.npy", options.compression_method(zip::CompressionMethod::Deflated))
        .unwrap();
    archive.write_all(&npy("'|u1'", "False", "(500,)", &[7; 500])).unwrap();
    let mut file = archive.finish().unwrap().into_inner();
    assert_eq!(read_all(&folder.save("a.npz", &file)).unwrap()["x"].array.shape(), [500]);
    let directory = file.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    let top_byte_of_size = directory + 27;
    file[top_byte_of_size] = 0xf0;
    assert_says(read_all(&folder.save("a.npz", &file)), "`x` takes the archive over the limit");
}

#[test]
fn a_folder_holds_each_name_once() {
    let folder = Folder::new();
    let file = folder.save("in/a.b.npy", npy("'|u1'", "False", "()", &[7]));
    folder.save("in/notes.txt", "");
    let arrays = read_all(&folder.path("in")).unwrap();
    assert_eq!((arrays.len(), &arrays["a.b"].file), (1, &Some(file)));
    let held = [("a.b".to_owned(), arrays["a.b"].array.clone())];
    write_npz(&folder.path("in/all.npz"), &held).unwrap();
    assert_says(read_all(&folder.path("in")), "two files hold `a.b`");
}
