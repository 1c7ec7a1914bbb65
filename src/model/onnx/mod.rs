//! Reads an ONNX model.

mod external;
mod proto;
mod tensor;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::Path;

use prost::Message;

use self::external::ExternalFiles;
pub(super) use self::tensor::read_tensor;
use super::check::{checked, default_name};
use super::graph::{Dim, Graph, Input, Node, Weight};
use crate::error::{Error, Result, ensure, invalid, unsupported};
use crate::files::read_bytes;
use crate::ops::attribute::{Attribute, Value};
use crate::tensor::DType;

/// From this version of the format on, a model must say which opsets it uses.
const FIRST_IR_WITH_OPSETS: i64 = 3;

pub(super) fn read(path: &Path) -> Result<Graph> {
    let bytes = read_bytes(path)?;
    if bytes.is_empty() {
        return Err(Error::malformed(path, "the file is empty"));
    }
    let graph = proto::Model::decode(bytes).map_err(not_a_model).and_then(|m| graph(m, path));
    checked(graph.map_err(|error| error.read_from(path))?)
}

fn not_a_model(sign: impl std::fmt::Display) -> Error {
    invalid!("this is not an ONNX model, or it is cut short ({sign})")
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn graph(model: proto::Model, path: &Path) -> Result<Graph> {
    let graph = model.graph.ok_or_else(|| not_a_model("it has no graph"))?;
    if model.opset_import.is_empty() && model.ir_version >= FIRST_IR_WITH_OPSETS {
        return Err(not_a_model("it names no opset"));
    }
    let opset = model.opset_import.iter().find(|opset| is_standard(&opset.domain));
    let opset = opset.map(|opset| opset.version);
    if let Some(version) = opset {
        ensure!(version >= 1, "there is no opset {version}");
    }
    if let Some(sparse) = graph.sparse_initializer.first() {
        let name = sparse.values.as_ref().map_or("", |values| &values.name);
        return Err(unsupported!(
            "weight `{name}` is sparse, which is not supported; store it dense"
        ));
    }
    ensure!(!graph.output.is_empty(), "the model has no outputs");

    let mut external = ExternalFiles::beside(path);
    let weights = graph.initializer.into_iter().map(|tensor| weight(tensor, &mut external));
    let weights: Vec<Weight> = weights.collect::<Result<_>>()?;
    // Before IR 4, every weight had to be listed as an input too.
    let weight_names: HashSet<&str> = weights.iter().map(|weight| weight.name.as_str()).collect();
    let inputs = graph.input.into_iter().filter(|info| !weight_names.contains(info.name.as_str()));
    Ok(Graph {
        path: path.to_owned(),
        opset,
        inputs: inputs.map(input).collect::<Result<_>>()?,
        nodes: graph.node.into_iter().map(|n| node(n, &mut external)).collect::<Result<_>>()?,
        weights,
        files: external.into_paths(),
        nesting: 0,
        outputs: graph.output.into_iter().map(|output| output.name).collect(),
    })
}

fn weight(tensor: proto::Tensor, external: &mut ExternalFiles) -> Result<Weight> {
    let values = tensor::array(&tensor, external)
        .map_err(|error| error.about(format_args!("weight `{}`", tensor.name)))?;
    Ok(Weight { name: tensor.name, values })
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
        _ if dim.dim_param.is_empty() => Dim::Named(format!("{name}.{axis}")),
        _ => Dim::Named(dim.dim_param),
    };
    let shape = declared.shape.map(|shape| shape.dim.into_iter().enumerate().map(dim).collect());
    Ok(Input { name, dtype, shape })
}

fn node(node: proto::Node, external: &mut ExternalFiles) -> Result<Node> {
    let attributes = node.attribute.into_iter().map(|found| attribute(found, external));
    let attributes =
        attributes.collect::<Result<_>>().map_err(|error| match node.name.as_str() {
            "" => error.about(format_args!("op `{}`", default_name(&node.op_type, &node.output))),
            name => error.about(format_args!("op `{name}`")),
        })?;
    Ok(Node {
        name: node.name,
        op_type: node.op_type,
        domain: if is_standard(&node.domain) { String::new() } else { node.domain },
        inputs: node.input,
        outputs: node.output,
        attributes,
        line: None,
    })
}

fn attribute(found: proto::Attribute, external: &mut ExternalFiles) -> Result<Attribute> {
    let value = match found.r#type {
        proto::Attribute::FLOAT => Value::Float(found.f.into()),
        proto::Attribute::INT => Value::Int(found.i),
        proto::Attribute::STRING => Value::Text(String::from_utf8_lossy(&found.s).into_owned()),
        proto::Attribute::TENSOR => Value::Tensor(
            tensor::array(&found.t.unwrap_or_default(), external)
                .map_err(|error| error.about(format_args!("attribute `{}`", found.name)))?,
        ),
        proto::Attribute::FLOATS => {
            Value::Floats(found.floats.into_iter().map(f64::from).collect())
        }
        proto::Attribute::INTS => Value::Ints(found.ints),
        _ => Value::Other,
    };
    Ok(Attribute { name: found.name, value, line: None })
}
