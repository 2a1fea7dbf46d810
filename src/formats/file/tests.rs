use std::sync::Mutex;

use super::*;
use crate::formats::testing::shown;

#[derive(Default)]
struct Notes(Mutex<String>);

impl Listener for Notes {
    fn note(&self, note: &str) {
        *self.0.lock().unwrap() += &format!("{note}\n");
    }
}

/// What came of reading some files.
#[derive(Debug)]
pub struct Read {
    pub chunks: Vec<Chunk>,
    pub observations: Vec<String>,
    pub notes: String,
}

pub fn read_files(contents: &[&[u8]], options: Options) -> Result<Read, String> {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<PathBuf> = (0..contents.len()).map(|i| folder.path().join(i.to_string())).collect();
    paths.iter().zip(contents).for_each(|(path, bytes)| std::fs::write(path, bytes).unwrap());
    let notes = Arc::new(Notes::default());
    let chunks = Files::open(&paths, options, notes.clone()).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chunks = chunks.map_err(|error| error.error.to_string())?;
    let observations = chunks.iter().flat_map(|chunk| shown(&chunk.batch)).collect();
    Ok(Read { chunks, observations, notes: notes.0.lock().unwrap().clone() })
}

pub fn read(text: &str) -> Read {
    read_files(&[text.as_bytes()], Options::default()).unwrap_or_else(|error| panic!("{error}, in:\n{text}"))
}

pub fn refusal(text: &str) -> String {
    read_files(&[text.as_bytes()], Options::default()).unwrap_err()
}

#[test]
fn json_as_it_is_saved() {
    for text in [
        r#"{"time": 1767225600, "readings": {"x": 1}}~~{"time": 1767225601, "by": "me", "readings": {"x": 2}}"#,
        r#"// by hand~[~ {"time": 1767225600000,~  "readings": {"x": 1}},
            {"time": "2026-01-01 00:00:01", "readings": {"x": 2}}~]"#,
        r#"{"timestamp": 1767225601000, "x": 2, "note": "b"}~{"x": 1, "timestamp": 1767225600000}~"#,
        r#"[{"name": "x", "value": 1, "ts": 1767225600}, {"name": "x", "value": 2, "ts": 1767225601}]"#,
    ] {
        assert_eq!(read(&text.replace('~', "\r\n")).observations, ["1767225600 x=1", "1767225601 x=2"], "{text}");
    }
}

#[test]
fn long_files_are_cut_between_observations() {
    let json = |i| format!("{{\"readings\": {{\"a}}\": {i}}},\n \"time\": {i}}}\n");
    let influx = |i| format!("m s=\"two\nlines\",a={i} {i}\n");
    for (item, name) in [(&json as &dyn Fn(u64) -> String, "a}"), (&influx, "m/a")] {
        let read = read(&(0..30_000).map(item).collect::<String>());
        assert!(read.chunks.len() > 2);
        assert!(read.observations.into_iter().eq((0..30_000).map(|i| format!("{i} {name}={i}"))));
        assert!(read.chunks.iter().flat_map(|chunk| &chunk.places).map(|place| place.line).eq((1..60_000).step_by(2)));
    }
}

#[test]
fn a_broken_line_is_named() {
    let good = "{\"readings\": {\"x\": 1}}\n".repeat(20_000);
    assert!(
        refusal(&format!("{good}{{\"readings\": {{\"x\": oops}}}}\n{good}")).starts_with("line 20001: invalid JSON")
    );
    assert_eq!(refusal("\n# nothing\n"), "there is no data in it");
}

#[test]
fn byte_order_marks_and_stray_bytes() {
    let utf16: Vec<u8> = "\u{feff}time\tx °C\r\n1\t2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let observations = |bytes| read_files(&[bytes], Options::default()).unwrap().observations;
    assert_eq!(observations(&utf16), ["1 x °C=2"]);
    assert_eq!(observations(b"time,x \xb0C\n1,2\n"), ["1 x \u{fffd}C=2"]);
}

#[test]
fn files_are_merged_by_time() {
    let files: [&[u8]; 3] = [b"time,a\n5,1\n6,1\n", b"time,a\n1,2\n3,2\n", b"m b=3 2\nm b=3 5\n"];
    let read = read_files(&files, Options::default()).unwrap();
    assert_eq!(read.observations, ["1 a=2", "2 m/b=3", "3 a=2", "5 a=1", "5 m/b=3", "6 a=1"]);
}

#[test]
fn a_file_carries_on_from_the_one_before() {
    let both = |a: &str, b: &str| read_files(&[a.as_bytes(), b.as_bytes()], Options::default()).unwrap();
    assert_eq!(both("x\n5\n6\n", "x\n7\n").observations, ["0 x=5", "1 x=6", "2 x=7"]);
    assert_eq!(both("date,x\n01/31/1970,1\n", "date,x\n02/01/1970,2\n").observations, ["2592000 x=1", "2678400 x=2"]);
    assert!(both("time,x\n1,1\n3,1\n", "time,x\n2,9\n").notes.contains("overlap"));
}
