//! The time from a confirmed change until the sensor is back at its normal, or the new level has been accepted.

use serde::{Deserialize, Serialize};

use super::change::Finding;
use super::channel::Against;
use super::normal::Normal;
use super::stream::{Noise, Stream};

/// Readings after a change for which the averages run on. A burst that ends by then is learned whole, and a change that
/// lasts has shown its new level.
pub const SETTLING: u32 = 20;
/// Readings after a change for which the network is still asked whether it matters.
const WEIGHING: u32 = 160;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Episode {
    /// From before its first change.
    pub normal: Normal,
    /// That normal's standard deviation, and the range that there was then, in the stream's units.
    pub deviation: f32,
    pub span: f32,
    /// The furthest that an average of some fifteen readings had strayed in ordinary times, likewise.
    pub reach: f32,
    /// Since its first change began, and since its last was confirmed.
    pub readings: u32,
    quiet: u32,
    /// How far from the normal the last change led, and how large it was, in the stream's units.
    reached: f32,
    shift: f32,
    /// The averages have begun again at least once.
    pub has_settled: bool,
    pub has_mattered: bool,
    /// From before the stream learned a greater one, for when it comes back.
    pub old_noise: Option<Noise>,
    /// No alarm knows of it, as it is against the sensor's `direction` or under its `min_change`.
    pub is_unwanted: bool,
}

impl Episode {
    pub fn new(normal: Normal, finding: &Finding, stream: &Stream) -> Self {
        let deviation = (stream.frame.inner_length(normal.spread()) as f32).max(stream.scale() / 8.0);
        let channel = if normal.is_seasonal() { stream.residual() } else { &stream.level };
        let stray = channel.size(Against::LongRun, stream.floor()).as_array()[4];
        // A move of the last digit is ordinary, unless the stream stood still until now, so that this is its only step.
        let digit = if stream.backdrop.height() < stream.quantum / 2.0 { 0.0 } else { stream.quantum };
        let reach = (5.0 * stray).max(channel.record(2).as_array()[4]).max(deviation).max(digit);
        Self {
            reach,
            normal,
            deviation,
            span: stream.range.span().as_array()[2] + deviation,
            readings: finding.readings,
            quiet: 0,
            reached: 0.0,
            shift: 0.0,
            has_settled: false,
            has_mattered: false,
            old_noise: None,
            is_unwanted: false,
        }
    }

    /// A change has been confirmed: its first, or a further one.
    pub fn note(&mut self, finding: &Finding, stream: &Stream) {
        if self.quiet >= WEIGHING && self.has_mattered {
            // The earlier change has had its say, so a further one is weighed from where that led.
            *self = Self {
                old_noise: self.old_noise.take(),
                ..Self::new(Normal::before(finding, stream), finding, stream)
            };
        }
        self.reached = self.distance(stream, 1);
        (self.quiet, self.shift) = (0, stream.frame.inner_length(finding.shift) as f32);
    }

    /// Counts a reading, and says whether it is the one at which the averages should begin again.
    #[inline]
    pub fn advance(&mut self) -> bool {
        (self.readings, self.quiet) = (self.readings.saturating_add(1), self.quiet.saturating_add(1));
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
