//! Servers that scrape the same targets. Mixed, their samples would come in close pairs and give wild rates, so each
//! series follows one server until that falls behind.

use super::samples::Sample;
use crate::formats::recent::Recent;
use crate::observation::{Batch, NameId, Time};

#[derive(Default)]
pub(in crate::formats) struct Replicas(Recent<Lead>);

#[derive(Clone, Copy)]
struct Lead {
    replica: u64,
    newest: Time,
    /// Another replica with a sample that is newer still, and that sample's time.
    standby: Option<(u64, Time)>,
}

impl Replicas {
    /// Drops the samples of the replicas that stand by. `replicas` has the series that came from one.
    pub fn choose(&mut self, network: &str, batch: &Batch, replicas: &[(NameId, &[u8])], samples: &mut Vec<Sample>) {
        let mut origins = vec![None; batch.names().len()];
        for &(name, replica) in replicas {
            origins[name.0 as usize] = Some((self.0.hash((network, batch.name(name))), self.0.hash(replica)));
        }
        samples.sort_by_key(|sample| sample.time);
        samples.retain(|sample| {
            origins[sample.name.0 as usize].is_none_or(|(series, replica)| self.leads(series, replica, sample.time))
        });
    }

    /// A replica takes over once it has two samples that are newer than any of the leader's.
    fn leads(&mut self, series: u64, replica: u64, time: Time) -> bool {
        let mut lead = self.0.get(series).unwrap_or(Lead { replica, newest: time, standby: None });
        if lead.replica == replica || lead.standby.is_some_and(|(standby, first)| standby == replica && time > first) {
            lead = Lead { replica, newest: lead.newest.max(time), standby: None };
        } else if time > lead.newest {
            lead.standby.get_or_insert((replica, time));
        }
        self.0.insert(series, lead);
        lead.replica == replica
    }
}
