//! No input is known to make a detector panic, so this gives the service an entry that no door could.

use std::sync::Arc;
use std::time::Duration;

use onset::config::Limits;
use onset::detector::Detector;
use onset::formats::json;
use onset::network::Definition;
use onset::service::{Error, Intake, Service};
use onset::store::sqlite::Sqlite;

use crate::plant::noisy;
use crate::server::Setup;

#[tokio::test]
async fn a_panic_stops_one_network_which_comes_back() {
    let setup = Setup::new();
    let service =
        Service::new(Arc::new(Sqlite::open(&setup.path("onset.db")).unwrap()), Limits::default().for_service());
    service.start(Vec::new()).await.unwrap();
    let batch = |sensor: &str, times| json::parse(noisy(sensor, times, 99).as_bytes()).unwrap();
    let observe = async |network, times| {
        let acks = service.observe(network, vec![batch("x", times)], Intake::default()).await;
        acks.map(|acks| (acks[0].accepted, acks[0].stale))
    };
    assert_eq!(observe("fragile", 0..10).await.unwrap(), (10, 0));

    // Resolved against another detector, it names a sensor that this one does not have.
    let mut other = Detector::new(Definition::named("other"), Default::default(), 0).unwrap();
    for sensor in ["a", "b", "c"] {
        other.observe(&batch(sensor, 0..1), None, false);
    }
    let (poison, _) = other.resolve(&batch("c", 50..51), None, false);
    assert!(service.apply("fragile", poison).await.is_err());
    assert_eq!(observe("sturdy", 0..10).await.unwrap(), (10, 0));

    for _ in 0..600 {
        match observe("fragile", 0..20).await {
            Err(Error::Failed(_)) => tokio::time::sleep(Duration::from_millis(100)).await,
            outcome => return assert_eq!(outcome.unwrap(), (10, 10)),
        }
    }
    panic!("the network did not come back");
}
