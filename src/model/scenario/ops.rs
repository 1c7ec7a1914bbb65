//! The `[[ops]]` tables.

use std::collections::{BTreeMap, HashSet};

use toml::de::DeValue;

use super::values;
use crate::error::Result;
use crate::model::check::present;
use crate::model::graph::{Dim, Node};
use crate::ops::attribute::{Attribute, AttributeValue};
use crate::tensor::Array;
use crate::toml_file::{Item, TomlTable};

/// Every other key is an attribute.
const KEYS: [&str; 4] = ["type", "name", "inputs", "outputs"];

pub(super) fn nodes(ops: Item) -> Result<Vec<Node>> {
    if !ops.value.is_array() {
        return Err(ops.expected("[[ops]] tables, with double brackets"));
    }
    ops.list(node)
}

pub(super) fn unread_outputs(nodes: &[Node]) -> Vec<String> {
    let read: HashSet<&str> = nodes.iter().flat_map(|node| present(&node.inputs)).collect();
    let outputs = nodes.iter().flat_map(|node| present(&node.outputs));
    outputs.filter(|name| !read.contains(name)).map(str::to_owned).collect()
}

fn node(item: Item) -> Result<Node> {
    let table = item.table()?;
    let attributes = table.entries.iter().filter(|entry| !KEYS.contains(&entry.key));
    Ok(Node {
        name: table.get("name").map_or(Ok(""), Item::text)?.to_owned(),
        op_type: table.require("type")?.text()?.to_owned(),
        domain: String::new(),
        module: None,
        inputs: table.require("inputs")?.names()?,
        outputs: table.require("outputs")?.names()?,
        attributes: attributes.copied().map(attribute).collect::<Result<_>>()?,
        bodies: Vec::new(),
        line: Some(item.line()),
    })
}

fn attribute(item: Item) -> Result<Attribute> {
    let value = match item.value {
        DeValue::Integer(_) | DeValue::Boolean(_) => AttributeValue::Int(integer(item)?),
        DeValue::Float(_) => AttributeValue::Float(item.number()?),
        DeValue::String(text) => AttributeValue::Text(text.to_string()),
        DeValue::Array(list) if list.iter().any(|element| element.get_ref().is_float()) => {
            AttributeValue::Floats(item.list(Item::number)?)
        }
        DeValue::Array(list) if list.first().is_some_and(|first| first.get_ref().is_str()) => {
            AttributeValue::Texts(item.names()?)
        }
        DeValue::Array(_) => AttributeValue::Ints(item.list(integer)?),
        DeValue::Table(_) => AttributeValue::Tensor(tensor(&item.table()?)?),
        DeValue::Datetime(_) => return Err(item.expected("a number, a string, a list or a tensor")),
    };
    Ok(Attribute { name: item.key.to_owned(), value, line: Some(item.line()) })
}

fn integer(item: Item) -> Result<i64> {
    item.as_integer().or(item.value.as_bool().map(i64::from)).ok_or_else(|| match item.value {
        DeValue::Integer(_) => item.expected("an integer that fits i64"),
        DeValue::Array(_) => item.bad_value("write nested lists as { dtype, shape, values }"),
        _ => item.expected("a number"),
    })
}

fn tensor(table: &TomlTable) -> Result<Array> {
    table.allow_only(&["dtype", "shape", "values"])?;
    let dtype = table.require("dtype")?.parsed()?;
    let shape = table.get("shape").map(|shape| shape.list(|size| size.count().map(Dim::Fixed)));
    values::array(table.require("values")?, dtype, shape.transpose()?.as_deref(), &BTreeMap::new())
}
