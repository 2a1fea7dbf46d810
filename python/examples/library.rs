//! The CPU time of a reading with no Python, for `benches/python.py`. Standard input has rows of doubles.

use std::io::Read;

use onset::detector::{Detector, Limits};
use onset::network::Definition;
use onset::observation::{Batch, Time};

const BATCH_ROWS: usize = 1024;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (width, mut bytes) = (std::env::args().nth(1).ok_or("give the number of columns")?.parse()?, Vec::new());
    std::io::stdin().read_to_end(&mut bytes)?;
    let values: Vec<f64> = bytes.as_chunks().0.iter().map(|&value| f64::from_ne_bytes(value)).collect();
    let (mut batches, mut times) = (Vec::new(), (0..).map(|second| Time(second * 1_000_000_000)));
    for rows in values.chunks(BATCH_ROWS * width) {
        let mut batch = Batch::default();
        let names: Vec<_> = (0..width).map(|column| batch.add_name(&format!("system/{column}"))).collect();
        for (row, time) in rows.chunks(width).zip(&mut times) {
            names.iter().zip(row).for_each(|(&name, &value)| batch.push(name, value));
            batch.finish_at(time);
        }
        batches.push(batch);
    }
    let (mut detector, start) = (Detector::new(Definition::named("data"), Limits::default(), 0)?, cpu_nanos()?);
    batches.iter().for_each(|batch| _ = detector.observe(batch, None, false));
    println!("{}", (cpu_nanos()? - start) / values.len() as f64);
    Ok(())
}

/// Of this thread, on Linux. So small a network uses no other.
fn cpu_nanos() -> Result<f64, Box<dyn std::error::Error>> {
    Ok(std::fs::read_to_string("/proc/thread-self/schedstat")?.split(' ').next().unwrap_or_default().parse()?)
}
