//! A factor of any number of variables, with no table: independent members, times one weight on "none has changed".
//!
//! Ageing leaves that family, so each update works out the marginals and `P(none)` and fits the family to them again.
//! Nothing here is found by subtracting probabilities, because those that matter are often within `1e-16` of 0 or 1.

use serde::{Deserialize, Serialize};

use super::link::{Hindsight, Link, both, marginal};
use crate::irf::{FLOOR, prior::floored};

/// Newton's method takes about four steps, and one more for each doubling of the number of changed members.
const MAX_NEWTON_STEPS: usize = 40;
/// Convergence is quadratic, so a step this small leaves an error of its square.
const NEWTON_TOLERANCE: f64 = 1e-6;
/// Smaller probabilities than this are not divided by.
const NEGLIGIBLE: f64 = 1e-150;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Wide {
    pub links: Vec<Link>,
    pub members: Vec<Member>,
    /// The weight on "none has changed".
    pub weight: f64,
    /// The odds that any member has changed, at the last update.
    pub odds: f64,
    /// The helper variable that stands for "any member has changed" in other factors.
    pub helper: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Member {
    /// The member's odds without this factor, over its odds with it.
    lift: f64,
    /// Ageing that the factor has yet to take in.
    hindsight: Hindsight,
    /// Its odds: given to an update, which replaces them.
    pub odds: f64,
}

/// Weights of "none" and "any" in a set of independent members.
type Any = [f64; 2];
/// The same now and before the ageing, indexed `[now][before]`.
type History = [Any; 2];

const NOBODY: History = [[1.0, 0.0], [0.0, 0.0]];

#[inline]
fn or(x: Any, y: Any) -> Any {
    [x[0] * y[0], x[1] * (y[0] + y[1]) + x[0] * y[1]]
}

#[inline]
fn plus(x: Any, y: Any) -> Any {
    [x[0] + y[0], x[1] + y[1]]
}

#[inline]
fn union(x: History, y: History) -> History {
    [or(x[0], y[0]), plus(or(x[1], plus(y[0], y[1])), or(x[0], y[1]))]
}

/// Working space for an update, one for each member.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moments {
    own: History,
    /// Of the members after this one.
    later: History,
    /// `P(it has changed | any)`
    changed: f64,
    /// `P(it has not | any)`
    unchanged: f64,
    /// Under the fitted independent members, the probability that one after this has changed.
    fitted_later: f64,
}

impl Member {
    const INDEPENDENT: Self = Self { lift: 1.0, hindsight: Hindsight::NO_TIME, odds: FLOOR };

    fn history(&self) -> History {
        let now = marginal(self.odds);
        let history = both(|i| [now[i] * self.hindsight.0[i][0], now[i] * self.hindsight.0[i][1] * self.lift]);
        let scale = 1.0 / history.as_flattened().iter().sum::<f64>();
        both(|now| both(|before| history[now][before] * scale))
    }
}

impl Wide {
    pub fn new(variables: &[u32], helper: Option<u32>) -> Self {
        let links = variables.iter().copied().map(Link::to).collect();
        Self { links, members: vec![Member::INDEPENDENT; variables.len()], weight: 1.0, odds: FLOOR, helper }
    }

    pub fn forget(&mut self) {
        self.members.fill(Member::INDEPENDENT);
        self.weight = 1.0;
    }

    #[inline]
    pub fn age(&mut self, member: usize, hindsight: Hindsight) {
        let pending = &mut self.members[member].hindsight;
        *pending = Hindsight(hindsight.carry(pending.0));
    }

    /// Takes in what its helper has heard from other factors since the last update.
    pub fn hear(&mut self, helper_odds: f64) {
        self.weight = floored(self.weight * (self.odds / helper_odds));
    }

    /// Takes in the members' odds and ageing, and a new weight on "none". Returns how "any" has aged.
    pub fn update(&mut self, weight: f64, moments: &mut Vec<Moments>) -> Hindsight {
        moments.resize(self.members.len(), Moments::default());
        let mut all = NOBODY;
        for (member, moments) in self.members.iter().zip(moments.iter_mut()).rev() {
            (moments.own, moments.later) = (member.history(), all);
            all = union(all, moments.own);
        }
        let weighed = |before: Any| self.weight * before[0] + before[1];
        let per_any = 1.0 / weighed(all[1]).max(f64::MIN_POSITIVE);
        let (mut earlier, mut surplus) = (NOBODY, 0.0);
        for moments in moments.iter_mut() {
            let Moments { own, later, .. } = *moments;
            let others = union(earlier, later);
            moments.changed = weighed(or(own[1], plus(others[0], others[1]))) * per_any;
            moments.unchanged = weighed(or(own[0], others[1])) * per_any;
            surplus += weighed(or(or(own[1], earlier[1]), plus(later[0], later[1]))) * per_any;
            earlier = union(earlier, own);
        }
        let hindsight = Hindsight::from_joint(both(|now| [self.weight * all[now][0], all[now][1]]));
        self.fit(moments, surplus, weighed(all[0]) * per_any, weight);
        hindsight
    }

    /// Makes the members as dependent as it takes for `any` to be the probability that one has changed.
    pub fn restore(&mut self, any: f64) {
        let moments = self.members.iter().map(|member| {
            let changed = (marginal(member.odds)[1] / any).min(1.0);
            Moments { changed, unchanged: 1.0 - changed, ..Moments::default() }
        });
        let mut moments: Vec<_> = moments.collect();
        let surplus = moments.iter().map(|moments| moments.changed).sum::<f64>() - 1.0;
        self.fit(&mut moments, surplus, (1.0 - any).max(f64::EPSILON) / any, 1.0);
    }

    /// Matches the marginals given "any", and the odds of "none"; then applies `weight`. Given "any", the members are
    /// independent with probabilities `π = scale · changed`, cut off at "none".
    fn fit(&mut self, moments: &mut [Moments], surplus: f64, none_odds: f64, weight: f64) {
        for moments in moments.iter_mut() {
            (moments.changed, moments.unchanged) = (moments.changed.max(NEGLIGIBLE), moments.unchanged.max(NEGLIGIBLE));
        }
        let scale = fit_scale(moments, surplus);
        let mut any = 0.0;
        for moments in moments.iter_mut().rev() {
            moments.fitted_later = any;
            any += (1.0 - any) * (scale * moments.changed).min(1.0);
        }
        let (mut earlier, mut none) = (0.0, 1.0);
        for (member, moments) in self.members.iter_mut().zip(moments.iter()) {
            let changed = (scale * moments.changed).min(1.0);
            // P(unchanged | any) = (1 − π) P(another has changed) / scale
            let unchanged = (scale * moments.unchanged / (earlier + (1.0 - earlier) * moments.fitted_later)).min(1.0);
            member.odds = changed / unchanged;
            earlier += (1.0 - earlier) * changed;
            none *= unchanged;
        }
        // Where several members are sure to have changed, the weight has no effect and cannot be measured.
        let fitted = if none > NEGLIGIBLE { floored(none_odds * any / none) } else { self.weight };
        self.weight = floored(fitted * weight);
        let none_odds = self.weight * none / any;
        self.odds = floored(1.0 / none_odds);
        for (member, moments) in self.members.iter_mut().zip(moments.iter()) {
            let odds = moments.changed / (none_odds + moments.unchanged);
            *member = Member { lift: floored(member.odds / odds), hindsight: Hindsight::NO_TIME, odds };
        }
    }

    /// Just after an update: the probability that the members are as `state` gives them, over what it would be if they
    /// were independent.
    pub fn lift_of(&self, state: impl Fn(u32) -> Option<bool>) -> f64 {
        let (mut all, mut rest, mut lift, mut any_changed) = (NOBODY[0], NOBODY[0], 1.0, false);
        let alone = |member: &Member| marginal(member.lift * floored(member.odds));
        self.members.iter().for_each(|member| all = or(all, alone(member)));
        for (member, link) in self.members.iter().zip(&self.links) {
            match state(link.variable) {
                Some(changed) => {
                    lift *= alone(member)[usize::from(changed)] / marginal(floored(member.odds))[usize::from(changed)];
                    any_changed |= changed;
                }
                None => rest = or(rest, alone(member)),
            }
        }
        let weighed = |any: Any| self.weight * any[0] + any[1];
        lift * if any_changed { 1.0 } else { weighed(rest) } / weighed(all)
    }
}

/// The scale at which the fitted members have the given `surplus`, the expected number of changed members after the
/// first. The surplus is increasing and concave in the scale, so Newton's method climbs to it from 0.
fn fit_scale(moments: &[Moments], surplus: f64) -> f64 {
    let mut scale = 0.0;
    for _ in 0..MAX_NEWTON_STEPS {
        // `one` and `any` are over the scale, `several` and `extra` over its square.
        let (mut none, mut one, mut any, mut several, mut extra) = (1.0, 0.0, 0.0, 0.0, 0.0);
        for &Moments { changed, .. } in moments {
            let unchanged = (1.0 - scale * changed).max(0.0);
            extra += any * changed;
            several += one * changed;
            one = one * unchanged + none * changed;
            any += none * changed;
            none *= unchanged;
        }
        let next = (scale + (surplus - scale * extra) / several).clamp(FLOOR, 1.0);
        if (next - std::mem::replace(&mut scale, next)).abs() <= NEWTON_TOLERANCE * next {
            break;
        }
    }
    scale
}
