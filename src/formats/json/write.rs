use std::io::{self, Write};

use crate::formats::numbers::SECOND;
use crate::observation::{Batch, Time, When};

/// Writes the observations one a line, so that [`parse`](super::parse) reads them back exactly.
pub fn write(batch: &Batch, out: &mut impl Write) -> io::Result<()> {
    let mut refused = batch.rejected.iter().filter(|rejection| rejection.sensor.is_none()).peekable();
    for (index, (stamp, readings)) in batch.observations().enumerate() {
        let was_refused =
            std::iter::from_fn(|| refused.next_if(|rejection| rejection.observation <= index)).count() > 0;
        if was_refused && readings.is_empty() {
            continue;
        }
        out.write_all(b"{")?;
        match stamp.when {
            When::At(time) => write_time(time, out)?,
            When::Ago(age) => write!(out, r#""age":{},"#, age.as_secs_f64())?,
            When::Now => {}
        }
        out.write_all(br#""readings":{"#)?;
        for (i, reading) in readings.iter().enumerate() {
            out.write_all(if i > 0 { b"," } else { b"" })?;
            serde_json::to_writer(&mut *out, batch.name(reading.name))?;
            out.write_all(b":")?;
            match reading.value.is_infinite() {
                true => write!(out, r#""{}""#, reading.value)?,
                false => serde_json::to_writer(&mut *out, &reading.value)?,
            }
        }
        out.write_all(b"}")?;
        if let Some(origin) = &stamp.origin {
            write_key("source", &origin.source, out)?;
            write_key("sequence", &origin.sequence, out)?;
        }
        stamp.inference.map(|inference| write_key("inference", &inference, out)).transpose()?;
        batch.node_of(readings).map(|node| write_key("node", &node, out)).transpose()?;
        out.write_all(b"}\n")?;
    }
    Ok(())
}

fn write_key(key: &str, value: &impl serde::Serialize, out: &mut impl Write) -> io::Result<()> {
    [",\"", key, "\":"].iter().try_for_each(|part| out.write_all(part.as_bytes()))?;
    Ok(serde_json::to_writer(out, value)?)
}

/// A double would round it.
fn write_time(time: Time, out: &mut impl Write) -> io::Result<()> {
    let (seconds, mut fraction, mut digits) = ((time.0 / SECOND).abs(), (time.0 % SECOND).abs(), 9);
    write!(out, r#""time":{}{seconds}"#, if time.0 < 0 { "-" } else { "" })?;
    if fraction > 0 {
        while fraction % 10 == 0 {
            (fraction, digits) = (fraction / 10, digits - 1);
        }
        write!(out, ".{fraction:0digits$}")?;
    }
    out.write_all(b",")
}
