//! Keeps one Alertmanager up to date. It forgets alerts when it restarts, so they are repeated as Prometheus does.

mod alert;
mod board;
mod labels;

use std::convert::Infallible;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use self::alert::Alert;
use self::board::Board;
use super::courier::{Content, Parcel};
use super::{Feed, Links, Result};
use crate::detector::Incident;
use crate::network::Labels;
use crate::store::{Subject, now};

/// An incident's event follows those of its alarms, and sets their severity. So events are gathered until there is
/// a lull of this long, or for [`LONGEST_ROUND`].
const LULL: Duration = Duration::from_millis(200);
const LONGEST_ROUND: Duration = Duration::from_secs(10);
const ALERTS_A_REQUEST: usize = 64;

pub async fn follow(feed: &mut Feed<'_>, min_firing: Duration) -> Result<Infallible> {
    let (notifier, store) = (feed.notifier, feed.store);
    let mut board = Board::new(&notifier.interest, &notifier.links, min_firing, Instant::now());
    feed.each_open(|query| store.incidents(query), |incident| board.take_incident(&incident)).await?;
    feed.each_open(|query| store.alarms(query), |alarm| board.take_alarm(&alarm)).await?;
    loop {
        let (mut deadline, mut round_ends) = (board.next_due(), None);
        while let Some(event) = feed.next_by(deadline).await? {
            match &event.subject {
                Subject::Alarm(alarm) => board.take_alarm(alarm),
                Subject::Incident(incident) => board.take_incident(incident),
            }
            deadline = (Instant::now() + LULL).min(*round_ends.get_or_insert(Instant::now() + LONGEST_ROUND));
        }
        for alerts in board.due(Instant::now()).chunks(ALERTS_A_REQUEST) {
            notifier.courier.deliver(&parcel(alerts.to_vec())).await?;
        }
        board.delivered(Instant::now());
        feed.settle().await;
    }
}

pub fn trial(incident: &Incident, links: &Links, min_firing: Duration) -> Parcel {
    parcel(vec![(Alert::of_incident("OnsetTest", incident, &Labels::new(), links), min_firing)])
}

/// Each alert with how long it is to fire from the moment of its delivery, which can take hours.
fn parcel(alerts: Vec<(Alert, Duration)>) -> Parcel {
    let about = alerts.iter().map(|(alert, _)| alert.id()).collect::<Vec<_>>().join(", ");
    let body = move || alerts.iter().map(|(alert, left)| alert.to_json(now(), *left)).collect::<Value>().to_string();
    Parcel { about, content: Content::Timely(Box::new(body)) }
}
