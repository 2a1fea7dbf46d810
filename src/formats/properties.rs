//! What holds for any input. Raise `PROPTEST_CASES` and set `PROPTEST_RNG_SEED` to fuzz.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::file::Options;
use super::file::tests::read_files;
use super::remote_write::{self, Version};
use super::testing::shown;
use super::{influx, json, mqtt, otlp, protobuf};
use crate::observation::{Batch, NameId, Naming, Time};

const JSON: &str = r#"[{"time": "2026-01-01T00:00:00Z", "readings": {"a\u00e9": 1.5e3, "b": null}, "node": "n"},
    {"age": 1, "source": "s", "sequence": 2, "readings": {"c": [true, {"d": NaN}]}}]"#;
const LINES: &str = "m\\ x,b=2,a=\\,1 f=1.5,g=2i,s=\"x\\\"\ny\",h=t 1767225600000000000\n# c\nm f=-1e3\n";
const TABLES: [&str; 7] = [
    "T\n\ntime,a,b\n,kW,m\n2026-01-13T00:00:00.5+01:00,1.5 kW,\"1,234\"\n2026-01-13T01:00:00Z,900 W,(2)\nSum,2\n",
    "Date;Time;Name;Value\r\n25.10.2026;02:30;x;1,5\r\n25.10.2026;02:30;y;2\r\n25.10.2026;02:00;x;1.234,5\r\n",
    "#group,false\n,result,_time,_value,_field\n,,2026-01-13,1,a\n\n,result,_value,_time,tag\n,,2,2026-01-14,b\n",
    "# YY MM DD hh a\n26 01 13 23 1\n26 01 14 00 2\n",
    "date,00:00,08:00,16:00\n1/13/26,1,2,3\nJan 14 2026 3:00 PM,4,5,6\n",
    "Time (ms)\tid\tx\n0\t1\ton\n0\t2\toff\n23:59:59\t1\t3\n",
    "{\"ts\": 1767225600, \"a\": {\"b\": 1}}\n{\"ts\": 1767225601, \"c\": \"x\"}\n",
];

fn config() -> ProptestConfig {
    let default = ProptestConfig::default();
    let rng_seed = if default.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { default.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..default }
}

/// One of the samples, with a few stretches replaced by bytes that mean something to some reader.
fn damaged(samples: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    const PIECES: &str = "~\"~\\~,~;~ ~\n~\r~\t~=~:~-~.~/~#~{~}~[~0~é~\u{a0}~e999~99999999999999999999~9999~time";
    let piece = prop_oneof![
        4 => select(PIECES.split('~').map(Vec::from).collect::<Vec<_>>()),
        1 => prop::collection::vec(any::<u8>(), 1..4),
    ];
    let edits = prop::collection::vec((any::<Index>(), 0..6usize, piece), 0..6);
    (select(samples), edits).prop_map(|(mut bytes, edits)| {
        for (at, length, piece) in edits {
            let start = at.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + length), piece);
        }
        bytes
    })
}

fn bodies() -> Vec<Vec<u8>> {
    let series = [("__name__=a_total instance=h/{ k=\"v", 1, &[(1, 2.0), (2, 3.0)][..])];
    let writes = [Version::V1, Version::V2].map(|version| remote_write::tests::message(version, &series));
    let binary = protobuf::encode(&json::parse(JSON.as_bytes()).unwrap());
    let points = otlp::tests::point(
        1,
        2,
        serde_json::json!({"count": 1, "attributes": [{"key": "k", "value": {"intValue": 1}}]}),
    );
    let export = otlp::tests::request(serde_json::json!([{"name": "m", "summary": {"dataPoints": points}}]));
    let gateway = r#"{"values": [{"id": "a", "v": 1, "q": true, "t": 1767225600000}, {"name": "b", "x": [1]}]}"#;
    [
        JSON.into(),
        LINES.into(),
        TABLES[6].into(),
        gateway.into(),
        binary,
        otlp::tests::as_protobuf(&export),
        export.into(),
    ]
    .into_iter()
    .chain(writes)
    .collect()
}

fn check(batch: &Batch) {
    assert_eq!(batch.observations().map(|(_, readings)| readings.len()).sum::<usize>(), batch.readings().len());
    for id in batch.readings().iter().map(|reading| reading.name).chain(batch.ended.iter().map(|&(name, _)| name)) {
        assert!(!batch.describe(id).node.is_empty());
    }
}

fn files() -> Vec<Vec<u8>> {
    TABLES.iter().chain(&[JSON, LINES]).map(|&text| text.into()).collect()
}

fn batches() -> impl Strategy<Value = Batch> {
    let readings = prop::collection::vec((".{1,5}", any::<f64>()), 1..4);
    prop::collection::vec((-i64::MAX.., readings), 1..5).prop_map(|rows| {
        let mut batch = Batch::default();
        for (nanos, readings) in rows {
            for (name, value) in readings {
                let name = batch.add_name(&name);
                batch.push(name, value);
            }
            batch.finish(Time(nanos).into());
        }
        batch
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_body_gives_a_sound_batch_or_an_error(body in damaged(bodies())) {
        let snappy = snap::raw::Encoder::new().compress_vec(&body).unwrap();
        let writes = [(&snappy, Version::V1), (&snappy, Version::V2), (&body, Version::V1)];
        let writes = writes.map(|(body, version)| remote_write::parse(body, version, 1 << 20).map(|write| write.batch));
        let lines = influx::parse(&body, Default::default());
        let others = [json::parse(&body), protobuf::parse(&body), lines, mqtt::parse("t", &body)];
        let export = |encoding| otlp::Streams::default().parse("n", &body, encoding).map(|export| export.batch);
        let exports = [otlp::Encoding::Protobuf, otlp::Encoding::Json].map(export);
        others.into_iter().chain(writes).chain(exports).flatten().for_each(|batch| check(&batch));
    }

    #[test]
    fn any_file_gives_sound_chunks_or_an_error(bytes in damaged(files())) {
        let timezone = jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").ok();
        let read = read_files(&[&bytes], Options { timezone, ..Options::default() });
        for chunk in read.iter().flat_map(|read| &read.chunks) {
            check(&chunk.batch);
            prop_assert_eq!(chunk.places.len(), chunk.batch.observations().len());
        }
    }

    #[test]
    fn what_is_written_is_read_back(batch in batches()) {
        let mut text = Vec::new();
        json::write(&batch, &mut text).unwrap();
        for copy in [json::parse(&text).unwrap(), protobuf::parse(&protobuf::encode(&batch)).unwrap()] {
            prop_assert_eq!(shown(&copy), shown(&batch));
            prop_assert!(copy.observations().map(|o| o.0).eq(batch.observations().map(|o| o.0)));
        }
    }

    #[test]
    fn line_protocol_keeps_any_tag(key in "[a-c ,=/é\"]{1,6}", value in "[a-c ,=/é\"]{1,6}") {
        let escaped = |text: &str| text.replace(' ', "\\ ").replace(',', "\\,").replace('=', "\\=");
        let line = format!("m,z=1,{0}={1} {1}=1", escaped(&key), escaped(&value));
        let batch = influx::parse(line.as_bytes(), Default::default()).unwrap();
        let labels = Naming::Influx.describe(batch.name(NameId(0))).labels;
        prop_assert!(labels.contains(&(key, value.clone())) && labels.contains(&("field".into(), value)));
    }
}
