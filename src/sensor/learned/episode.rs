//! The time from a confirmed change until the sensor is back at its normal, or the new level has been accepted.

use serde::{Deserialize, Serialize};

use super::change::{ChangeKind, Finding};
use super::lanes::{TINY, rough_log2};
use super::normal::Normal;
use super::stream::Stream;

/// Readings after a change for which the averages run on. A burst that ends by then is learned whole, and a change that
/// lasts has shown its new level.
pub const SETTLING: u32 = 20;
/// Readings after a change for which the network is still asked whether it matters.
const WEIGHING: u32 = 160;
/// A change matters for certain once the squares of its readings, in standard deviations, add up to this: after 20
/// readings at 5, or 60 at 3. The simulator draws the same line.
pub const ENERGY_TO_MATTER: f32 = 500.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Episode {
    /// From before its first change.
    pub normal: Normal,
    /// That normal's standard deviation, and the range that there was then, in the stream's units.
    pub deviation: f32,
    pub span: f32,
    /// Since its first change began, and since its last was confirmed.
    pub readings: u32,
    quiet: u32,
    /// How far from the normal the last change led, and how large it was, in the stream's units.
    reached: f32,
    shift: f32,
    /// The readings since the last change that lay plainly away from the normal, and the sum of their squares.
    away: u32,
    energy: f32,
    is_stuck: bool,
    /// The averages have begun again at least once.
    pub has_settled: bool,
    pub has_mattered: bool,
    /// No alarm knows of it, as it is against the sensor's `direction` or under its `min_change`.
    pub is_unwanted: bool,
}

impl Episode {
    pub fn new(normal: Normal, finding: &Finding, stream: &Stream) -> Self {
        let deviation = (stream.frame.inner_length(normal.spread()) as f32).max(stream.scale() / 8.0);
        Self {
            normal,
            deviation,
            span: stream.range.span().as_array()[2] + deviation,
            readings: finding.readings,
            quiet: 0,
            reached: 0.0,
            shift: 0.0,
            away: 0,
            energy: 0.0,
            is_stuck: finding.change.kind == ChangeKind::Stuck,
            has_settled: false,
            has_mattered: false,
            is_unwanted: false,
        }
    }

    /// A change has been confirmed: its first, or a further one.
    pub fn note(&mut self, finding: &Finding, stream: &Stream) {
        if self.quiet >= WEIGHING && (self.has_mattered || self.energy >= ENERGY_TO_MATTER) {
            // The earlier change has had its say, so a further one is weighed from where that led.
            *self = Self { has_settled: self.has_settled, ..Self::new(Normal::before(finding, stream), finding, stream) };
        }
        self.reached = self.distance(stream, 1);
        (self.quiet, self.shift) = (0, stream.frame.inner_length(finding.shift) as f32);
    }

    /// Counts a reading, and says whether it is the one at which the averages should begin again.
    #[inline]
    pub fn advance(&mut self, stream: &Stream) -> bool {
        (self.readings, self.quiet) = (self.readings.saturating_add(1), self.quiet.saturating_add(1));
        if self.quiet < WEIGHING {
            let off = self.distance(stream, 1) / self.deviation / self.normal.wander(self.readings);
            let square = if self.is_stuck && stream.repeats.run >= 3 { ENERGY_TO_MATTER } else { off * off };
            // A reading that is as it used to be counts against the change.
            self.energy = (self.energy + square.min(ENERGY_TO_MATTER / 4.0) - 2.0).max(0.0);
            self.away = if square > 4.0 { self.away + 1 } else { self.away.saturating_sub(1) };
        }
        self.has_settled |= self.quiet == SETTLING;
        self.quiet == SETTLING
    }

    #[inline]
    pub fn is_settling(&self) -> bool {
        self.quiet < SETTLING
    }

    /// Whether the last change may yet come to matter by lasting.
    #[inline]
    pub fn is_being_weighed(&self) -> bool {
        self.quiet < WEIGHING && !self.has_mattered && !self.is_unwanted
    }

    /// The least that its concern can be. The network judges a change by its like in the past, but one that is plain and
    /// does not go away matters whatever the past was.
    #[inline]
    pub fn concern_for_lasting(&self) -> f32 {
        let for_time = (self.away as f32 - SETTLING as f32) / 6.0;
        let for_size = 2.0 * rough_log2(self.energy / ENERGY_TO_MATTER + TINY);
        if self.quiet < WEIGHING && for_time > -1.0 { for_time.min(for_size) } else { f32::NEG_INFINITY }
    }

    /// Whether, before the averages could begin again, it has gone as far again from its normal.
    pub fn has_stepped_further(&self, stream: &Stream) -> bool {
        let further = self.distance(stream, 1).abs() - self.reached.abs();
        further > self.shift.abs().max(self.reached.abs()) + 8.0 * self.deviation.max(stream.scale())
    }

    /// Of a lane's fast average from the normal, in the stream's units.
    pub fn distance(&self, stream: &Stream, lane: usize) -> f32 {
        let channel = if self.normal.is_seasonal() { stream.residual() } else { &stream.level };
        stream.frame.inner_length(self.normal.distance(stream)) as f32 + channel.fast().as_array()[lane]
    }
}
