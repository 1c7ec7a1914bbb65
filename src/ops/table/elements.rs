//! Constants, and ops on each element.

use super::entry::table;
use crate::ops::elementwise::{self, arithmetic, predicate, unary, variadic};
use crate::ops::mechanisms::expr::{Binary, Unary};
use crate::ops::{constants, dropout};

table! {
    "constants" {
        Constant: Constant => constants::constant,
        ConstantOfShape: Constant => constants::constant_of_shape,
        Range: Kernel => constants::range,
        Shape: Constant => constants::shape,
        Size: Constant => constants::size,
    }
    "element-wise" {
        Abs: Kernel => |args| unary(args, Unary::Abs),
        Add: Kernel => |args| arithmetic(args, Binary::Add),
        And: Kernel => |args| predicate(args, Binary::And),
        Cast: Kernel => elementwise::cast,
        CastLike: Expands => elementwise::cast_like,
        Clip: Kernel => elementwise::clip,
        Div: Kernel => |args| arithmetic(args, Binary::Div),
        Equal: Kernel => |args| predicate(args, Binary::Equal),
        Erf: Kernel => |args| unary(args, Unary::Erf),
        Exp: Kernel => |args| unary(args, Unary::Exp),
        Gelu: Kernel => elementwise::gelu,
        Greater: Kernel => |args| predicate(args, Binary::Greater),
        GreaterOrEqual: Kernel => |args| predicate(args, Binary::GreaterOrEqual),
        Less: Kernel => |args| predicate(args, Binary::Less),
        LessOrEqual: Kernel => |args| predicate(args, Binary::LessOrEqual),
        Log: Kernel => |args| unary(args, Unary::Log),
        Max: Kernel => |args| variadic(args, Binary::Max),
        Min: Kernel => |args| variadic(args, Binary::Min),
        Mod: Kernel => elementwise::modulo,
        Mul: Kernel => |args| arithmetic(args, Binary::Mul),
        Neg: Kernel => |args| unary(args, Unary::Neg),
        Not: Kernel => |args| unary(args, Unary::Not),
        Or: Kernel => |args| predicate(args, Binary::Or),
        Pow: Kernel => |args| arithmetic(args, Binary::Pow),
        Reciprocal: Kernel => |args| unary(args, Unary::Reciprocal),
        Relu: Kernel => |args| unary(args, Unary::Relu),
        Sigmoid: Kernel => |args| unary(args, Unary::Sigmoid),
        Sqrt: Kernel => |args| unary(args, Unary::Sqrt),
        Sub: Kernel => |args| arithmetic(args, Binary::Sub),
        Sum: Kernel => |args| variadic(args, Binary::Add),
        Tanh: Kernel => |args| unary(args, Unary::Tanh),
        Where: Kernel => elementwise::select,
    }
    "random" {
        Dropout: Kernel => dropout::dropout,
    }
}
