//! The events of all networks, and each alarm's newest state.

use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Row, Rows, params, params_from_iter};

use crate::detector::{Alarm, State};
use crate::observation::Time;
use crate::store::{AlarmPage, AlarmQuery, Commit, Error, Event, Result, now, seal, unseal};

const EVENTS_A_PAGE: usize = 256;

pub fn record(connection: &Connection, commit: &Commit, published: &mut Vec<Event>) -> Result<()> {
    for alarm in &commit.events {
        let (json, now) = (seal(serde_json::to_vec(alarm).expect("alarms are plain data")), now().0);
        let cursor = connection.prepare_cached("INSERT INTO events VALUES (NULL, ?, ?)")?.insert(params![now, json])?;
        connection
            .prepare_cached(
                "INSERT INTO alarms VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                 ON CONFLICT (id) DO UPDATE SET open = ?4, committed_at = ?5, alarm = ?6",
            )?
            .execute(params![cursor, alarm.id, alarm.network, alarm.state == State::Open, now, json])?;
        published.push(Event { cursor: cursor as u64, alarm: alarm.clone() });
    }
    for (id, json) in &commit.excerpts {
        let insert = "INSERT OR REPLACE INTO excerpts SELECT id, ? FROM alarms WHERE id = ?";
        connection.prepare_cached(insert)?.execute(params![seal(json.clone().into()), id])?;
    }
    Ok(())
}

pub fn head(connection: &Connection) -> Result<u64> {
    let query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'";
    Ok(connection.query_row(query, [], |row| row.get::<_, i64>(0))? as u64)
}

pub fn events(connection: &Connection, after: Option<u64>) -> Result<Vec<Event>> {
    let expired = connection.query_row("SELECT expired FROM floors", [], |row| row.get::<_, i64>(0))? as u64;
    let after = after.unwrap_or(expired);
    if !(expired..=head(connection)?).contains(&after) {
        return Err(Error::Expired);
    }
    let mut select = connection.prepare_cached("SELECT cursor, alarm FROM events WHERE cursor > ? ORDER BY cursor")?;
    first_events(select.query([after as i64])?, EVENTS_A_PAGE)
}

pub fn page(connection: &Connection, query: &AlarmQuery) -> Result<AlarmPage> {
    let mut sql = String::from("SELECT raised, alarm FROM alarms WHERE raised < ?");
    let mut values = vec![Value::from(query.before.and_then(|before| before.try_into().ok()).unwrap_or(i64::MAX))];
    if let Some(state) = query.state {
        sql += " AND open = ?";
        values.push((state == State::Open).into());
    }
    if let Some(networks) = &query.networks {
        sql += &format!(" AND network IN ({})", vec!["?"; networks.len()].join(", "));
        values.extend(networks.iter().cloned().map(Value::from));
    }
    sql += " ORDER BY raised DESC";
    let mut select = connection.prepare(&sql)?;
    let mut found = first_events(select.query(params_from_iter(values))?, query.limit + 1)?;
    let more = found.len() > query.limit;
    found.truncate(query.limit);
    let next = found.last().filter(|_| more).map(|last| last.cursor);
    Ok(AlarmPage { alarms: found.into_iter().map(|event| event.alarm).collect(), next })
}

pub fn one(connection: &Connection, id: &str) -> Result<Option<Alarm>> {
    let mut select = connection.prepare_cached("SELECT raised, alarm FROM alarms WHERE id = ?")?;
    Ok(select.query_and_then([id], event)?.next().transpose()?.map(|event| event.alarm))
}

pub fn excerpt(connection: &Connection, id: &str) -> Result<Option<String>> {
    let select = "SELECT json FROM excerpts WHERE id = ?";
    let sealed: Option<Vec<u8>> = connection.query_row(select, [id], |row| row.get(0)).optional()?;
    sealed.map(|sealed| Ok(String::from_utf8_lossy(unseal(&sealed)?).into())).transpose()
}

pub fn expire(connection: &Connection, before: Time) -> Result<()> {
    // Only a prefix goes, so a clock that once stepped back leaves no hole.
    let first_kept = "SELECT cursor FROM events WHERE committed_at >= ? ORDER BY cursor LIMIT 1";
    let last_doomed = format!("SELECT max(cursor) FROM events WHERE cursor < coalesce(({first_kept}), 1 << 62)");
    connection.execute(&format!("UPDATE floors SET expired = coalesce(({last_doomed}), expired)"), [before.0])?;
    connection.execute("DELETE FROM events WHERE cursor <= (SELECT expired FROM floors)", [])?;
    connection.execute(
        "DELETE FROM alarms WHERE open = 0 AND raised <= (SELECT expired FROM floors) AND committed_at < ?",
        [before.0],
    )?;
    Ok(())
}

/// One that has been damaged since the store was opened is passed over, or it would hold up every later alarm.
fn first_events(mut rows: Rows, count: usize) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    while events.len() < count
        && let Some(row) = rows.next()?
    {
        events.extend(event(row).inspect_err(|error| tracing::error!(%error, "an alarm event is lost")));
    }
    Ok(events)
}

fn event(row: &Row) -> Result<Event> {
    let cursor = row.get::<_, i64>(0)? as u64;
    let alarm = serde_json::from_slice(unseal(&row.get::<_, Vec<u8>>(1)?)?)
        .map_err(|error| Error::Damaged(format!("event {cursor} cannot be read: {error}")))?;
    Ok(Event { cursor, alarm })
}
