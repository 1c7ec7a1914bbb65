//! Reads an ONNX model.

mod external;
mod flatten;
mod proto;
mod skim;
mod tensor;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use prost::Message;

use self::external::ExternalFiles;
use self::flatten::{flatten, name_of};
pub(super) use self::tensor::read_tensor;
use super::check::checked;
use super::graph::{Body, Dim, Graph, Input, Node, Unreadable, Weight};
use crate::error::{Error, ErrorKind, Result, ensure, invalid, unsupported};
use crate::files::read_bytes;
use crate::ops::attribute::{Attribute, AttributeValue};
use crate::tensor::DType;

/// From this version of the format on, a model must say which opsets it uses.
const FIRST_IR_WITH_OPSETS: i64 = 3;

/// Where PyTorch's newer exporter says which modules a node is in.
const TORCH_SCOPES: &str = "pkg.torch.onnx.name_scopes";

/// Where it says whether a weight is a parameter, a buffer or a constant.
const TORCH_KIND: &str = "pkg.torch.export.graph_signature.InputSpec.kind";

/// Reads a module from a list such as `['', 'blocks.0', 'blocks.0.mlp', 'linear_3']`, whose last is the
/// node.
fn module(scopes: &str) -> String {
    let scopes: Vec<_> = scopes.split('\'').skip(1).step_by(2).collect();
    let nested = scopes[..scopes.len().saturating_sub(1)].windows(2);
    let parts =
        nested.map(|pair| pair[1].strip_prefix(&format!("{}.", pair[0])).unwrap_or(pair[1]));
    parts.map(|part| format!("/{part}")).collect()
}

/// Reads a model, but leaves large weights in the file until a run needs them.
pub(super) fn read(path: &Path) -> Result<Graph> {
    let len = path.metadata().ok().filter(|file| file.is_file()).map_or(0, |file| file.len());
    if len < skim::LEAST_BYTES {
        return decode(path, read_bytes(path)?);
    }
    let file = std::fs::File::open(path).map_err(|source| Error::io(path, source))?;
    let bytes = skim::skimmed(file, len).map_err(|sign| not_a_model(sign).read_from(path))?;
    decode(path, bytes.into())
}

pub(crate) fn decode(path: &Path, bytes: bytes::Bytes) -> Result<Graph> {
    if bytes.is_empty() {
        return Err(Error::malformed(path, "the file is empty"));
    }
    let graph =
        proto::Model::decode(bytes).map_err(not_a_model).and_then(|model| graph(model, path));
    checked(graph.map_err(|error| error.read_from(path))?)
}

fn not_a_model(sign: impl std::fmt::Display) -> Error {
    invalid!("this is not an ONNX model, or it is cut short ({sign})")
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn graph(model: proto::Model, path: &Path) -> Result<Graph> {
    let mut graph = model.graph.ok_or_else(|| not_a_model("it has no graph"))?;
    if model.opset_import.is_empty() && model.ir_version >= FIRST_IR_WITH_OPSETS {
        return Err(not_a_model("it names no opset"));
    }
    let highest = |imports: &[proto::Opset]| {
        imports.iter().filter(|opset| is_standard(&opset.domain)).map(|opset| opset.version).max()
    };
    let of_functions =
        || model.functions.iter().filter_map(|function| highest(&function.opset_import)).max();
    let opset = highest(&model.opset_import).or_else(of_functions);
    if let Some(version) = opset {
        ensure!(version >= 1, "there is no opset {version}");
    }
    ensure!(!graph.output.is_empty(), "the model has no outputs");
    flatten(&mut graph, &model.functions)?;
    let read = Graph { path: path.to_owned(), opset, ..Graph::default() };
    let mut reader = GraphReader { external: ExternalFiles::beside(path), graph: read };
    reader.weights(&graph)?;
    // Before IR 4, every weight had to be listed as an input too.
    let weight_names: HashSet<&str> =
        graph.initializer.iter().map(|weight| weight.name.as_str()).collect();
    for info in graph.input.into_iter().filter(|info| !weight_names.contains(info.name.as_str())) {
        let name = info.name.clone();
        let input = reader.unless_unsupported(&name, input(info))?;
        reader.graph.inputs.extend(input);
    }
    Ok(Graph {
        nodes: reader.nodes(graph.node)?,
        files: reader.external.into_paths(),
        outputs: graph.output.into_iter().map(|output| output.name).collect(),
        ..reader.graph
    })
}

struct GraphReader<'a> {
    external: ExternalFiles<'a>,
    graph: Graph,
}

impl GraphReader<'_> {
    fn unless_unsupported<T>(&mut self, name: &str, read: Result<T>) -> Result<Option<T>> {
        match read {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.graph.unreadable.push(Unreadable { name: name.to_owned(), error });
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn weights(&mut self, graph: &proto::Graph) -> Result<()> {
        for sparse in &graph.sparse_initializer {
            let name = sparse.values.as_ref().map_or("", |values| &values.name);
            let error =
                unsupported!("weight `{name}` is sparse, which is not supported; store it dense");
            self.graph.unreadable.push(Unreadable { name: name.to_owned(), error });
        }
        let mut marks = HashMap::new();
        for info in graph.value_info.iter().chain(&graph.input) {
            if let Some(kind) = info.metadata_props.iter().find(|entry| entry.key == TORCH_KIND) {
                marks.insert(&info.name, kind.value == "PARAMETER");
            }
        }
        for tensor @ proto::Tensor { name, .. } in &graph.initializer {
            let values = tensor::weights(tensor, &mut self.external)
                .map_err(|error| error.about(format_args!("weight `{name}`")));
            let values = self.unless_unsupported(name, values)?;
            let is_marked_trainable = marks.get(name).copied();
            self.graph.weights.extend(values.map(|values| Weight {
                name: name.clone(),
                values,
                is_marked_trainable,
            }));
        }
        Ok(())
    }

    fn nodes(&mut self, nodes: Vec<proto::Node>) -> Result<Vec<Node>> {
        nodes.into_iter().map(|node| self.node(node)).collect()
    }

    fn node(&mut self, mut node: proto::Node) -> Result<Node> {
        let mut attributes = Vec::new();
        let mut bodies = Vec::new();
        for mut found in std::mem::take(&mut node.attribute) {
            if let Some(body) = found.g.take() {
                self.weights(&body)?;
                let names = |infos: Vec<proto::ValueInfo>| {
                    infos.into_iter().map(|info| info.name).collect()
                };
                let inputs = names(body.input);
                let outputs = names(body.output);
                bodies.push(Body {
                    name: found.name.clone(),
                    inputs,
                    nodes: self.nodes(body.node)?,
                    outputs,
                });
            }
            let blame = |error: Error| error.about(format_args!("op `{}`", name_of(&node)));
            attributes.push(attribute(found, &mut self.external).map_err(blame)?);
        }
        let scopes = node.metadata_props.iter().find(|entry| entry.key == TORCH_SCOPES);
        Ok(Node {
            module: scopes.map(|scopes| module(&scopes.value)),
            name: node.name,
            op_type: node.op_type,
            domain: if is_standard(&node.domain) { String::new() } else { node.domain },
            inputs: node.input,
            outputs: node.output,
            attributes,
            bodies,
            line: None,
        })
    }
}

fn input(info: proto::ValueInfo) -> Result<Input> {
    let name = info.name;
    let declared = info.r#type.and_then(|declared| declared.tensor_type).ok_or_else(|| {
        unsupported!(
            "input `{name}` is not a tensor; sequences, maps and optionals are not supported"
        )
    })?;
    let dtype = DType::from_onnx(declared.elem_type.into())
        .map_err(|error| error.about(format_args!("input `{name}`")))?;
    // Some exporters write -1 for a size that is not known.
    let dim = |(axis, dim): (usize, proto::Dimension)| match dim.dim_value.map(usize::try_from) {
        Some(Ok(size)) => Dim::Fixed(size),
        _ => Dim::named(&dim.dim_param, &name, axis),
    };
    let shape = declared.shape.map(|shape| shape.dim.into_iter().enumerate().map(dim).collect());
    Ok(Input { name, dtype, shape, is_weight: false })
}

fn attribute(found: proto::Attribute, external: &mut ExternalFiles) -> Result<Attribute> {
    let value = match found.r#type {
        proto::Attribute::FLOAT => AttributeValue::Float(found.f.into()),
        proto::Attribute::INT => AttributeValue::Int(found.i),
        proto::Attribute::STRING => {
            AttributeValue::Text(String::from_utf8_lossy(&found.s).into_owned())
        }
        proto::Attribute::STRINGS => AttributeValue::Texts(
            found.strings.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect(),
        ),
        proto::Attribute::TENSOR => match tensor::array(&found.t.unwrap_or_default(), external) {
            Ok(values) => AttributeValue::Tensor(values),
            // The op refuses it, unless the op is cut off.
            Err(error) if error.kind() == ErrorKind::Unsupported => AttributeValue::Other,
            Err(error) => return Err(error.about(format_args!("attribute `{}`", found.name))),
        },
        proto::Attribute::FLOATS => {
            AttributeValue::Floats(found.floats.into_iter().map(f64::from).collect())
        }
        proto::Attribute::INTS => AttributeValue::Ints(found.ints),
        _ => AttributeValue::Other,
    };
    Ok(Attribute { name: found.name, value, line: None })
}
