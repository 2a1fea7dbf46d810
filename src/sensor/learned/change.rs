//! Works out what changed and when, by fitting a step or a ramp to the recent readings.

use serde::{Deserialize, Serialize};

use super::channel::{Against, Channel};
use super::lanes::{BASELINE, LANES, Lanes, WINDOWS, median};
use super::recent::Block;
use super::stream::{Reading, Stream};
use crate::observation::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    #[default]
    Level,
    Spread,
    Slope,
    Stuck,
}

/// What moved, from what to what, and since when. For a spread these are standard deviations, and otherwise levels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub since: Time,
    pub kind: ChangeKind,
    pub before: f64,
    pub after: f64,
}

/// A change, with what is needed to follow it.
pub struct Finding {
    pub change: Change,
    /// Whether levels here are net of the season.
    pub is_seasonal: bool,
    /// The level before it, in the sensor's units, and the readings that this rests on.
    pub level: f64,
    pub support: u32,
    /// What the season expected just before it.
    pub seasonal: f64,
    /// How far the level has moved, and the standard deviation since, in the sensor's units.
    pub shift: f64,
    pub deviation: f64,
    pub readings: u32,
}

/// The standard deviation of independent Gaussian noise whose mean step is 1.
const DEVIATION_PER_STEP: f64 = 0.886;

/// Recent readings, newest first.
struct Series {
    blocks: Vec<(Block, u32)>,
}

/// The best place to split a series in two.
#[derive(Clone, Copy, Default)]
struct Split {
    /// The number of blocks after it.
    at: usize,
    /// The sum of squares that it explains.
    gain: f64,
}

impl Series {
    fn readings(&self, blocks: std::ops::Range<usize>) -> u32 {
        self.blocks[blocks].iter().map(|&(_, length)| length).sum()
    }

    fn mean(&self, blocks: std::ops::Range<usize>, of: impl Fn(&Block) -> f64) -> f64 {
        let readings = f64::from(self.readings(blocks.clone()));
        self.blocks[blocks].iter().map(|(block, length)| of(block) * (f64::from(*length) / readings)).sum()
    }

    /// By least squares, among changes in the direction of `sign`. `shape` is a change's size at so many readings
    /// after it began.
    fn split(&self, of: impl Fn(&Block) -> f64, sign: f64, shape: fn(f64) -> f64) -> Split {
        let all = 0..self.blocks.len();
        let (mean, total) = (self.mean(all.clone(), &of), f64::from(self.readings(all.clone())));
        let fit = |at: usize| {
            let (mut elapsed, mut sum, mut squares, mut product) = (0.0, 0.0, 0.0, 0.0);
            for (block, length) in self.blocks[..at].iter().rev() {
                let length = f64::from(*length);
                let x = shape(elapsed + (length + 1.0) / 2.0);
                (elapsed, sum, squares) = (elapsed + length, sum + x * length, squares + x * x * length);
                product += x * (of(block) - mean) * length;
            }
            Split { at, gain: (product * sign).max(0.0).powi(2) / (squares - sum * sum / total) }
        };
        all.skip(1)
            .map(fit)
            .fold(Split { at: 1, gain: 0.0 }, |best, next| if next.gain > best.gain { next } else { best })
    }
}

/// The lane whose contrast stands out most, and by how much, with its sign.
fn strongest(channel: &Channel, floor: Lanes, lanes: std::ops::Range<usize>) -> (usize, f32) {
    // A contrast that has often been as large is less remarkable than its usual size makes it look.
    let size = channel.size(Against::Baseline, floor).fast_max(channel.record(2) / 5.0);
    let (near, far) = (channel.contrast(Against::Baseline) / size, channel.score(Against::LongRun, floor));
    let scores = (near.abs().simd_gt(far.abs() * 0.8) | (far * near).simd_le(Lanes::ZERO)).select(near, far * 0.8);
    lanes.map(|lane| (lane, scores.as_array()[lane])).max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).unwrap_or_default()
}

impl Finding {
    /// If it only leads back from an excursion that raised nothing: the level at which the stream has mostly been.
    pub fn level_regained(&self, stream: &Stream) -> Option<f64> {
        let fitter = Fitter { stream, is_seasonal: self.is_seasonal };
        let blocks = stream.recent.blocks(self.readings + 128);
        let earlier = blocks.iter().filter(|(block, _)| block.start < self.change.since);
        let earlier = earlier.flat_map(|(block, length)| std::iter::repeat_n(fitter.net(block), *length as usize));
        let usual = median(earlier.clone())?;
        let reach = (self.level - usual).abs() / 3.0;
        let lately = |level: f64| earlier.clone().filter(|value| (value - level).abs() < reach).count();
        let ever = |level: f64| {
            let (value, reach) = (stream.frame.inner(level + self.seasonal), stream.frame.inner_length(reach));
            stream.sample.company(value as f32, 1.0, 0.0, reach as f32).within_wide
        };
        let is_regained = reach > stream.frame.outer_length(stream.scale())
            && (self.level + self.shift - usual).abs() < 2.0 * reach
            && lately(usual) > 2 * lately(self.level)
            && ever(usual) >= ever(self.level);
        (is_regained && self.change.kind != ChangeKind::Spread).then_some(usual)
    }

    /// The likeliest change in the stream's recent readings.
    pub fn of(stream: &Stream) -> Self {
        let is_seasonal = stream.is_seasonal();
        let channel = if is_seasonal { stream.residual() } else { &stream.level };
        let (lane, score) = strongest(channel, stream.floor(), 0..LANES);
        let (spread_lane, spread_score) = strongest(&stream.spread, Stream::floor_of(1.0), 3..LANES);
        // Never from before the averages last began, as that was another change.
        let series = |lane: usize| {
            let readings = ((2.0 * BASELINE * WINDOWS[lane]) as u32 + 16).min(stream.unbroken.max(2));
            let mut blocks = stream.recent.blocks(readings);
            let newest = Block { start: stream.now.time, value: stream.now.value, ..Block::default() };
            blocks.resize(blocks.len().max(2), (newest, 1));
            Series { blocks }
        };
        let fitter = Fitter { stream, is_seasonal };

        // The reading that waits may have raised the alarm all by itself.
        let leap = (stream.waiting.inner - stream.now.inner) as f32;
        let usual = channel.size(Against::Baseline, stream.floor()).as_array()[0].max(stream.scale());
        if leap.abs() > 3.0 * usual * score.abs().max(3.0) {
            let mut series = series(1);
            fitter.add_waiting(&mut series);
            return fitter.finding(&series, 1, ChangeKind::Level);
        }

        let steps = series(spread_lane);
        let log_step = |block: &Block| libm::log(f64::from(block.step + 0.3 * stream.scale()));
        let at = steps.split(log_step, spread_score.signum().into(), |_| 1.0).at;
        let [before, after] = [at..steps.blocks.len(), 0..at].map(|part| steps.mean(part, |block| block.step.into()));
        // One large step is a change of level. More noise makes the level's contrasts larger too.
        let growth = libm::exp(steps.mean(0..at, log_step) - steps.mean(at..steps.blocks.len(), log_step));
        let growth = if steps.readings(0..at) >= 4 { growth.max(1.0) as f32 } else { 1.0 };
        let run = stream.repeats.run;
        let is_stuck = run >= 3 && run as f32 > stream.repeats.record_at(stream.now.inner as f32) && before > 0.0;
        if is_stuck && (spread_score < 0.0 && (is_seasonal || score.abs() < 2.0 * spread_score.abs())) {
            let at = (1..steps.blocks.len()).take_while(|&at| steps.readings(0..at) <= run).last().unwrap_or(1);
            let mut finding = fitter.finding(&steps, at, ChangeKind::Stuck);
            finding.change.after = stream.now.value;
            return finding;
        }
        let moved = channel.slow().as_array()[2].abs();
        // A few steps that were picked for being large, a jump among them, overstate the noise.
        let noise = stream.scale().max(if steps.readings(0..at) >= 10 { after as f32 } else { 0.0 });
        let has_jumped = moved > 3.0 * noise && ((stream.waiting.inner - stream.now.inner) as f32).abs() < moved / 2.0;
        // A cycle that runs on past its usual turn also has smaller steps.
        let has_left =
            after < before && stream.range.excess(stream.levels(), score > 0.0, 0).as_array()[3] > stream.scale();
        if !has_jumped
            && !has_left
            && spread_score.abs() > score.abs() / growth
            && steps.readings(0..at) >= 4
            && before != after
        {
            let mut finding = fitter.finding(&steps, at, ChangeKind::Spread);
            let deviation = |step: f64| stream.frame.outer_length((step * DEVIATION_PER_STEP) as f32);
            (finding.change.before, finding.change.after) = (deviation(before), deviation(after));
            return finding;
        }
        fitter.level_change(series(lane), lane, score.signum().into())
    }
}

struct Fitter<'a> {
    stream: &'a Stream,
    is_seasonal: bool,
}

impl Fitter<'_> {
    /// In the stream's units, above its newest value.
    fn level(&self, block: &Block) -> f64 {
        let seasonal = if self.is_seasonal { block.seasonal } else { 0.0 };
        self.stream.frame.inner_length(block.value - self.stream.now.value) - f64::from(seasonal)
    }

    /// In the sensor's units, less the season.
    fn net(&self, block: &Block) -> f64 {
        let seasonal = if self.is_seasonal { self.stream.frame.outer_length(block.seasonal) } else { 0.0 };
        (block.value - seasonal).clamp(f64::MIN, f64::MAX)
    }

    fn add_waiting(&self, series: &mut Series) {
        let Reading { time: start, value, declared, inner } = self.stream.waiting;
        let (seasonal, step) =
            (declared.unwrap_or(series.blocks[0].0.seasonal), (inner - self.stream.now.inner).abs() as f32);
        series.blocks.insert(0, (Block { start, value, seasonal, step }, 1));
    }

    fn level_change(&self, mut series: Series, lane: usize, sign: f64) -> Finding {
        let stream = self.stream;
        let lane = lane.max(usize::from(stream.spike == 0.0));
        if lane == 0 {
            let newest = &mut series.blocks[0].0.value;
            *newest = (*newest + stream.frame.outer_length(stream.spike)).clamp(stream.bounds[0], stream.bounds[1]);
        }
        // The reading that waits has helped to raise the alarm, so it helps to date it, unless it is a wild one.
        let (waiting, moved) =
            ((stream.waiting.inner - stream.now.inner) as f32, stream.level.slow().as_array()[1].abs());
        if lane > 0 && waiting.abs() < (moved / 2.0).max(4.0 * stream.scale()) {
            self.add_waiting(&mut series);
        }
        let step = series.split(|block| self.level(block), sign, |_| 1.0);
        let ramp = series.split(|block| self.level(block), sign, |elapsed| elapsed);
        // A step is the simpler story, so a ramp must fit clearly better.
        if ramp.gain > step.gain + 3.0 * f64::from(stream.scale()).powi(2) && series.readings(0..ramp.at) >= 8 {
            let mut finding = self.finding(&series, ramp.at, ChangeKind::Slope);
            let newest = self.finding(&series, ramp.at.div_ceil(4), ChangeKind::Slope);
            finding.shift += newest.level - finding.level + newest.shift - finding.shift;
            finding.change.after = newest.change.after;
            return finding;
        }
        self.finding(&series, step.at, ChangeKind::Level)
    }

    fn finding(&self, series: &Series, at: usize, kind: ChangeKind) -> Finding {
        let (stream, before, after) = (self.stream, at..series.blocks.len(), 0..at);
        let outer = |length: f64| stream.frame.outer_length(length as f32);
        let seasonal = |block: &Block| if self.is_seasonal { stream.frame.outer_length(block.seasonal) } else { 0.0 };
        let finite = |x: f64| x.clamp(f64::MIN, f64::MAX);
        let net = |block: &Block| self.net(block);
        // A burst among the readings before it is no part of their level.
        let middle = median(series.blocks[before.clone()].iter().map(|(block, _)| net(block))).unwrap_or_default();
        let reach =
            stream.frame.outer_length(5.0 * stream.residual().size(Against::Baseline, stream.floor()).as_array()[1]);
        let level = finite(
            series.mean(before.clone(), |block| if (net(block) - middle).abs() <= reach { net(block) } else { middle }),
        );
        let now = series.mean(after.clone(), |block| block.value);
        // Under a season, the reading is set against what was expected of it.
        let expected = finite(level + series.mean(after.clone(), seasonal));
        let read = |x: f64| x.clamp(stream.bounds[0], stream.bounds[1]);
        let step = if at > 1 { series.mean(0..at - 1, |block| block.step.into()) } else { stream.scale().into() };
        Finding {
            change: Change { since: series.blocks[at - 1].0.start, kind, before: read(expected), after: read(now) },
            is_seasonal: self.is_seasonal,
            level,
            support: series.readings(before),
            seasonal: seasonal(&series.blocks[at].0),
            shift: finite(now - expected),
            deviation: outer(step * DEVIATION_PER_STEP),
            readings: series.readings(after),
        }
    }
}
