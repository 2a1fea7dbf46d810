//! Puts any number of readings in time order, in bounded memory. Equal times keep their order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use super::points::Point;
use crate::observation::Time;

/// 32 MiB of them are sorted at once.
pub const RUN_POINTS: usize = 1 << 20;
/// How many of each run are in memory while merging.
const BLOCK_POINTS: usize = 2048;
const POINT_BYTES: usize = 32;

/// Sorted runs. All but the last are in a temporary file.
#[derive(Default)]
pub struct Sorter {
    file: Option<File>,
    runs: Vec<Run>,
    /// The next time in each run that has one, with the run's index.
    heads: BinaryHeap<Reverse<(Time, usize)>>,
}

struct Run {
    block: std::vec::IntoIter<Point>,
    /// The rest, as bytes of the file.
    stored: Range<u64>,
}

impl Sorter {
    /// Takes the points, which follow those given before, out of memory.
    pub fn spill(&mut self, points: &mut Vec<Point>) -> io::Result<()> {
        points.sort_by_key(|point| point.time);
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let start = file.stream_position()?;
        for block in points.chunks(BLOCK_POINTS) {
            file.write_all(block.iter().flat_map(to_words).map(u64::to_le_bytes).collect::<Vec<_>>().as_flattened())?;
        }
        self.runs.push(Run { block: Vec::new().into_iter(), stored: start..file.stream_position()? });
        points.clear();
        Ok(())
    }

    /// Takes the last points.
    pub fn finish(&mut self, mut points: Vec<Point>) -> io::Result<()> {
        points.sort_by_key(|point| point.time);
        self.runs.push(Run { block: points.into_iter(), stored: 0..0 });
        (0..self.runs.len()).try_for_each(|run| self.enter(run))
    }

    /// Appends at least one point, all with the same time. False at the end.
    pub fn next(&mut self, points: &mut Vec<Point>) -> io::Result<bool> {
        let Some(Reverse((time, run))) = self.heads.pop() else { return Ok(false) };
        let block = &mut self.runs[run].block;
        let count = block.as_slice().iter().take(BLOCK_POINTS).take_while(|point| point.time == time).count();
        points.extend(block.take(count));
        self.enter(run).map(|()| true)
    }

    fn enter(&mut self, index: usize) -> io::Result<()> {
        let run = &mut self.runs[index];
        if let Some(file) = self.file.as_mut().filter(|_| run.block.len() == 0 && !run.stored.is_empty()) {
            let mut bytes =
                vec![0; (run.stored.end - run.stored.start).min((BLOCK_POINTS * POINT_BYTES) as u64) as usize];
            file.seek(SeekFrom::Start(run.stored.start))?;
            file.read_exact(&mut bytes)?;
            run.stored.start += bytes.len() as u64;
            let words = bytes.as_chunks().0.as_chunks().0.iter().map(|words| words.map(u64::from_le_bytes));
            run.block = words.map(from_words).collect::<Vec<_>>().into_iter();
        }
        self.heads.extend(run.block.as_slice().first().map(|point| Reverse((point.time, index))));
        Ok(())
    }
}

fn to_words(point: &Point) -> [u64; 4] {
    [point.time.0 as u64, point.line, point.sensor.into(), point.value.to_bits()]
}

fn from_words([time, line, sensor, value]: [u64; 4]) -> Point {
    Point { time: Time(time as i64), line, sensor: sensor as u32, value: f64::from_bits(value) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spilled_runs_merge_as_a_stable_sort() {
        let point =
            |line: u64| Point { time: Time((line * 7919 % 101) as i64 - 50), line, sensor: 3, value: line as f64 };
        let mut all: Vec<Point> = (0..12_000).map(point).collect();
        let mut sorter = Sorter::default();
        sorter.spill(&mut all[..5000].to_vec()).unwrap();
        sorter.spill(&mut all[5000..11_000].to_vec()).unwrap();
        sorter.finish(all[11_000..].to_vec()).unwrap();

        let mut merged = Vec::new();
        while sorter.next(&mut merged).unwrap() {}
        all.sort_by_key(|point| point.time);
        assert!(merged.iter().map(to_words).eq(all.iter().map(to_words)));
    }
}
