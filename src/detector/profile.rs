//! Sensors' settings, shared by those that are alike, and which of them a new series gets.

use std::collections::BTreeMap;
use std::ops::Index;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::parts::SensorId;
use crate::irf::NodeId;
use crate::network::{self, Definition, Labels, Silence};
use crate::observation::Series;
use crate::sensor::{Known, Recipe, Zone};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProfileId(u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Model {
    Known(Known),
    Learned(Recipe),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub model: Model,
    pub hold: bool,
    /// `None` goes by the gaps that the sensor has shown.
    pub silent_after: Option<Silence>,
    /// The node that a rule puts its sensors on.
    pub node: Option<NodeId>,
}

impl Profile {
    fn new(sensor: &network::Sensor, definition: &Definition, zone: &Zone) -> Self {
        let model = match (sensor.before, sensor.after) {
            (Some(before), Some(after)) => Model::Known(Known::new(before, after)),
            _ if sensor.log_likelihood_ratio => Model::Known(Known::RATIO),
            _ => Model::Learned(Recipe {
                watch: sensor.watch(),
                counter: sensor.counter,
                limits: sensor.limits,
                season: sensor.season.map(|period| (period.0, zone.clone())),
            }),
        };
        // A sensor that reports on change is quiet whenever all is well.
        let usual = if sensor.hold { Some(Silence::Never) } else { definition.silent_after };
        Self { model, hold: sensor.hold, silent_after: sensor.silent_after.or(usual), node: None }
    }

    /// The rule that a finite reading breaks.
    #[inline]
    pub fn objection(&self, x: f64) -> Option<&'static str> {
        if let Model::Known(known) = &self.model { known.objection(x) } else { None }
    }
}

/// What becomes of a series that is no sensor's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Matches(SensorId),
    Discovered(ProfileId),
    Ignored,
    Unknown,
}

#[derive(Serialize, Deserialize)]
struct Rule {
    pattern: Option<Pattern>,
    labels: Labels,
    /// `None` ignores the series.
    profile: Option<ProfileId>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
struct Pattern(WildMatch);

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        Self(WildMatch::new(&text))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.to_string()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Profiles {
    profiles: Vec<Profile>,
    /// Declared sensors by the keys of their `match`, and then by its values.
    selectors: BTreeMap<Vec<String>, BTreeMap<Vec<String>, SensorId>>,
    matches: BTreeMap<SensorId, Labels>,
    rules: Vec<Rule>,
    /// For discovered sensors that no rule selects. `None` if the network does not discover.
    default: Option<ProfileId>,
    /// Whether any sensor can refuse a finite reading.
    pub can_object: bool,
}

impl Profiles {
    /// With the profile of each declared sensor.
    pub fn new(definition: &Definition, zone: &Zone) -> (Self, Vec<ProfileId>) {
        let mut this = Self::default();
        let mut ids = HashMap::new();
        let mut intern = |profile: Profile| {
            if this.profiles.last() == Some(&profile) {
                return ProfileId(this.profiles.len() as u32 - 1);
            }
            *ids.entry(postcard::to_stdvec(&profile).expect("a profile is plain data")).or_insert_with(|| {
                this.can_object |= profile.objection(-0.5).is_some();
                this.profiles.push(profile);
                ProfileId(this.profiles.len() as u32 - 1)
            })
        };

        let declared =
            definition.sensors.values().map(|sensor| intern(Profile::new(sensor, definition, zone))).collect();
        for rule in &definition.rules {
            let node = definition.node_ids(&rule.nodes).first().copied();
            let profile =
                (!rule.ignore).then(|| intern(Profile { node, ..Profile::new(&rule.sensor(), definition, zone) }));
            this.rules.push(Rule {
                pattern: rule.sensors.clone().map(Pattern::from),
                labels: rule.matching.clone(),
                profile,
            });
        }
        this.default = definition.discovers().then(|| intern(Profile::new(&Default::default(), definition, zone)));

        for (id, sensor) in (0..).map(SensorId).zip(definition.sensors.values()) {
            if !sensor.matching.is_empty() {
                let (keys, values) = sensor.matching.clone().into_iter().unzip();
                this.selectors.entry(keys).or_default().entry(values).or_insert(id);
                this.matches.insert(id, sensor.matching.clone());
            }
        }
        (this, declared)
    }

    /// A declared sensor's `match` comes first, and then the rules in order.
    pub fn fate(&self, name: &str, series: &Series) -> Fate {
        let label = |key: &String| series.labels.iter().find(|(other, _)| other == key).map(|(_, value)| value);
        let matching = self.selectors.iter().filter_map(|(keys, sensors)| {
            sensors.get(&keys.iter().map(|key| label(key).cloned()).collect::<Option<Vec<_>>>()?)
        });
        if let Some(&sensor) = matching.min() {
            return Fate::Matches(sensor);
        }
        let selects = |rule: &&Rule| {
            rule.pattern.as_ref().is_none_or(|pattern| pattern.0.matches(name))
                && rule.labels.iter().all(|(key, value)| label(key) == Some(value))
        };
        match (self.rules.iter().find(selects).map(|rule| rule.profile), self.default) {
            (Some(None), _) => Fate::Ignored,
            (_, None) => Fate::Unknown,
            (Some(Some(profile)), _) | (None, Some(profile)) => Fate::Discovered(profile),
        }
    }

    pub fn match_of(&self, sensor: SensorId) -> Option<&Labels> {
        self.matches.get(&sensor)
    }
}

impl Index<ProfileId> for Profiles {
    type Output = Profile;

    #[inline]
    fn index(&self, id: ProfileId) -> &Profile {
        &self.profiles[id.0 as usize]
    }
}
