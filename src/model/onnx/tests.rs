use prost::Message;

use super::proto::{self, Dimension, Entry, Tensor, ValueInfo};
use super::{read, read_tensor};
use crate::model::graph::Dim;
use crate::model::testing::{Folder, assert_says};
use crate::ops::attribute::AttributeValue;
use crate::tensor::Array;

fn info(name: &str, dim: Vec<Dimension>) -> ValueInfo {
    let tensor_type = Some(proto::TensorType { elem_type: 1, shape: Some(proto::Shape { dim }) });
    ValueInfo {
        name: name.into(),
        r#type: Some(proto::Type { tensor_type }),
        metadata_props: Vec::new(),
    }
}

fn pair(data_type: i32) -> Tensor {
    Tensor { name: "w".into(), dims: vec![2], data_type, ..Tensor::default() }
}

fn bytes() -> Tensor {
    Tensor { raw_data: vec![1, 2].into(), ..pair(2) }
}

/// `y = x + w`, after an edit.
fn model(weight: Tensor, edit: impl FnOnce(&mut proto::Graph)) -> Vec<u8> {
    let node = proto::Node {
        input: vec!["x".into(), "w".into()],
        output: vec!["y".into()],
        op_type: "Add".into(),
        domain: "ai.onnx".into(),
        ..Default::default()
    };
    let dims = [(Some(0), ""), (None, "batch"), (None, ""), (Some(-1), "")]
        .map(|(dim_value, name)| Dimension { dim_value, dim_param: name.into() });
    let mut graph = proto::Graph {
        node: vec![node],
        initializer: vec![weight],
        input: vec![info("x", dims.into()), info("w", vec![])],
        output: vec![info("y", vec![])],
        ..Default::default()
    };
    edit(&mut graph);
    let opset_import = vec![proto::Opset { domain: "ai.onnx".into(), version: 17 }];
    proto::Model { ir_version: 3, graph: Some(graph), opset_import, functions: vec![] }
        .encode_to_vec()
}

#[test]
fn a_model_becomes_a_graph() {
    let file = model(bytes(), |graph| {
        let t = Some(Box::new(bytes()));
        let of_type = |r#type| proto::Attribute { r#type, t: t.clone(), ..Default::default() };
        graph.node[0].attribute = vec![of_type(4), of_type(5)];
    });
    let graph = read(&Folder::new().save("m.onnx", file)).unwrap();
    let named = |name: &str| Dim::Named(name.into());
    let shape = vec![Dim::Fixed(0), named("batch"), named("x.2"), named("x.3")];
    assert_eq!((graph.opset, graph.inputs.len()), (Some(17), 1));
    assert_eq!(graph.inputs[0].shape, Some(shape));
    let node = &graph.nodes[0];
    assert_eq!((&*node.name, &*node.domain), ("Add:y", ""));
    assert_eq!(
        node.attributes[0].value,
        AttributeValue::Tensor(graph.weights[0].values.read().unwrap().clone())
    );
    assert_eq!(node.attributes[1].value, AttributeValue::Other);
}

#[test]
fn typed_fields_are_read() {
    let folder = Folder::new();
    for (tensor, wanted) in [
        (Tensor { float_data: vec![1.0, 2.0], ..pair(1) }, "f32[2] [1.0, 2.0]"),
        (Tensor { int32_data: vec![-1, 2], ..pair(3) }, "i8[2] [-1, 2]"),
        (Tensor { int64_data: vec![-1, 2], ..pair(7) }, "i64[2] [-1, 2]"),
        (Tensor { raw_data: vec![0, 7].into(), ..pair(9) }, "bool[2] [0, 1]"),
        (Tensor { int32_data: vec![0x3c00, 0xc000], ..pair(10) }, "f16[2] [1.0, -2.0]"),
        (Tensor { double_data: vec![0.1, 2.0], ..pair(11) }, "f64[2] [0.1, 2.0]"),
        (Tensor { uint64_data: vec![1, 1 << 31], ..pair(12) }, "u32[2] [1, 2147483648]"),
        (Tensor { uint64_data: vec![1, 1 << 63], ..pair(13) }, "u64[2] [1, 9223372036854775808]"),
        (Tensor { int32_data: vec![0x3f80, 0xc000], ..pair(16) }, "bf16[2] [1.0, -2.0]"),
        (Tensor { int32_data: vec![0x38, 0xfe], ..pair(17) }, "f8e4m3fn[2] [1.0, -448.0]"),
        (Tensor { raw_data: vec![0x3c, 0xfc].into(), ..pair(19) }, "f8e5m2[2] [1.0, -inf]"),
        (Tensor { int32_data: vec![0xf1], ..pair(21) }, "u4[2] [1, 15]"),
        (
            Tensor { raw_data: vec![0xf1, 0x08].into(), dims: vec![3], ..pair(22) },
            "i4[3] [1, -1, -8]",
        ),
    ] {
        let array = read_tensor(&folder.save("t.pb", tensor.encode_to_vec())).unwrap();
        assert_eq!(format!("{array:?}"), wanted);
    }
}

#[test]
fn mistakes_name_their_cause() {
    let folder = Folder::new();
    let sized = |size| model(Tensor { dims: vec![size], ..bytes() }, |_| {});
    let edited = |edit: fn(&mut proto::Graph)| model(bytes(), edit);
    let sparse = proto::SparseTensor { values: Some(bytes()) };
    for (file, wording) in [
        (vec![], "the file is empty"),
        (sized(3), "weight `w`: u8[3] needs 3 values, but there are 2"),
        (sized(-1), "weight `w`: an axis has the size -1"),
        (sized(1 << 40), "weight `w`: the shape [1099511627776] is over the limit"),
        (edited(|g| g.output[0].name = "q".into()), "nothing defines the output `q`"),
        (edited(|g| g.initializer.push(bytes())), "`w` is defined twice"),
    ] {
        assert_says(read(&folder.save("m.onnx", file)), &format!("m.onnx: {wording}"));
    }
    // These are refused later, and only if they are needed.
    for (file, wording) in [
        (edited(|g| g.input[0].r#type = None), "input `x` is not a tensor"),
        (
            model(bytes(), |g| {
                g.input.pop();
                g.initializer.clear();
                g.sparse_initializer = vec![sparse];
            }),
            "weight `w` is sparse",
        ),
    ] {
        let unreadable = read(&folder.save("m.onnx", file)).unwrap().unreadable;
        assert!(unreadable[0].error.to_string().contains(wording), "{unreadable:?}");
    }
    let whole = sized(2);
    for len in 1..whole.len() {
        assert_says(read(&folder.save("m.onnx", &whole[..len])), "cut short");
    }
}

#[test]
fn external_weights_come_only_from_the_models_folder() {
    let folder = Folder::new();
    let outside = folder.save("outside.bin", [1, 2]);
    folder.save("net/w.bin", [1, 2, 3, 4]);
    let load = |location: &str, range: &[(&str, &str)]| {
        let entries = [&[("location", location)], range].concat();
        let entry = |(key, value): (&str, &str)| Entry { key: key.into(), value: value.into() };
        let external_data = entries.into_iter().map(entry).collect();
        let weight = Tensor { external_data, data_location: Tensor::EXTERNAL, ..pair(2) };
        read(&folder.save("net/m.onnx", model(weight, |_| {})))?.weights[0].values.read().cloned()
    };
    let values = load("w.bin", &[("offset", "1"), ("length", "2")]).unwrap();
    assert_eq!(values, Array::new(&[2], &[2u8, 3]).unwrap());
    assert_says(
        load("w.bin", &[("length", "4")]),
        "external data `w.bin`: the shape needs 2 bytes",
    );
    assert_says(load("w.bin", &[("offset", "3"), ("length", "2")]), "pass the file's end at 4");
    assert_says(load("w.bin", &[("offset", "-1")]), "the offset `-1` is not a count");
    assert_says(load("../outside.bin", &[]), "`../outside.bin`: weights must be inside");
    assert_says(load(outside.to_str().unwrap(), &[]), "weights must be inside");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.path("net/link")).unwrap();
        assert_says(load("link", &[]), "`link`: a link leads outside the model's folder");
    }
}

#[test]
fn four_bit_weights_are_unpacked_from_other_files_and_from_large_models() {
    let folder = Folder::new();
    let bytes = vec![0x9f; super::skim::LEAST_BYTES as usize];
    folder.save("w.bin", &bytes);
    let len = 2 * bytes.len() - 1;
    let empty = Tensor { dims: vec![len as i64], ..pair(22) };
    let external_data = vec![Entry { key: "location".into(), value: "w.bin".into() }];
    let external = Tensor { external_data, data_location: Tensor::EXTERNAL, ..empty.clone() };
    for weight in [external, Tensor { raw_data: bytes.into(), ..empty }] {
        let graph = read(&folder.save("m.onnx", model(weight, |_| {}))).unwrap();
        let values = &graph.weights[0].values;
        assert!(values.place_to_stream().is_none());
        assert_eq!(values.read().unwrap().numbers::<i64>(), [-1, -7].repeat(len)[..len]);
    }
}

#[test]
fn weights_stay_inside_the_files_bytes() {
    let file = bytes::Bytes::from(model(bytes(), |_| {}));
    let graph = super::graph(proto::Model::decode(file.clone()).unwrap(), "m".as_ref()).unwrap();
    assert!(
        file.as_ptr_range().contains(&graph.weights[0].values.read().unwrap().bytes().as_ptr())
    );
}
