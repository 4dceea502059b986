//! Thrift messages as trees of values.
//!
//! With no generated structs, a storage descriptor of any Hive version goes back into a new
//! partition with every field that it came with.

use std::collections::BTreeMap;
use std::io::Read;

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier,
    TMapIdentifier, TMessageIdentifier, TMessageType, TOutputProtocol, TType,
    verify_expected_sequence_number, verify_expected_service_call,
};
use thrift::{ApplicationErrorKind, ProtocolErrorKind, TConfiguration, new_protocol_error};

use crate::catalog::complaint;
use crate::model::{Error, Result};

/// A table of 4,096 commented columns, with Spark's copy of them, is about 1 MiB and 20,000 values.
pub const REPLY_BYTES_MAX: usize = 8 << 20;
const VALUES_MAX: usize = 200_000;
const DEPTH_MAX: usize = 32;

pub type Fields = BTreeMap<i16, Value>;

#[derive(Clone, Debug)]
pub enum Value {
    /// A missing field, or one of a type that the metastore's tables do not use.
    Absent,
    Bool(bool),
    I32(i32),
    Text(String),
    Record(Fields),
    List(TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Option<&str>> for Value {
    fn from(text: Option<&str>) -> Self {
        text.map_or(Self::Absent, Self::from)
    }
}

/// The accessors treat a value of another type as an empty one.
impl Value {
    pub fn record(fields: impl IntoIterator<Item = (i16, Self)>) -> Self {
        Self::Record(fields.into_iter().collect())
    }

    pub fn records(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(TType::Struct, items.into_iter().collect())
    }

    pub fn texts<'a>(items: impl IntoIterator<Item = &'a str>) -> Self {
        Self::List(TType::String, items.into_iter().map(Self::from).collect())
    }

    pub fn text_map(pairs: &[(&str, &str)]) -> Self {
        let pairs = pairs.iter().map(|&(key, value)| (key.into(), value.into()));
        Self::Map(TType::String, TType::String, pairs.collect())
    }

    pub fn field(&self, id: i16) -> &Self {
        match self {
            Self::Record(fields) => fields.get(&id).unwrap_or(&Self::Absent),
            _ => &Self::Absent,
        }
    }

    pub fn with_field(&self, id: i16, value: Self) -> Self {
        let mut copy = self.clone();
        if let Self::Record(fields) = &mut copy {
            fields.insert(id, value);
        }
        copy
    }

    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(_, items) = self { items } else { &[] }
    }

    pub fn text_pairs(&self) -> BTreeMap<&str, &str> {
        let pairs = if let Self::Map(_, _, pairs) = self { pairs.as_slice() } else { &[] };
        pairs.iter().map(|(key, value)| (key.text(), value.text())).collect()
    }

    fn kind(&self) -> Option<TType> {
        match self {
            Self::Absent => None,
            Self::Bool(_) => Some(TType::Bool),
            Self::I32(_) => Some(TType::I32),
            Self::Text(_) => Some(TType::String),
            Self::Record(_) => Some(TType::Struct),
            Self::List(..) => Some(TType::List),
            Self::Map(..) => Some(TType::Map),
        }
    }

    /// The binary protocol marks the end of nothing but a record.
    fn write(&self, out: &mut impl TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Absent => Ok(()),
            Self::Bool(value) => out.write_bool(*value),
            Self::I32(value) => out.write_i32(*value),
            Self::Text(value) => out.write_string(value),
            Self::Record(fields) => {
                for (id, value) in fields {
                    let Some(kind) = value.kind() else { continue };
                    out.write_field_begin(&TFieldIdentifier::new("", kind, *id))?;
                    value.write(out)?;
                }
                out.write_field_stop()
            }
            Self::List(kind, items) => {
                out.write_list_begin(&TListIdentifier::new(*kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(out))
            }
            Self::Map(keys, values, pairs) => {
                out.write_map_begin(&TMapIdentifier::new(*keys, *values, pairs.len() as i32))?;
                pairs.iter().try_for_each(|(key, value)| key.write(out).and(value.write(out)))
            }
        }
    }
}

pub fn write_call(method: &str, sequence: i32, arguments: &Value) -> Result<Vec<u8>> {
    let mut out = TBinaryOutputProtocol::new(Vec::new(), true);
    out.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, sequence))
        .and_then(|()| arguments.write(&mut out))
        .map_err(classify)?;
    Ok(out.transport)
}

/// Gives field 0 for a result, another for a declared exception, and none for `void`.
pub fn read_reply(input: impl Read, method: &str, sequence: i32) -> Result<Fields> {
    let limits = TConfiguration::builder().max_string_size(Some(REPLY_BYTES_MAX)).build();
    let input = input.take(REPLY_BYTES_MAX as u64);
    let protocol = TBinaryInputProtocol::with_config(input, true, limits.map_err(classify)?);
    let mut reader = Reader { protocol, values: 0 };
    reader.reply(method, sequence).map_err(|error| match reader.protocol.transport.limit() {
        0 => Error::suspect(format!("the reply is over {} MiB", REPLY_BYTES_MAX >> 20)),
        _ => classify(error),
    })
}

fn classify(error: thrift::Error) -> Error {
    match error {
        thrift::Error::Transport(error) => Error::retry(error.message),
        thrift::Error::Application(error) if error.kind == ApplicationErrorKind::UnknownMethod => {
            Error::config(complaint(&error.message))
                .hint("give the port of a metastore of Hive 2.3 or later, not of HiveServer2")
        }
        thrift::Error::Application(error) => Error::retry(complaint(&error.message)),
        thrift::Error::Protocol(error) => {
            Error::suspect(format!("not a metastore's reply: {}", complaint(&error.message)))
                .hint("check the port, and compare hive.metastore.sasl.enabled here and there")
        }
        thrift::Error::User(error) => Error::suspect(error.to_string()),
    }
}

struct Reader<P> {
    protocol: P,
    values: usize,
}

impl<P: TInputProtocol> Reader<P> {
    fn reply(&mut self, method: &str, sequence: i32) -> thrift::Result<Fields> {
        let header = self.protocol.read_message_begin()?;
        if header.message_type == TMessageType::Exception {
            let error = thrift::Error::read_application_error_from_in_protocol(&mut self.protocol)?;
            return Err(error.into());
        }
        verify_expected_service_call(method, &header.name)?;
        verify_expected_sequence_number(sequence, header.sequence_number)?;
        self.fields(0)
    }

    fn fields(&mut self, depth: usize) -> thrift::Result<Fields> {
        let mut fields = Fields::new();
        loop {
            let field = self.protocol.read_field_begin()?;
            if field.field_type == TType::Stop {
                return Ok(fields);
            }
            fields.insert(field.id.unwrap_or(0), self.value(field.field_type, depth + 1)?);
        }
    }

    fn value(&mut self, kind: TType, depth: usize) -> thrift::Result<Value> {
        self.values += 1;
        if self.values > VALUES_MAX || depth > DEPTH_MAX {
            let limits = format!("over {VALUES_MAX} values or {DEPTH_MAX} levels");
            return Err(new_protocol_error(ProtocolErrorKind::SizeLimit, limits));
        }
        Ok(match kind {
            TType::Bool => Value::Bool(self.protocol.read_bool()?),
            TType::I32 => Value::I32(self.protocol.read_i32()?),
            TType::String => {
                Value::Text(String::from_utf8_lossy(&self.protocol.read_bytes()?).into_owned())
            }
            TType::Struct => Value::Record(self.fields(depth)?),
            TType::List => {
                let TListIdentifier { element_type, size } = self.protocol.read_list_begin()?;
                let items = (0..size).map(|_| self.value(element_type, depth + 1));
                Value::List(element_type, items.collect::<thrift::Result<_>>()?)
            }
            TType::Map => {
                let map = self.protocol.read_map_begin()?;
                let [keys, values] =
                    [map.key_type, map.value_type].map(|k| k.unwrap_or(TType::Stop));
                let pair = |_| Ok((self.value(keys, depth + 1)?, self.value(values, depth + 1)?));
                Value::Map(keys, values, (0..map.size).map(pair).collect::<thrift::Result<_>>()?)
            }
            other => self.protocol.skip(other).map(|()| Value::Absent)?,
        })
    }
}
