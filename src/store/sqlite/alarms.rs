//! The events of all networks, and each alarm's newest state.

use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Row, params, params_from_iter};

use crate::detector::{Alarm, State};
use crate::observation::Time;
use crate::store::{AlarmPage, AlarmQuery, Commit, Error, Event, Result, now};

const EVENTS_A_PAGE: u32 = 256;

pub fn record(connection: &Connection, commit: &Commit, published: &mut Vec<Event>) -> Result<()> {
    for alarm in &commit.events {
        let (json, now) = (serde_json::to_string(alarm).expect("alarms are plain data"), now().0);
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
        connection.prepare_cached(insert)?.execute([json, id])?;
    }
    Ok(())
}

pub fn head(connection: &Connection) -> Result<u64> {
    let query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'";
    Ok(connection.query_row(query, [], |row| row.get::<_, i64>(0))? as u64)
}

pub fn events(connection: &Connection, after: Option<u64>) -> Result<Vec<Event>> {
    let expired = connection.query_row("SELECT cursor FROM expired", [], |row| row.get::<_, i64>(0))? as u64;
    let after = after.unwrap_or(expired);
    if !(expired..=head(connection)?).contains(&after) {
        return Err(Error::Expired);
    }
    let mut select = connection.prepare_cached("SELECT cursor, alarm FROM events WHERE cursor > ? LIMIT ?")?;
    select.query_and_then(params![after as i64, EVENTS_A_PAGE], event)?.collect()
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
    sql += &format!(" ORDER BY raised DESC LIMIT {}", query.limit + 1);
    let mut select = connection.prepare(&sql)?;
    let mut found: Vec<Event> = select.query_and_then(params_from_iter(values), event)?.collect::<Result<_>>()?;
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
    Ok(connection.query_row("SELECT json FROM excerpts WHERE id = ?", [id], |row| row.get(0)).optional()?)
}

pub fn expire(connection: &Connection, before: Time) -> Result<()> {
    // Only a prefix goes, so a clock that once stepped back leaves no hole.
    let doomed = "cursor < coalesce((SELECT cursor FROM events WHERE committed_at >= ?1 LIMIT 1), 1 << 62)";
    let newest = format!("coalesce((SELECT max(cursor) FROM events WHERE {doomed}), cursor)");
    connection.execute(&format!("UPDATE expired SET cursor = {newest}"), [before.0])?;
    connection.execute("DELETE FROM events WHERE cursor <= (SELECT cursor FROM expired)", [])?;
    connection.execute(
        "DELETE FROM alarms WHERE open = 0 AND raised <= (SELECT cursor FROM expired) AND committed_at < ?",
        [before.0],
    )?;
    Ok(())
}

fn event(row: &Row) -> Result<Event> {
    let cursor = row.get::<_, i64>(0)? as u64;
    let alarm = serde_json::from_str(&row.get::<_, String>(1)?)
        .map_err(|error| Error::Damaged(format!("event {cursor} cannot be read: {error}")))?;
    Ok(Event { cursor, alarm })
}
