//! Dimensions that are written as formulas of others, such as `past + new`.

use std::iter::Peekable;
use std::vec::IntoIter;

/// A longer name is no formula. That bounds the depth of its brackets.
const MAX_FORMULA_BYTES: usize = 256;
const SIGNS: [char; 5] = ['+', '-', '*', '(', ')'];

/// Sums, differences and products of whole numbers and other dimensions.
pub(crate) enum Formula<'a> {
    Number(i128),
    Part(&'a str),
    Sum(Box<[Self; 2]>),
    Difference(Box<[Self; 2]>),
    Product(Box<[Self; 2]>),
}

type Tokens<'a> = Peekable<IntoIter<&'a str>>;

impl<'a> Formula<'a> {
    /// A name such as `batch-size` is a formula only if each of its parts `is_known` as a dimension.
    pub(crate) fn parse(name: &'a str, is_known: impl Fn(&str) -> bool) -> Option<Self> {
        if name.len() > MAX_FORMULA_BYTES || !name.contains(SIGNS) {
            return None;
        }
        let mut tokens = Vec::new();
        for piece in name.split_inclusive(SIGNS) {
            let word = piece.strip_suffix(SIGNS).unwrap_or(piece);
            tokens.extend([word.trim(), &piece[word.len()..]]);
        }
        tokens.retain(|token| !token.is_empty());
        let mut tokens = tokens.into_iter().peekable();
        let formula = Self::sum(&mut tokens)?;
        (tokens.next().is_none() && formula.parts().into_iter().all(is_known)).then_some(formula)
    }

    fn sum(tokens: &mut Tokens<'a>) -> Option<Self> {
        let mut sum = Self::product(tokens)?;
        while let Some(sign) = tokens.next_if(|&token| token == "+" || token == "-") {
            let terms = Box::new([sum, Self::product(tokens)?]);
            sum = if sign == "+" { Self::Sum(terms) } else { Self::Difference(terms) };
        }
        Some(sum)
    }

    fn product(tokens: &mut Tokens<'a>) -> Option<Self> {
        let mut product = Self::factor(tokens)?;
        while tokens.next_if_eq(&"*").is_some() {
            product = Self::Product(Box::new([product, Self::factor(tokens)?]));
        }
        Some(product)
    }

    fn factor(tokens: &mut Tokens<'a>) -> Option<Self> {
        match tokens.next()? {
            "(" => {
                let inner = Self::sum(tokens)?;
                tokens.next_if_eq(&")").map(|_| inner)
            }
            "-" => Some(Self::Difference(Box::new([Self::Number(0), Self::factor(tokens)?]))),
            "+" | "*" | ")" => None,
            word => Some(word.parse().map_or(Self::Part(word), Self::Number)),
        }
    }

    pub(crate) fn parts(&self) -> Vec<&'a str> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Part(name) => vec![name],
            Self::Sum(pair) | Self::Difference(pair) | Self::Product(pair) => {
                pair.iter().flat_map(Self::parts).collect()
            }
        }
    }

    /// It has none while a part has no size.
    pub(super) fn value(&self, size_of: &impl Fn(&str) -> Option<usize>) -> Option<i128> {
        let of = |[left, right]: &[Self; 2], operation: fn(i128, i128) -> i128| {
            Some(operation(left.value(size_of)?, right.value(size_of)?))
        };
        match self {
            Self::Number(number) => Some(*number),
            Self::Part(name) => Some(size_of(name)? as i128),
            Self::Sum(pair) => of(pair, i128::saturating_add),
            Self::Difference(pair) => of(pair, i128::saturating_sub),
            Self::Product(pair) => of(pair, i128::saturating_mul),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Formula;

    #[test]
    fn formulas_follow_from_their_parts_and_other_names_are_left_alone() {
        let size_of = |name: &str| match name {
            "past" => Some(7),
            "x.0" => Some(2),
            _ => None,
        };
        let value = |name| Formula::parse(name, |part| size_of(part).is_some())?.value(&size_of);
        assert_eq!(value("past + x.0"), Some(9));
        assert_eq!(value("past-2*x.0 - 1"), Some(2));
        assert_eq!(value("-(1 - past) * (x.0+1)"), Some(18));
        for name in ["past", "batch-size", "past +", "(past", "past // 2 + 1", "past)"] {
            assert_eq!(value(name), None, "{name}");
        }
    }
}
