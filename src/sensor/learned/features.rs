//! What the judge is shown: numbers of about unit size, which depend on neither a sensor's offset nor its units.

use super::channel::{Against, Channel};
use super::episode::Episode;
use super::lanes::{BASELINE, LANES, Lanes, TINY, WINDOWS, log2, rough_log2, squash};
use super::records::RANKS;
use super::season::{Memory, Surprise};
use super::stream::Stream;

const GROUPS: usize = 43;
pub const FEATURES: usize = GROUPS * LANES;
/// The networks read this many. The rest, from the backdrop, help only the forest.
pub const NETWORK_FEATURES: usize = 31 * LANES;

#[derive(Clone, Debug)]
pub struct Features(pub [Lanes; GROUPS]);

impl Features {
    /// Signed features are turned so that the move in question is upwards, which halves what there is to learn.
    pub(super) fn of(stream: &Stream, episode: Option<&Episode>) -> Self {
        let (level, residual, floor) = (&stream.level, stream.residual(), stream.floor());
        let push = |channel: &Channel| {
            let score = squash(channel.score(Against::Baseline, floor));
            score * score * score
        };
        let view = View { stream, floor, sign: 1f32.copysign((push(level) + push(residual)).reduce_add()) };
        let [spread, _, spread_overall, first, third, _] = view.contrasts(&stream.spread, Stream::floor_of(1.0), 1.0);
        let parts: [&[Lanes]; 8] = [
            &view.contrasts(level, floor, view.sign),
            &view.contrasts(residual, floor, view.sign),
            &[spread, spread_overall, first, third],
            &view.range(),
            &view.shape(),
            &[view.newest(), view.noise(), view.clock(), view.kinks()],
            &[view.company(), view.age(), view.local(), view.episode(episode)],
            &view.backdrop(),
        ];
        let (mut groups, mut filled) = ([Lanes::ZERO; GROUPS], 0);
        for part in parts {
            groups[filled..][..part.len()].copy_from_slice(part);
            filled += part.len();
        }
        Self(groups)
    }
}

struct View<'a> {
    stream: &'a Stream,
    floor: Lanes,
    sign: f32,
}

#[inline(always)]
fn clamp(x: Lanes, bound: f32) -> Lanes {
    x.fast_max(Lanes::splat(-bound)).fast_min(Lanes::splat(bound))
}

impl View<'_> {
    /// Each contrast against its usual size, and the first against the largest, third and eighth largest in the past.
    #[inline(always)]
    fn contrasts(&self, channel: &Channel, floor: Lanes, sign: f32) -> [Lanes; 6] {
        let score = |against| squash(channel.score(against, floor) * (0.4 * sign));
        let (near, least) = (channel.contrast(Against::Baseline) * sign, channel.size(Against::Baseline, floor) * 1.5);
        let record = |rank| squash(near / channel.record(rank).fast_max(least)) * 1.2;
        [
            score(Against::Baseline),
            score(Against::Trend),
            score(Against::LongRun),
            record(0),
            record(2),
            record(RANKS - 1),
        ]
    }

    /// How far each average lies beyond its range.
    #[inline(always)]
    fn range(&self) -> [Lanes; 3] {
        let (range, size) = (&self.stream.range, self.stream.level.size(Against::Baseline, self.floor));
        let [first, third] = [0, 2].map(|rank| range.excess(self.stream.levels(), self.sign > 0.0, rank));
        let span = range.span() + size;
        [squash(first / span * 4.0) * 0.5, squash(third / span * 4.0) * 0.5, squash(first / size) * 0.4]
    }

    /// How the stream usually moves at each time scale, how much of that the season explains, what it expects now,
    /// and by what factor the noise has changed.
    #[inline(always)]
    fn shape(&self) -> [Lanes; 4] {
        let (level, residual) = (&self.stream.level, self.stream.residual());
        let [size, unexplained] = [level, residual].map(|channel| channel.size(Against::Baseline, self.floor));
        let expected = level.contrast(Against::Baseline) - residual.contrast(Against::Baseline);
        [
            clamp(log2(size / self.floor) - 2.0, 8.0) * 0.4,
            clamp(log2(unexplained / size), 4.0) * 0.7,
            squash(expected / unexplained * (0.4 * self.sign)),
            clamp(self.stream.spread.contrast(Against::LongRun), 4.0),
        ]
    }

    /// The newest readings, one by one, against the baseline. The first is the one that waits.
    #[inline(always)]
    fn newest(&self) -> Lanes {
        let stream = self.stream;
        let above = |ago: usize| match ago.checked_sub(1) {
            None => (stream.waiting.inner - stream.now.inner) as f32,
            Some(ago) => stream.above(stream.recent.reading(ago)),
        };
        let values = Lanes::from_array([0, 2, 3, 4, 5, 7, 10, 15].map(above)) - stream.level.slow().as_array()[3];
        squash(values * (0.4 * self.sign / stream.level.size(Against::Baseline, self.floor).as_array()[1]))
    }

    /// Rounding, spikes and runs of one value.
    #[inline(always)]
    fn noise(&self) -> Lanes {
        let (stream, repeats) = (self.stream, &self.stream.repeats);
        let (run, record) = (repeats.run as f32, repeats.record_at(stream.now.inner as f32));
        let jump = stream.level.contrast(Against::Baseline).as_array()[1] * self.sign;
        let raw = [
            2.0 * stream.quantum / stream.scale(),
            jump / (stream.quantum + stream.scale() / 64.0),
            stream.spike * self.sign / stream.scale(),
            stream.spike_share * 200.0,
            repeats.share * 8.0,
            run,
            run / (record + 2.0),
            record,
        ];
        squash(Lanes::from_array(raw)) * Lanes::from_array([0.7, 0.3, 0.5, 0.5, 0.6, 0.4, 1.0, 0.3])
    }

    /// The latest changes of slope against the usual, the recent and the largest, and how smooth the stream is.
    #[inline(always)]
    fn kinks(&self) -> Lanes {
        let (kinks, floor) = (&self.stream.kinks, self.stream.quantum / 2.0 + self.stream.scale() / 1024.0);
        let ([a, b, c], usual) = (kinks.latest.map(|kink| kink * self.sign), kinks.usual + floor);
        let size = a.abs().max(b.abs()).max(c.abs());
        let raw = [
            0.4 * a / usual,
            0.4 * b / usual,
            0.4 * c / usual,
            0.4 * size / usual,
            0.4 * size / (kinks.lately + floor),
            3.0 * size / (kinks.largest + floor),
            self.stream.scale() / usual,
            0.1 * kinks.largest / usual,
        ];
        squash(Lanes::from_array(raw)) * 0.7
    }

    /// The present surprise against those at this time in earlier days and weeks.
    #[inline(always)]
    fn clock(&self) -> Lanes {
        let memory = self.memory();
        let size = |channel: &Channel, lane: usize| {
            rough_log2(channel.contrast(Against::Baseline).abs().fast_max(self.floor).as_array()[lane])
        };
        let (jump, miss) = (size(&self.stream.level, 0), size(self.stream.residual(), 3));
        let over = |now: f32, then: Surprise| then.log2().map_or(0.0, |then| (now - then).clamp(-2.0, 5.0) * 0.6);
        let noise = rough_log2(self.stream.scale());
        Lanes::from_array([
            over(jump, memory.last_jump),
            over(jump, memory.usual_jump),
            over(miss, memory.usual_miss),
            over(jump, memory.weekly_jump),
            over(miss, memory.weekly_miss),
            over(noise + 4.0, memory.usual_jump),
            over(noise + 4.0, memory.last_jump),
            over(noise + 4.0, memory.weekly_jump),
        ])
    }

    #[inline(always)]
    fn memory(&self) -> Memory {
        self.stream
            .seasons
            .as_ref()
            .filter(|_| !self.stream.is_declared)
            .map(|seasons| seasons.memory)
            .unwrap_or_default()
    }

    /// How much of its life the stream has spent where it now is.
    #[inline(always)]
    fn company(&self) -> Lanes {
        let (stream, scale) = (self.stream, self.stream.scale());
        let moved = stream.level.slow().as_array()[3].abs();
        let wide = (moved / 4.0).max(3.0 * scale);
        let found = stream.sample.company(stream.now.inner as f32, self.sign, 1.5 * scale, wide);
        let distance = found.mean_distance + scale;
        let raw = [
            found.equal * 30.0,
            found.within_narrow * 30.0,
            found.within_wide * 30.0,
            found.at_first * 30.0,
            found.beyond * 30.0,
            found.nearest / scale,
            found.nearest / distance * 8.0,
            moved / distance * 4.0,
        ];
        squash(Lanes::from_array(raw)) * 0.5
    }

    /// How much it has seen, and at what pace.
    #[inline(always)]
    fn age(&self) -> Lanes {
        let (stream, memory) = (self.stream, self.memory());
        let longest = WINDOWS[LANES - 1] * BASELINE;
        Lanes::from_array([
            (rough_log2(stream.age as f32).min(14.0) - 9.0) * 0.4,
            (rough_log2((stream.count as f32).min(2.0 * longest)) - 9.0) * 0.4,
            (rough_log2((stream.usual_gap * 1e-9).clamp(8.0, 3600.0)) - 7.0) * 0.3,
            rough_log2((stream.gap() / stream.usual_gap.max(1.0)).clamp(1.0, 256.0)) * 0.4,
            f32::from(memory.cycles.min(4)) * 0.4,
            f32::from(memory.cycles > 0),
            f32::from(memory.weeks) * 0.5,
            self.sign * 0.5,
        ])
    }

    /// The move against the noise of the last few dozen and few hundred readings, and how restless those were.
    #[inline(always)]
    fn local(&self) -> Lanes {
        let stream = self.stream;
        let noise =
            |lane: usize| libm::exp2f((stream.log_step + stream.spread.slow().as_array()[lane]).clamp(-60.0, 60.0));
        let (moves, (short, long)) = (stream.residual().contrast(Against::Baseline) * self.sign, (noise(2), noise(4)));
        let (moves, along) = (moves.as_array(), usize::from(self.sign > 0.0));
        let raw = [
            moves[0] / short,
            moves[2] / short,
            moves[2] / long,
            moves[4] / long * 2.0,
            stream.unrest[along],
            stream.unrest[1 - along],
            stream.unrest[2 + along],
            stream.unrest[3 - along],
        ];
        squash(Lanes::from_array(raw) * 0.5) * 0.7
    }

    /// Under an alarm, how far it is from the normal that it left, and for how long it has been away.
    #[inline(always)]
    fn episode(&self, episode: Option<&Episode>) -> Lanes {
        let Some(episode) = episode.filter(|episode| episode.has_settled) else { return Lanes::ZERO };
        let stream = self.stream;
        let [now, lately] = [2, 5].map(|lane| episode.distance(stream, lane));
        let slow = stream.residual().size(Against::Baseline, self.floor).as_array()[5];
        let raw = [
            3.0,
            now.abs() / episode.deviation,
            lately.abs() / episode.deviation,
            lately * self.sign / episode.deviation,
            lately.abs() / slow * 0.2,
            lately.abs() / episode.span * 4.0,
            episode.readings as f32 / 16.0,
            3.0 * f32::from(episode.has_mattered),
        ];
        squash(Lanes::from_array(raw)) * 0.5
    }

    /// The move, with and without its season, against the largest before it and against the whole chart.
    #[inline(always)]
    fn backdrop(&self) -> [Lanes; 12] {
        let backdrop = &self.stream.backdrop;
        let (moves, surprise) = (backdrop.moves(), self.stream.residual().contrast(Against::Baseline));
        let [along, against] = [self.sign > 0.0, self.sign < 0.0].map(|is_up| backdrop.largest(is_up));
        let (height, deviation) = (Lanes::splat(backdrop.height() / 4.0), Lanes::splat(backdrop.deviation()));
        let least = backdrop.deviation() / 1024.0 + TINY;
        let ratio = |moves: Lanes, size: Lanes| squash(moves * (2.0 * self.sign) / (size + least));
        [
            ratio(moves, along[0]),
            ratio(moves, along[1]),
            ratio(moves, along[2]),
            ratio(moves, along[3]),
            ratio(moves, against[0]),
            ratio(moves, against[1]),
            ratio(moves, against[2]),
            ratio(moves, height),
            ratio(moves, deviation),
            ratio(surprise, along[1]),
            ratio(surprise, along[3]),
            ratio(surprise, height),
        ]
    }
}
