//! How much a change in learned sensors matters. Limits, silence, groups and known sensors are always warnings.

use crate::detector::alarm::Severity;

/// An alarm after a step, or one further change of a member.
#[expect(dead_code, reason = "the sizes do not yet bear on the decision")]
pub struct Case<'a> {
    /// For each sensor that is away from its normal, the latest log odds that an operator would want a page for it.
    pub concerns: &'a [f32],
    pub sensors_on_node: usize,
    pub sensors_in_network: usize,
}

impl Case<'_> {
    pub fn severity(&self) -> Severity {
        if self.concerns.iter().any(|&concern| concern > 0.0) { Severity::Warning } else { Severity::Info }
    }
}
