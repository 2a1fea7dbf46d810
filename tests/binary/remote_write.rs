//! Bodies of Prometheus's remote write, encoded by prost and not by the code under test.

use indexmap::IndexSet;
use onset::formats::remote_write::Version;
use prost::Message;

pub struct Series {
    /// Sorted by key.
    pub labels: Vec<(&'static str, String)>,
    pub samples: Vec<Sample>,
}

#[derive(Message)]
pub struct Sample {
    #[prost(double, tag = 1)]
    pub value: f64,
    #[prost(int64, tag = 2)]
    pub millis: i64,
}

/// Both versions: they use different field numbers.
#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = 1)]
    v1: Vec<SeriesV1>,
    #[prost(string, repeated, tag = 4)]
    symbols: Vec<String>,
    #[prost(message, repeated, tag = 5)]
    v2: Vec<SeriesV2>,
}

#[derive(Message)]
struct SeriesV1 {
    #[prost(message, repeated, tag = 1)]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct SeriesV2 {
    #[prost(uint32, repeated, tag = 1)]
    labels: Vec<u32>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = 1)]
    key: String,
    #[prost(string, tag = 2)]
    value: String,
}

pub fn body(version: Version, series: impl IntoIterator<Item = Series>) -> Vec<u8> {
    let (mut request, mut symbols) = (Request::default(), IndexSet::from([String::new()]));
    for Series { labels, samples } in series {
        if version == Version::V1 {
            let labels = labels.into_iter().map(|(key, value)| Label { key: key.into(), value }).collect();
            request.v1.push(SeriesV1 { labels, samples });
        } else {
            let words = labels.into_iter().flat_map(|(key, value)| [key.into(), value]);
            let labels = words.map(|word| symbols.insert_full(word).0 as u32).collect();
            request.v2.push(SeriesV2 { labels, samples });
        }
    }
    request.symbols = symbols.into_iter().filter(|_| version == Version::V2).collect();
    snap::raw::Encoder::new().compress_vec(&request.encode_to_vec()).unwrap()
}
