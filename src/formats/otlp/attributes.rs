//! Attributes as labels.

use std::borrow::Cow;

use crate::formats::Error;
use crate::formats::limits::MAX_NESTING;
use crate::formats::protobuf::wire::{Fields, Value, invalid};
use crate::network::MAX_NAME_BYTES;

/// The starts of the keys that describe a resource and do not tell it from others. Left in a name, a new version or a
/// new address would make a new sensor.
const DESCRIPTIVE: &str = "telemetry. os. service.version process.runtime. process.command process.executable.path \
    process.owner process.parent_pid process.creation host.arch host.ip host.mac host.cpu. host.type host.image. \
    container.image. container.command k8s.pod.ip k8s.pod.start_time vcs. webengine. browser.";

pub type Attributes<'a> = Vec<(&'a str, Cow<'a, str>)>;

/// Those in the repeated `KeyValue` field of `message` that have a value.
pub fn read(message: Fields<'_>, field: u64) -> Result<Attributes<'_>, Error> {
    let mut attributes = Vec::new();
    message.each(field, |pair| {
        attributes.extend(Some(key_value(pair, 0)?).filter(|(_, value)| !value.is_empty()));
        match attributes.len() {
            ..MAX_NAME_BYTES => Ok(()),
            _ => Err(Error::Malformed(format!("a point or a resource has over {MAX_NAME_BYTES} attributes"))),
        }
    })?;
    Ok(attributes)
}

fn key_value(pair: Fields<'_>, depth: usize) -> Result<(&str, Cow<'_, str>), Error> {
    let value = pair.last(2)?.map_or(Ok(Fields::default()), Value::message)?;
    Ok((pair.last(1)?.map_or(Ok(""), Value::text)?, text(value, depth)?))
}

/// An `AnyValue`.
fn text(mut any: Fields<'_>, depth: usize) -> Result<Cow<'_, str>, Error> {
    if depth > MAX_NESTING {
        return Err(invalid("an attribute nests too deep"));
    }
    Ok(match any.next()? {
        Some((1, value)) => value.text()?.into(),
        Some((2, value)) => (value.integer()? != 0).to_string().into(),
        Some((3, value)) => value.integer()?.cast_signed().to_string().into(),
        Some((4, value)) => value.double()?.to_string().into(),
        Some((kind @ (5 | 6), list)) => {
            let mut joined = String::new();
            list.message()?.each(1, |item| {
                let (key, value) = if kind == 5 { ("", text(item, depth + 1)?) } else { key_value(item, depth + 1)? };
                joined.extend([
                    if joined.is_empty() { "" } else { "," },
                    key,
                    if kind == 5 { "" } else { "=" },
                    &value,
                ]);
                Ok(())
            })?;
            joined.into()
        }
        Some((7, bytes)) => bytes.message()?.0.escape_ascii().to_string().into(),
        _ => "".into(),
    })
}

/// What some metrics come from.
pub struct Resource<'a> {
    /// The service, or else the host.
    pub node: String,
    /// Those that tell it from others on its node.
    pub attributes: Attributes<'a>,
}

impl<'a> Resource<'a> {
    pub fn read(resource: Fields<'a>) -> Result<Self, Error> {
        let mut attributes = read(resource, 1)?;
        attributes.retain(|(key, _)| !DESCRIPTIVE.split(' ').any(|start| key.starts_with(start)));
        let mut take = |wanted| attributes.iter().position(|(key, _)| *key == wanted).map(|i| attributes.remove(i).1);
        let node = match (take("service.namespace"), take("service.name")) {
            (Some(namespace), Some(name)) => format!("{namespace}/{name}"),
            (_, name) => name.or_else(|| take("host.name")).unwrap_or("unknown_service".into()).into_owned(),
        };
        Ok(Self { node, attributes })
    }
}
