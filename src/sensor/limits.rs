use serde::{Deserialize, Serialize};

/// Hard limits on a sensor's readings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `min`, `max` or both")]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub struct Range {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl Range {
    pub fn check(self) -> Result<(), String> {
        if let Some(limit) = self.min.into_iter().chain(self.max).find(|limit| !limit.is_finite()) {
            return Err(format!("holds {limit}, must hold finite numbers"));
        }
        match (self.min, self.max) {
            (None, None) => Err("must have `min`, `max` or both".to_owned()),
            (Some(min), Some(max)) if min > max => Err(format!("min is {min}, must not be above max, which is {max}")),
            _ => Ok(()),
        }
    }

    /// The limit that `x` is beyond.
    #[inline]
    pub fn passed_by(self, x: f64) -> Option<f64> {
        self.min.filter(|&min| x < min).or(self.max.filter(|&max| x > max))
    }
}
