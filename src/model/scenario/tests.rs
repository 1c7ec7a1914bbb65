use super::{check_destination, write};
use crate::model::graph::{Dim, MAX_NODES};
use crate::model::settings::{Given, TargetChoice};
use crate::model::testing::{Folder, assert_says};
use crate::model::{check, load};
use crate::ops::attribute::AttributeValue;
use crate::tensor::Array;

/// Three lines.
const X: &str = "[inputs.x]\ndtype = 'f32'\nshape = [2, 'n']\n";

/// Four lines.
fn op(op_type: &str, inputs: &[&str], output: &str) -> String {
    format!("[[ops]]\ntype = '{op_type}'\ninputs = {inputs:?}\noutputs = ['{output}']\n")
}

fn negation() -> String {
    X.to_owned() + &op("Neg", &["x"], "y")
}

#[test]
fn ops_are_named_and_ordered() {
    let text = [
        "\u{feff}[inputs.z]\r\ndtype = 'INT8'\r\nshape = []\r\n",
        X,
        &op("add", &["a", "", "b"], "c"),
        &(op("Neg", &["x"], "a") + "name = 'twin'\n"),
        &(op("Abs", &["x"], "b") + "name = 'twin'\n"),
        &(op("Exp", &["z"], "d") + "name = 'Neg:a'\n"),
    ];
    let (graph, _) = load(&Folder::new().save("s.TOML", text.concat())).unwrap();
    let names: Vec<&str> = graph.nodes.iter().map(|node| node.name.as_str()).collect();
    assert_eq!(names, ["Neg:a#2", "Abs:b", "add:c", "Neg:a"]);
    assert_eq!((graph.nodes[0].line, graph.nodes[2].line), (Some(11), Some(7)));
    assert_eq!(graph.outputs, ["c", "d"]);
    assert_eq!(graph.inputs[1].shape, Some(vec![Dim::Fixed(2), Dim::Named("n".into())]));
}

#[test]
fn attributes_keep_their_kinds_and_lines() {
    let text = negation()
        + "i = 0x1_0\nf = -1_0.5\nb = true\ns = 'a'\nis = []\nfs = [1, -inf]\n\
           t = { dtype = 'u8', shape = [2, 1], values = [1, 255] }";
    let (graph, _) = load(&Folder::new().save("s.toml", text)).unwrap();
    let attributes = &graph.nodes[0].attributes;
    let wanted = [
        AttributeValue::Int(16),
        AttributeValue::Float(-10.5),
        AttributeValue::Int(1),
        AttributeValue::Text("a".into()),
        AttributeValue::Ints(vec![]),
        AttributeValue::Floats(vec![1.0, f64::NEG_INFINITY]),
        AttributeValue::Tensor(Array::new(&[2, 1], &[1u8, 255]).unwrap()),
    ];
    assert_eq!(attributes.iter().map(|a| a.value.clone()).collect::<Vec<_>>(), wanted);
    assert_eq!(attributes[6].line, Some(14));
}

#[test]
fn mistakes_name_their_line_and_cause() {
    let folder = Folder::new();
    folder.save("inner.toml", negation());
    let before = |text: &str| format!("{text}\n{}", negation());
    let after = |text: &str| negation() + text;
    let outer = |text: &str| format!("model = 'inner.toml'\n{text}");
    let values = |dtype: &str, values: &str| {
        before(&format!("[inputs.v]\ndtype = '{dtype}'\nshape = [2, 'n']\nvalues = {values}"))
    };
    for (text, wording) in [
        (String::new(), " a scenario needs [[ops]] or a `model`"),
        ("a = ".to_owned() + &"[".repeat(100_000), "1: "),
        (before("novel = 1\nformat = 2"), "2: format 2 is from a newer release"),
        (before("tils = 4"), "1: unknown key `tils`; did you mean `tiles`?"),
        (before("tiles = -1"), "1: `tiles`: expected a whole number from 0, not -1"),
        (before("seed = '1'"), "1: `seed`: expected a whole number from 0, not a string"),
        (before("grad = 'x'"), "1: `grad`: expected a list, not a string"),
        (before("outputs = ['q']"), "1: `outputs`: there is no tensor `q`"),
        (negation().replace("f32", "f33"), "2: `dtype`: unknown element type `f33`"),
        (negation().replace("[2", "[-2"), "3: `shape`: expected a size from 0"),
        (negation().replace("shape", "#"), "1: `x`: the key `shape` is missing"),
        (negation().replace("outputs", "output"), "7: unknown key `output`; did you mean"),
        (negation().replace("[[ops]]", "[ops]"), "4: `ops`: expected [[ops]] tables"),
        (after("a = [[1]]"), "8: `a`: write nested lists as"),
        (after("[layouts]\nx = 'lineer'"), "9: `x`: layout `lineer`"),
        (after("[budget]\ncycels = 1"), "9: unknown key `cycels`; did you mean `cycles`?"),
        (after("[budget.ops.a]\ntotal_bytes = 1"), "9: unknown key `total_bytes`"),
        (after(&op("Abs", &["w"], "z")), "8: op `Abs:z` reads `w`, which nothing defines"),
        (after(&op("Abs", &["x"], "y")), "8: op `Abs:y` writes `y`, which is already defined"),
        (after(&op("Abs", &["x"], "")), "8: op `Abs:` has no outputs"),
        (op("A", &["b"], "a") + &op("B", &["a"], "b"), "1: op `A:a` is on a cycle: `b` needs `a`"),
        (values("u8", "[[1], [256]]"), "4: `values`: expected an integer that fits u8, not 256"),
        (values("i32", "[[1], [1.5]]"), "4: `values`: expected an integer that fits i32, not 1.5"),
        (values("f16", "[[1], [1e9]]"), "4: `values`: expected a number that fits f16"),
        (values("f16", "[[1], [2049]]"), "4: `values`: expected a float, or an integer that f16"),
        (values("f32", "[[1],\n[2, 3]]"), "5: `values`: this row has 2 entries, the first 1"),
        (values("f32", "[[1]]"), "4: `values`: the shape is [1, 1], but should be [2, n]"),
        (values("f32", "1\nfile = 'a.npy'"), "1: `v`: give `file` or `values`, not both"),
        (outer(&op("A", &[], "a")), "2: [[ops]] cannot be used with `model`"),
        (outer("[inputs.q]\nvalues = 1"), "2: the model has no input `q`"),
        (outer(X), "3: `dtype`: it comes from the model"),
        (outer("[inputs.x]\nfile = 'absent.npy'"), "3: `file`: "),
        ("model = 'absent.onnx'".into(), "1: `model`: "),
    ] {
        assert_says(load(&folder.save("s.toml", text)), &format!("s.toml:{wording}"));
    }
}

#[test]
fn chains_of_scenarios_end() {
    let folder = Folder::new();
    assert_says(load(&folder.save("a.toml", "model = 'a.toml'")), "a.toml includes itself");
    folder.save("0.toml", negation());
    for depth in 1..=17 {
        folder.save(&format!("{depth}.toml"), format!("model = '{}.toml'", depth - 1));
    }
    load(&folder.path("16.toml")).unwrap();
    assert_says(load(&folder.path("17.toml")), "nested over 16 deep");
}

#[test]
fn a_long_chain_of_ops_loads_backwards() {
    let link = |i: usize| op("Neg", &[&format!("t{i}")], &format!("t{}", i + 1));
    let text = (0..10_000).rev().map(link).collect::<String>() + &op("Neg", &["x"], "t0") + X;
    let (mut graph, _) = load(&Folder::new().save("s.toml", text)).unwrap();
    assert_eq!((&*graph.nodes[0].name, graph.nodes[0].line), ("Neg:t0", Some(40_001)));
    graph.nodes.resize(MAX_NODES + 1, graph.nodes[0].clone());
    assert_says(check::checked(graph), "200001 ops is over the limit");
}

#[test]
fn outer_settings_override_and_survive_writing() {
    let folder = Folder::new();
    let inner = format!(
        "seed = 3\ntiles = 4\ngrad = ['x']\ntarget = 'chip.toml'\n{}\
         [inputs.e]\ndtype = 'bool'\nshape = [0, 3]\nvalues = []\n\
         [layouts]\nx = 'rows:0'\ny = 'tile:1'\n[budget.ops.'Neg:y']\ncycles = 1\nmessages = 2",
        negation()
    );
    folder.save("in/inner.toml", inner);
    let outer = "model = 'in/inner.toml'\ngrad = []\nipus = 2\noutputs = ['y']\ndims.n = 2\n\
        layouts.x = 'linear@2'\nalgorithms.'a/b.c' = 'merge'\nbudget.total_bytes = 9\n\
        budget.ops.'Neg:y'.cycles = 5\ninputs.x.values = [[0.1, nan], [-0.0, -inf]]";
    let (_, mut settings) = load(&folder.save("outer.toml", outer)).unwrap();
    assert_eq!((settings.seed, settings.tiles, settings.grad.len()), (Some(3), Some(4), 0));
    assert_eq!(settings.target, Some(TargetChoice::File(folder.path("in/chip.toml"))));
    assert_eq!(settings.layouts["x"].to_string(), "linear@2");
    assert_eq!(settings.layouts["y"].to_string(), "tile:1");
    assert_eq!(settings.budget.ops["Neg:y"].values().collect::<Vec<_>>(), [&5, &2]);
    assert_eq!(settings.values["e"].array.shape(), [0, 3]);

    // A TensorProto of one f32.
    let file = folder.save("in/g.pb", [0x10, 1, 0x4a, 4, 0, 0, 0, 0]);
    let given = Given { array: Array::new(&[], &[0f32]).unwrap(), file: Some(file) };
    settings.values.insert("grad:y".into(), given);
    settings.seed = Some(u64::MAX);
    let tuned = folder.save("out/tuned.toml", "");
    let model = folder.path("in/inner.toml");
    write(&tuned, &model, &settings, "two\nlines").unwrap();
    let text = std::fs::read_to_string(&tuned).unwrap();
    assert!(text.starts_with("# two\n# lines\nformat = 1\nmodel = \"../in/inner.toml\""), "{text}");
    let (graph, mut again) = load(&tuned).unwrap();
    for settings in [&mut again, &mut settings] {
        settings.written_at.clear();
    }
    assert_eq!(format!("{again:?}").replace("out/../", ""), format!("{settings:?}"));

    assert_says(check_destination(&model, &graph), "inner.toml: the new scenario needs this file");
    assert_says(check_destination(&folder.path("t.txt"), &graph), "must end in .toml");
}
