//! Arrays written out as nested lists.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::model::graph::Dim;
use crate::tensor::{Array, DType};
use crate::toml_file::Item;

/// Reads lists nested as `declared` says, or one flat list that fills a shape of fixed sizes.
pub(super) fn array(
    item: Item,
    dtype: DType,
    declared: Option<&[Dim]>,
    dims: &BTreeMap<String, usize>,
) -> Result<Array> {
    let nesting = nesting(item);
    let mut leaves = Vec::new();
    gather(item, &nesting, &mut leaves)?;
    let shape = match declared {
        None => nesting,
        Some(declared) => fitted(&nesting, declared, dims).ok_or_else(|| {
            let declared = Dim::list(declared);
            item.bad_value(format_args!("the shape is {nesting:?}, but should be {declared}"))
        })?,
    };
    let array = if dtype.has_fractions() {
        let numbers = leaves.into_iter().map(|leaf| float(leaf, dtype));
        Array::from_numbers(dtype, &shape, &numbers.collect::<Result<Vec<_>>>()?)
    } else {
        let numbers = leaves.into_iter().map(|leaf| integer(leaf, dtype));
        Array::from_numbers(dtype, &shape, &numbers.collect::<Result<Vec<_>>>()?)
    };
    array.map_err(|error| item.blame(error))
}

/// Gives the length of the first list at each depth.
fn nesting(item: Item) -> Vec<usize> {
    let mut lengths = Vec::new();
    let mut list = item.value.as_array();
    while let Some(elements) = list {
        lengths.push(elements.len());
        list = elements.first().and_then(|first| first.get_ref().as_array());
    }
    lengths
}

/// The parser's limit on nesting bounds the recursion.
fn gather<'a>(item: Item<'a>, nesting: &[usize], leaves: &mut Vec<Item<'a>>) -> Result<()> {
    let Some((&length, inner)) = nesting.split_first() else {
        leaves.push(item);
        return Ok(());
    };
    let elements = item.elements()?;
    if elements.len() != length {
        let found = elements.len();
        return Err(
            item.bad_value(format_args!("this row has {found} entries, the first {length}"))
        );
    }
    for element in elements {
        gather(element, inner, leaves)?;
    }
    Ok(())
}

fn fitted(
    nesting: &[usize],
    declared: &[Dim],
    dims: &BTreeMap<String, usize>,
) -> Option<Vec<usize>> {
    let fixed = |dim: &Dim| if let Dim::Fixed(size) = dim { Some(*size) } else { None };
    if let Some(shape) = declared.iter().map(fixed).collect::<Option<Vec<usize>>>()
        && nesting == [shape.iter().fold(1, |len: usize, &size| len.saturating_mul(size))]
    {
        return Some(shape);
    }
    let mut shape = nesting.to_vec();
    // An empty list cannot show the axes inside it.
    if nesting.last() == Some(&0) {
        shape.extend(declared.iter().skip(nesting.len()).map(|dim| match dim {
            Dim::Fixed(size) => *size,
            Dim::Named(name) => dims.get(name).copied().unwrap_or(0),
        }));
    }
    let agrees = |(&size, dim)| fixed(dim).is_none_or(|fixed| fixed == size);
    (shape.len() == declared.len() && shape.iter().zip(declared).all(agrees)).then_some(shape)
}

fn float(item: Item, dtype: DType) -> Result<f64> {
    let number = item.number()?;
    let stored = Array::scalar(dtype, number).numbers::<f64>()[0];
    if number.is_finite() && !stored.is_finite() {
        return Err(item.expected(&format!("a number that fits {dtype}")));
    }
    if item.as_integer::<i128>().is_some_and(|integer| integer != stored as i128) {
        return Err(item.expected(&format!("a float, or an integer that {dtype} holds exactly")));
    }
    Ok(number)
}

fn integer(item: Item, dtype: DType) -> Result<i64> {
    let number = match dtype {
        DType::I4 => item.as_integer().filter(|number| (-8..8).contains(number)),
        DType::U4 => item.as_integer().filter(|number| (0..16).contains(number)),
        DType::I8 => item.as_integer::<i8>().map(i64::from),
        DType::I16 => item.as_integer::<i16>().map(i64::from),
        DType::I32 => item.as_integer::<i32>().map(i64::from),
        DType::U8 => item.as_integer::<u8>().map(i64::from),
        DType::U16 => item.as_integer::<u16>().map(i64::from),
        DType::U32 => item.as_integer::<u32>().map(i64::from),
        // Stored again as u64, it wraps back.
        DType::U64 => item.as_integer::<u64>().map(u64::cast_signed),
        DType::Bool => {
            let bit = item.as_integer().filter(|bit| matches!(bit, 0 | 1));
            let truth = bit.or(item.value.as_bool().map(i64::from));
            return truth.ok_or_else(|| item.expected("true, false, 0 or 1"));
        }
        _ => item.as_integer(),
    };
    number.ok_or_else(|| item.expected(&format!("an integer that fits {dtype}")))
}
