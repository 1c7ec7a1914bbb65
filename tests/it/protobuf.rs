//! Writing protobuf, for the ONNX models of the tests and of the accuracy bench.

/// A protobuf message, written a field at a time.
#[derive(Clone, Default)]
pub struct Message(Vec<u8>);

impl Message {
    fn varint(mut self, value: u64) -> Self {
        self.0.push(value as u8 & 0x7f | u8::from(value > 0x7f) << 7);
        if value > 0x7f { self.varint(value >> 7) } else { self }
    }

    pub fn number(self, tag: u64, value: i64) -> Self {
        self.varint(tag << 3).varint(value as u64)
    }

    pub fn field(self, tag: u64, bytes: impl AsRef<[u8]>) -> Self {
        let Self(start) = self.varint(tag << 3 | 2).varint(bytes.as_ref().len() as u64);
        Self([&start, bytes.as_ref()].concat())
    }

    pub fn each(self, tag: u64, all: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        all.into_iter().fold(self, |message, one| message.field(tag, one))
    }

    pub fn attribute(self, name: &str, kind: i64, value: Self) -> Self {
        self.field(5, value.field(1, name).number(20, kind))
    }

    pub fn int(self, name: &str, value: i64) -> Self {
        self.attribute(name, 2, Self::default().number(3, value))
    }

    pub fn ints(self, name: &str, values: &[i64]) -> Self {
        self.attribute(name, 7, values.iter().fold(Self::default(), |list, &n| list.number(8, n)))
    }

    pub fn body(self, name: &str, graph: Self) -> Self {
        self.attribute(name, 5, Self::default().field(6, graph))
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
