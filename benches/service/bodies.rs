//! The same noisy readings in each wire format.

use std::fmt::Write;
use std::time::UNIX_EPOCH;

use onset::formats::proto::{self, observation::When};
use onset::formats::remote_write::Version;
use prost::Message;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;

use crate::remote_write::{self, Sample, Series};

const ROUND_MILLIS: i64 = 100;

#[derive(Clone, Copy)]
pub struct Reading {
    pub sensor: usize,
    pub millis: i64,
    pub value: f64,
}

/// Each sensor in turn, ten rounds a second, ending now.
pub fn readings(sensors: usize, count: usize) -> Vec<Reading> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(sensors as u64);
    let start = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 - (count / sensors) as i64 * ROUND_MILLIS;
    let reading = |i| Reading {
        sensor: i % sensors,
        millis: start + (i / sensors) as i64 * ROUND_MILLIS,
        value: (500_000.0 + 20_000.0 * rng.sample::<f64, _>(StandardNormal)).round() / 1e4,
    };
    (0..count).map(reading).collect()
}

fn rounds(readings: &[Reading]) -> impl Iterator<Item = &[Reading]> {
    readings.chunk_by(|a, b| a.millis == b.millis)
}

pub fn line_protocol(readings: &[Reading]) -> Vec<u8> {
    let mut text = String::new();
    for Reading { sensor, millis, value } in readings {
        writeln!(text, "boiler,unit=u{sensor} heat={value} {millis}000000").unwrap();
    }
    text.into()
}

pub fn ndjson(readings: &[Reading]) -> Vec<u8> {
    let mut text = String::new();
    for round in rounds(readings) {
        let pairs: Vec<_> = round.iter().map(|r| format!(r#""u{}/heat":{}"#, r.sensor, r.value)).collect();
        writeln!(text, r#"{{"time":{},"readings":{{{}}}}}"#, round[0].millis as f64 / 1e3, pairs.join(",")).unwrap();
    }
    text.into()
}

pub fn protobuf(readings: &[Reading]) -> Vec<u8> {
    let observation = |round: &[Reading]| proto::Observation {
        when: Some(When::TimeNanos(round[0].millis * 1_000_000)),
        readings: round.iter().map(|r| (format!("u{}/heat", r.sensor), r.value)).collect(),
        ..Default::default()
    };
    proto::Observations { observations: rounds(readings).map(observation).collect(), ..Default::default() }
        .encode_to_vec()
}

/// One column a sensor.
pub fn csv(readings: &[Reading]) -> Vec<u8> {
    let mut text = String::from("time");
    rounds(readings).take(1).flatten().for_each(|r| write!(text, ",u{}", r.sensor).unwrap());
    for round in rounds(readings) {
        write!(text, "\n{}", jiff::Timestamp::from_millisecond(round[0].millis).unwrap()).unwrap();
        round.iter().for_each(|r| write!(text, ",{}", r.value).unwrap());
    }
    text.into()
}

/// Version 1.0, one sample a series as Prometheus sends it, with 100 metrics on each instance.
pub fn remote_write(readings: &[Reading]) -> Vec<u8> {
    let series = |&Reading { sensor, millis, value }: &Reading| Series {
        labels: vec![
            ("__name__", format!("boiler_heat_{}_celsius", sensor % 100)),
            ("instance", format!("unit{}:9100", sensor / 100)),
            ("job", "boilers".into()),
        ],
        samples: vec![Sample { value, millis }],
    };
    remote_write::body(Version::V1, readings.iter().map(series))
}
