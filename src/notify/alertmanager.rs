//! Keeps one Alertmanager up to date. It forgets alerts when it restarts, so they are repeated as Prometheus does.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::{Notifier, labels};
use crate::detector::{Alarm, State};
use crate::observation::Time;
use crate::service::Subscription;
use crate::store::{self, Event, Selection, Store, now};

const RESEND: Duration = Duration::from_secs(60);
/// If onset goes quiet for this long, Alertmanager resolves its alerts.
const LIFE: Duration = RESEND.saturating_mul(4);
const REPEAT_RESOLVED: Duration = Duration::from_secs(300);
/// Alertmanager pages nobody for an alert that is resolved before it looks, as one from a backlog would be.
const LINGER: Duration = Duration::from_secs(3);
const EVENTS_A_ROUND: usize = 1024;
const ALERTS_A_REQUEST: usize = 64;

pub async fn follow(notifier: &Notifier, store: &dyn Store, mut events: Subscription) -> store::Result<Infallible> {
    let mut board = Board::new(open_alarms(store).await?, events.cursor(), Instant::now());
    let mut bookmark = events.cursor();
    loop {
        let first = tokio::select! {
            event = events.next() => Some(event),
            () = sleep_until(board.next_due()) => None,
        };
        let waiting = std::iter::from_fn(|| events.next().now_or_never());
        let news: Vec<_> = first.into_iter().chain(waiting).take(EVENTS_A_ROUND).collect::<Result<_, _>>()?;
        for alerts in board.due(&news, Instant::now(), now()).chunks(ALERTS_A_REQUEST) {
            let body = || alerts.iter().map(|alert| alert.to_json(notifier.page_of(&alert.alarm), now()));
            notifier.courier.deliver(|request| request.json(&body().collect::<Value>())).await;
        }
        board.delivered(&news, Instant::now());
        if let Some(cursor) = board.settled().filter(|&cursor| Some(cursor) != bookmark) {
            notifier.delivered_up_to(store, cursor).await;
            bookmark = Some(cursor);
        }
    }
}

async fn open_alarms(store: &dyn Store) -> store::Result<Vec<Alarm>> {
    let (mut alarms, mut before) = (Vec::new(), None);
    loop {
        let page =
            store.alarms(Selection { state: Some(State::Open), before, limit: 1000, ..Selection::default() }).await?;
        alarms.extend(page.items);
        before = page.next;
        if before.is_none() {
            return Ok(alarms);
        }
    }
}

#[derive(Clone)]
struct Alert {
    alarm: Arc<Alarm>,
    /// By the wall clock.
    resolved_at: Option<Time>,
}

impl Alert {
    fn firing(alarm: &Arc<Alarm>) -> Self {
        Self { alarm: alarm.clone(), resolved_at: None }
    }

    fn to_json(&self, page: String, now: Time) -> Value {
        let alarm = &*self.alarm;
        let suspects = alarm.suspects.iter().map(|suspect| format!("{} ({:.3})", suspect.node, suspect.probability));
        let mut annotations = json!({
            "summary": alarm.summary,
            "probability": format!("{:.4}", alarm.probability),
            "changed_at": alarm.changed_at.to_string(),
            "suspects": suspects.collect::<Vec<_>>().join(", "),
        });
        for (name, value) in [("node", json!(alarm.node)), ("outcome", json!(alarm.outcome))] {
            if !value.is_null() {
                annotations[name] = value;
            }
        }
        json!({
            "labels": labels::of(alarm),
            "annotations": annotations,
            // A sensor's clock may be ahead, and an alert must not end before it starts.
            "startsAt": alarm.raised_at.min(self.resolved_at.unwrap_or(now)).to_string(),
            "endsAt": self.resolved_at.unwrap_or(now.plus(LIFE)).to_string(),
            "generatorURL": page,
        })
    }
}

/// What Alertmanager should know, and when to tell it. Time is passed in.
struct Board {
    firing: BTreeMap<String, Arc<Alarm>>,
    /// Ended alarms that linger, oldest first.
    ending: VecDeque<Ending>,
    /// Oldest first.
    resolved: VecDeque<(Instant, Alert)>,
    resend_at: Instant,
    /// Of the last event delivered.
    cursor: Option<u64>,
}

struct Ending {
    due: Instant,
    alarm: Arc<Alarm>,
    /// The cursor before its event.
    after: Option<u64>,
}

impl Board {
    fn new(open: Vec<Alarm>, cursor: Option<u64>, now: Instant) -> Self {
        let firing = open.into_iter().map(|alarm| (alarm.id.clone(), Arc::new(alarm))).collect();
        Self { firing, ending: VecDeque::new(), resolved: VecDeque::new(), resend_at: now, cursor }
    }

    fn next_due(&self) -> Instant {
        self.ending.front().map_or(self.resend_at, |ending| ending.due.min(self.resend_at))
    }

    /// What to send now, each alarm once.
    fn due(&mut self, news: &[Arc<Event>], now: Instant, wall: Time) -> Vec<Alert> {
        let mut due = BTreeMap::new();
        let mut send = |alert: Alert| drop(due.insert(alert.alarm.id.clone(), alert));
        for alarm in news.iter().filter_map(|event| event.subject.alarm()).filter(|alarm| alarm.state == State::Open) {
            let alarm = Arc::new(alarm.clone());
            send(Alert::firing(&alarm));
            self.firing.insert(alarm.id.clone(), alarm);
        }
        while self.resolved.pop_front_if(|(since, _)| now - *since > REPEAT_RESOLVED).is_some() {}
        if now >= self.resend_at {
            self.resend_at = now + RESEND;
            self.firing.values().map(Alert::firing).for_each(&mut send);
            self.resolved.iter().for_each(|(_, alert)| send(alert.clone()));
        }
        while let Some(Ending { alarm, .. }) = self.ending.pop_front_if(|ending| ending.due <= now) {
            self.firing.remove(&alarm.id);
            // When it ended, which is past even to an Alertmanager whose clock is a little behind.
            let alert = Alert { alarm, resolved_at: Some(wall.minus(LINGER)) };
            send(alert.clone());
            self.resolved.push_back((now, alert));
        }
        due.into_values().collect()
    }

    /// Lingering starts only now, since a delivery can take hours.
    fn delivered(&mut self, news: &[Arc<Event>], now: Instant) {
        for event in news {
            let after = self.cursor.replace(event.cursor);
            if let Some(alarm) = event.subject.alarm().filter(|alarm| alarm.state == State::Ended) {
                self.ending.push_back(Ending { due: now + LINGER, alarm: Arc::new(alarm.clone()), after });
            }
        }
    }

    /// The cursor up to which nothing is owed.
    fn settled(&self) -> Option<u64> {
        self.ending.front().map_or(self.cursor, |ending| ending.after)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(cursor: u64, id: &str, state: &str) -> Arc<Event> {
        let alarm = json!({
            "id": id, "network": "n", "kind": "change", "state": state, "revision": 1, "summary": "", "probability": 1,
            "changed_at": 900, "raised_at": 1000, "suspects": [], "sensors": [], "sensor_count": 0, "labels": {},
        });
        Arc::new(Event { cursor, subject: store::Subject::Alarm(serde_json::from_value(alarm).unwrap()) })
    }

    #[test]
    fn alerts_are_repeated_and_an_end_lingers_before_the_bookmark_passes_it() {
        let start = Instant::now();
        let mut board = Board::new(vec![event(1, "old", "open").subject.alarm().unwrap().clone()], Some(1), start);
        for (second, news, expected, settled) in [
            (0, vec![], "old", 1),
            (10, vec![event(2, "a", "open"), event(3, "a", "ended"), event(4, "b", "open")], "a b", 2),
            (12, vec![], "", 2),
            (13, vec![], "a:resolved", 4),
            (60, vec![], "a:resolved b old", 4),
            (61, vec![], "", 4),
            (360, vec![], "b old", 4),
        ] {
            let now = start + Duration::from_secs(second);
            let word = |alert: &Alert| alert.alarm.id.clone() + alert.resolved_at.map_or("", |_| ":resolved");
            let sent: Vec<_> = board.due(&news, now, Time(0)).iter().map(word).collect();
            board.delivered(&news, now);
            assert_eq!((&*sent.join(" "), board.settled()), (expected, Some(settled)), "at {second} s");
            assert!(board.next_due() > now);
        }
    }

    #[test]
    fn times_go_by_the_wall_clock() {
        let alert = Alert::firing(&Arc::new(event(1, "a", "open").subject.alarm().unwrap().clone()));
        let times = |now| {
            let sent = alert.to_json(String::new(), Time::from_seconds(now).unwrap());
            ["startsAt", "endsAt"].map(|key| sent[key].as_str().unwrap()[11..].to_owned())
        };
        assert_eq!(times(3600.0), ["00:16:40Z", "01:04:00Z"]);
        assert_eq!(times(60.0), ["00:01:00Z", "00:05:00Z"]);
    }
}
