//! Both stores keep the same promises about events, through the library.

use std::sync::Arc;

use onset::detector::{Incident, State};
use onset::observation::Time;
use onset::store::jetstream::{Access, Grant, JetStream};
use onset::store::sqlite::Sqlite;
use onset::store::{Commit, Error, Selection, Store, Subject, Topic, now, seal};

use super::nats::Nats;

fn incident(network: &str, number: u64, revision: u32, state: State) -> Subject {
    Subject::Incident(Incident { revision, state, ..Incident::new(network, number, Time(0)) })
}

async fn append(store: &dyn Store, events: &[Subject]) {
    let mut log = store.open(events[0].network()).await.unwrap();
    log.append(Commit { entries: vec![1], events: events.into(), ..Commit::default() }).await.unwrap();
}

async fn listed(store: &dyn Store, wanted: Selection) -> (String, Option<u64>) {
    let page = store.incidents(wanted).await.unwrap();
    (page.items.iter().map(|incident| &*incident.id).collect::<Vec<_>>().join(" "), page.next)
}

async fn incidents_are_kept<S: Store>(open: impl AsyncFn() -> Arc<S>) {
    let first = [incident("a", 1, 1, State::Open), incident("a", 2, 1, State::Open), incident("a", 1, 2, State::Ended)];
    let second = [incident("b", 1, 1, State::Open)];
    let store = open().await;
    append(&*store, &first).await;
    append(&*store, &second).await;
    drop(store);

    let store = &*open().await;
    let events: Vec<_> = store.events(None).await.unwrap().into_iter().map(|event| event.subject).collect();
    assert_eq!(events, [&first[..], &second].concat());
    assert_eq!(store.open("a").await.unwrap().commits(0).await.unwrap()[0].1.events, first);
    assert_eq!(store.newest(Topic::Incidents, "a-i1").await.unwrap().as_ref(), first.last());
    assert_eq!(store.newest(Topic::Alarms, "a-i1").await.unwrap(), None);

    let all = Selection { limit: 2, ..Selection::default() };
    let (newest, before) = listed(store, all.clone()).await;
    assert_eq!(newest, "b-i1 a-i2");
    assert_eq!(listed(store, Selection { before, ..all.clone() }).await, ("a-i1".into(), None));
    assert_eq!(listed(store, Selection { state: Some(State::Ended), ..all.clone() }).await.0, "a-i1");
    assert_eq!(listed(store, Selection { networks: Some(vec!["a".into()]), ..all.clone() }).await.0, "a-i2 a-i1");
    assert!(store.alarms(all.clone()).await.unwrap().items.is_empty());

    store.expire(now()).await.unwrap();
    assert_eq!(listed(&*open().await, all).await, ("b-i1 a-i2".into(), None));
}

#[tokio::test]
async fn sqlite_keeps_incidents() {
    let folder = tempfile::tempdir().unwrap();
    incidents_are_kept(async || Arc::new(Sqlite::open(&folder.path().join("db")).unwrap())).await;
}

#[tokio::test]
async fn jetstream_keeps_incidents() {
    let Some(nats) = Nats::start(1, "") else { return };
    let open = async || {
        let store = JetStream::new(Access { urls: nats.urls(), ..Access::default() }, None).unwrap();
        store.connect().await.unwrap();
        store.prepare().await.unwrap();
        ["a", "b"].iter().for_each(|network| store.grant(network, Some(Grant::default())));
        store
    };
    incidents_are_kept(open).await;
}

#[tokio::test]
async fn only_a_damaged_event_is_passed_over_and_it_is_counted() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let store = Sqlite::open(&path).unwrap();
    append(&store, &[incident("a", 1, 1, State::Open), incident("a", 2, 1, State::Open)]).await;
    let database = rusqlite::Connection::open(&path).unwrap();
    let replace = |bytes: Vec<u8>| database.execute("UPDATE events SET subject = ? WHERE cursor = 1", [bytes]).unwrap();

    replace(seal(br#"{"forecast": {}}"#.into()));
    assert!(matches!(store.events(None).await, Err(Error::Unreadable(cause)) if cause.contains("forecast")));
    replace(vec![7; 20]);
    assert_eq!(store.events(None).await.unwrap()[0].cursor, 2);
    assert_eq!(onset::store::DAMAGED_RECORDS.get(), 1);
}
